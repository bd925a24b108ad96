"""Plant six kinds of fault in real vLLM, and see whether `--probe auto` names each commit from the serve line alone.

    python benchmarks/six_faults.py CHECKOUT REV --serve 'vllm serve MODEL' [-- OPTIONS OF BISECTBOT]

REV gets a branch for each fault, in a clone of its own. The faults fit the V0 engine on a CPU and the V1 engine,
and a model of Llama's architecture. The model's context must hold more than 300 tokens.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCHEDULERS = [("v1/core/sched/scheduler.py", "Scheduler.schedule"), ("core/scheduler.py", "Scheduler.schedule")]
STREAM = "OpenAIServingCompletion.completion_stream_generator"
# Such steps take twice as long, so that the fault is the same size on any machine.
SLOW_STEP = """
    import time
    scheduler = args[0]
    if {when}:
        time.sleep(min(time.monotonic() - getattr(scheduler, "planted_at", time.monotonic()), 2))
    scheduler.planted_at = time.monotonic()
    return healthy(*args, **kwargs)
"""
# Name: where it may go, of which the first that exists is taken, and the body of a wrapper that calls `healthy`.
FAULTS = {
    "garbage": ([("model_executor/layers/logits_processor.py", "LogitsProcessor.forward")], """
    logits = healthy(*args, **kwargs)
    return None if logits is None else logits.roll(7, -1)
    """),
    "accuracy": ([("model_executor/models/llama.py", "LlamaAttention.__init__")], """
    healthy(*args, **kwargs)
    args[0].attn.impl.scale *= 0.85
    """),
    "load": (SCHEDULERS, SLOW_STEP.format(when="len(scheduler.running) > 16")),
    "long": (SCHEDULERS, SLOW_STEP.format(when="any(len(one.prompt_token_ids) > 256 for one in scheduler.running)")),
    "kv-cache": ([
        ("v1/executor/abstract.py", "Executor.determine_available_memory"),
        ("worker/cpu_worker.py", "CPUWorker.determine_num_available_blocks"),
    ], """
    sizes = healthy(*args, **kwargs)
    return type(sizes)(size * 4 // 5 for size in sizes)
    """),
    "stream": ([
        ("entrypoints/openai/completion/serving.py", STREAM),
        ("entrypoints/openai/serving_completion.py", STREAM),
    ], """
    async def without_the_second():
        number = 0
        async for event in healthy(*args, **kwargs):
            number += 1
            if number != 2:
                yield event
    return without_the_second()
    """),
}  # fmt: skip
WRAPPER = """

def _planted(healthy):
    import functools

    @functools.wraps(healthy)
    def faulty(*args, **kwargs):{body}
    return faulty


{target} = _planted({target})
"""


def git(clone: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.invalid"]
    return subprocess.check_output(["git", "-C", str(clone), *author, *arguments], text=True).strip()


def plant(package: Path, name: str) -> None:
    places, body = FAULTS[name]
    for module, target in places:
        file = package / module
        if file.is_file() and f"def {target.partition('.')[2]}(" in file.read_text():
            indented = body.rstrip().replace("\n", "\n    ")
            file.write_text(file.read_text() + WRAPPER.format(target=target, body=indented))
            return
    sys.exit(f"This revision has no place for the fault '{name}'.")


def branch_of(name: str, commits: int) -> str:
    return f"planted-{name}-{commits}"


def make_branch(clone: Path, base: str, name: str, commits: int) -> str:
    """Returns the culprit. Each commit adds a file of its own, so that the culprit can be reverted."""
    branch, culprit = branch_of(name, commits), (2 * commits + 2) // 3
    if not git(clone, "branch", "--list", branch):
        git(clone, "switch", "--quiet", "--create", branch, base)
        for number in range(1, commits + 1):
            (clone / f"vllm/change_{number}.py").write_text(f"NUMBER = {number}\n")
            if number == culprit:
                plant(clone / "vllm", name)
            git(clone, "add", "vllm")
            git(clone, "commit", "--quiet", "--message", f"Change {number}")
    return git(clone, "rev-parse", f"{branch}~{commits - culprit}")


def bisectbot(*words: str) -> tuple[dict, float]:
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "bisectbot", *words, "--json"], stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout), time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("rev")
    parser.add_argument("--serve", required=True)
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--commits", type=int, default=16)
    parser.add_argument("--itself", type=int, default=0, metavar="N", help="also compare REV with itself N times")
    parser.add_argument("--no-search", action="store_true", help="only compare the ends")
    parser.add_argument("--clone", type=Path, help="keep the branches here, so that the same command resumes")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, passed_on = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    clone = (options.clone or Path(tempfile.mkdtemp(prefix="six-faults-"))).absolute()
    if not (clone / ".git").exists():
        git(Path(), "clone", "--quiet", "--shared", "--no-checkout", str(options.checkout), str(clone))
    base = git(options.checkout, "rev-parse", f"{options.rev}^{{commit}}")
    common = ["--repo", str(clone), "--good", base, "--serve", options.serve, *passed_on]

    wrong = 0
    for name in options.faults:
        culprit = make_branch(clone, base, name, options.commits)
        command = ["compare"] if options.no_search else ["run", "--probe", "auto"]
        result, seconds = bisectbot(*command, "--bad", branch_of(name, options.commits), *common)
        worse = [row["name"] for row in result.get("differences", [])]
        right = bool(worse) if options.no_search else result.get("culprit") == culprit
        wrong += not right
        said = result.get("summary") or result["error"]
        print(f"{'right' if right else 'WRONG'} {name}, {seconds:.0f} s, worse: {worse}. {said}", flush=True)
    for _ in range(options.itself):
        result, seconds = bisectbot("compare", "--bad", base, "--fresh", *common)
        wrong += result.get("outcome") != "not_reproduced"
        print(f"itself, {seconds:.0f} s, {result.get('runs')} starts: {result.get('summary') or result['error']}")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
