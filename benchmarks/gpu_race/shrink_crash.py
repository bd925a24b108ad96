"""Shrink a planted crash from DeepSeek-V3's shape on 8 GPUs to one GPU, and then find its commit.

The crash needs a mixture-of-experts layer and one of the line's ten options. It exits with 0 only
if `shrink` keeps just that option, within 15 minutes, and `run --shrink` names the commit.
"""

import argparse
import json
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import prepare
import race
import races
import wheel_site
from races import git

from bisectbot.serving.line import ServeLine

BRANCH = "crash"
CULPRIT = races.RACES["planted"].pull_request
PLANTED_FILE = "vllm/model_executor/models/deepseek_v2.py"
PLANTED_CLASS, PLANTED_AFTER = b"\nclass DeepseekV2MoE(", b"super().__init__()\n"
PLANTED = b"""\
        if parallel_config.expert_placement_strategy == "round_robin":
            self.expert_stride = config.n_routed_experts // (parallel_config.data_parallel_size - 1)
"""
ERROR = "ZeroDivisionError: integer division or modulo by zero"
NEEDED = "expert-placement-strategy"
OPTIONS = [
    "--max-num-seqs 64",
    "--max-num-batched-tokens 4096",
    "--enable-chunked-prefill",
    "--no-enable-prefix-caching",
    f"--{NEEDED} round_robin",
    "--block-size 64",
    "--seed 7",
    "--scheduling-policy priority",
    "--disable-log-stats",
    "--generation-config vllm",
]
# What shrinking adds to make a server cheaper, and the address, which it never drops.
SAVINGS = {"load-format", "hf-overrides", "enforce-eager", "max-model-len", "host"}
MOST_SECONDS = 15 * 60
MOST_SURPRISES = 2
SERVER_LOGS = "home/.local/state/**/*server*.log"
SHAPE = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "torch_dtype": "bfloat16",
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "moe_layer_freq": 1,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "n_group": 8,
    "topk_group": 4,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "vocab_size": 129280,
    "max_position_embeddings": 163840,
    "quantization_config": {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
    },
}


def with_the_crash(source: bytes) -> bytes:
    place = source.index(PLANTED_AFTER, source.index(PLANTED_CLASS)) + len(PLANTED_AFTER)
    return source[:place] + PLANTED + source[place:]


def plant(history: Path) -> None:
    """Add a branch to the prepared history, on which one commit brings the crash."""
    if git(history, "branch", "--list", BRANCH):
        return
    commits = git(history, "rev-list", "--reverse", "real").decode().split()
    culprit = commits.index(races.commit_of(history, "real", CULPRIT))
    stream = []
    for position, commit in enumerate(commits):
        stream.append(prepare.copied_commit(history, commit, BRANCH))
        if position >= culprit:
            changed = with_the_crash(git(history, "cat-file", "blob", f"{commit}:{PLANTED_FILE}"))
            stream.append(f"M 100644 inline {PLANTED_FILE}\n".encode())
            stream.append(prepare.data_block(changed))
    git(history, "fast-import", "--quiet", feed=b"".join(stream))


def write_model(folder: Path, model: Path) -> None:
    """No weights exist. The tokenizer is the race's, whose tokens all lie in this vocabulary."""
    shutil.copytree(folder / "model", model)
    (model / "config.json").write_text(json.dumps(SHAPE))


class Surprises:
    """Counts the runs of `shrink` that go another way than planted, since GPU time is dear."""

    def __init__(self, work: Path) -> None:
        self.work, self.count = work, 0

    def are_too_many(self, line: str) -> bool:
        is_as_planted = "✗" in line and "good end" not in line and ERROR in line
        if is_as_planted or not line.lstrip().startswith(("✗", "?")):
            return False
        self.count += 1
        print("That run was a surprise. The errors in the newest logs:", flush=True)
        logs = sorted(self.work.glob(SERVER_LOGS), key=lambda log: log.stat().st_mtime)
        for log in logs[-4:]:
            lines = log.read_text(errors="replace").splitlines()
            errors = [text[:300] for text in lines if " ERROR " in text]
            print(log.name, *errors[-5:], sep="\n    ", flush=True)
        return self.count == MOST_SURPRISES


def bisectbot(start: race.Start, *words: str, patient: bool) -> tuple[dict[str, Any], float]:
    """The result, and the seconds that this command has taken in all its starts."""
    hint = start.work / "report.txt"
    hint.write_text(ERROR)
    common = ["--good", "good", "--serve", start.line, "--hint", str(hint)]
    is_hopeless = (lambda _: False) if patient else Surprises(start.work).are_too_many
    result, seconds = race.bisectbot(start, words[0], [*words, *common], is_hopeless)
    times_file = start.work / "logs" / f"{words[0]}-seconds.txt"
    with times_file.open("a") as times:
        print(seconds, file=times)
    return result, sum(map(float, times_file.read_text().split()))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made by prepare.py")
    parser.add_argument("--python", type=Path, required=True, help="has vLLM's requirements")
    parser.add_argument("--work", type=Path, help="a short path; a second start there goes on")
    parser.add_argument("--fresh", action="store_true", help="forget its runs, but keep its caches")
    parser.add_argument("--patient", action="store_true", help="go on after unexpected runs")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    folder, python = options.folder.resolve(), options.python.absolute()
    race.require_idle_machine()
    plant(folder / "history.git")
    work = Path(options.work or tempfile.mkdtemp(prefix="shrink-")).resolve()
    print(f"The clone, the caches and the logs are in {work}.", flush=True)
    if not (work / "model").exists():  # stored runs count only while its files are untouched
        write_model(folder, work / "model")
    model = shlex.quote(str(work / "model"))
    line = " ".join(["vllm serve", model, "--host 127.0.0.1 -tp 8", *OPTIONS])
    start = race.start_in(BRANCH, line, folder, python, work)

    # Ctrl-C reaches bisectbot as well. Let it end its servers, and then report how far it got.
    signal.signal(signal.SIGINT, lambda *_: None)
    with wheel_site.serving(folder, wheel_site.FIXED_PORT) as site:
        race.write_configuration(start, site)
        words = ["shrink", "bad", "--fresh"] if options.fresh else ["shrink", "bad"]
        shrunk, seconds = bisectbot(start, *words, patient=options.patient)
        kept = {option.name for option in ServeLine(shrunk.get("serve", "")).options} - SAVINGS
        print(f"shrink: {shrunk.get('runs')} runs and {seconds:.0f} s. It kept {sorted(kept)}.")
        print(shrunk.get("command"), shrunk.get("cures"), sep="\n", flush=True)
        if shrunk.get("outcome") != "shrunk" or kept != {NEEDED}:
            return 1
        found, search_seconds = bisectbot(start, "run", "--bad", "bad", "--shrink", patient=True)
    is_right = found.get("culprit") == races.commit_of(start.clone, "bad", CULPRIT)
    outcome = "named the culprit" if is_right else "did NOT name the culprit"
    print(f"run --shrink: {outcome}, in {found.get('runs')} runs and {search_seconds:.0f} s.")
    return 0 if is_right and seconds <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
