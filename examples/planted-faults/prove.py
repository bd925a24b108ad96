"""Run each probe on the installed vLLM, and on copies of it with a fault planted. Exits 1 on any surprise.

    python prove.py LOG_FOLDER [--jobs N] [--only REGEX]

Run it with the Python that has vLLM. It needs no bisectbot.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from faults import OPS, plant

ROOT = Path(__file__).resolve().parents[2]
ILLEGAL_ACCESS = "illegal memory access"


class Case(NamedTuple):
    probe: str
    fault: str
    status: int
    output: str
    setting: str = ""

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.probe, self.fault or "healthy", self.setting]))


CASES = [
    Case("fp8_zero", "", 0, "^good: .*cutlass_scaled_mm.*"),
    Case("fp8_zero", "", 0, "^good: .*cutlass_scaled_mm.*", "enforce_eager=false"),
    Case("fp8_zero", "fp8-overflow", 1, "^ProbeFailure: the output collapses.*"),
    Case("fp8_zero", "nan-everywhere", 125, "^untestable: the control .* collapses.*"),
    Case("fp8_zero", "fp8-ignored", 125, "^untestable: no kernel took an fp8 tensor"),
    Case("preempt_illegal_access", "", 0, "^good: .* preemptions, with _vllm_fa2_C.*"),
    Case("preempt_illegal_access", "", 125, "^untestable: no request was preempted", "batch=1"),
    Case("preempt_illegal_access", "stale-blocks", 1, ILLEGAL_ACCESS),
    Case("preempt_illegal_access", "quiet-overread", 0, "^good: .*"),  # Only --sanitize shows it.
    Case("marlin_concurrent", "", 0, "^good: .*marlin_gemm"),
    Case("marlin_concurrent", "marlin-pointer", 1, f"(?s)Application startup complete.*?({ILLEGAL_ACCESS})"),
    Case("fp8_kv_first_request", "", 0, "^good: .* fp8"),
    Case("fp8_kv_first_request", "fp8-kv-chunk", 1, "AssertionError: planted.*"),
    Case("logprobs_drift", "", 0, "^drift: .*"),
    Case("logprobs_drift", "attention-scale", 1, "^ProbeFailure: log-probabilities differ.*"),
    # Compare these two figures, from a run with --jobs 1.
    Case("throughput", "", 0, "^tokens_per_second: .*"),
    Case("throughput", "slow-step", 0, "^tokens_per_second: .*"),
]
WITH_SPARSE = [
    Case("sparse_fp8_gemm", "", 0, "^good: .*"),
    Case("sparse_fp8_gemm", "sparse-bias", 1, "^ProbeFailure: the sparse product differs.*"),
]
WITHOUT_SPARSE = [Case("sparse_fp8_gemm", "", 125, "^untestable: the sparse operator exists only.*")]


def run(case: Case, vllm: Path, logs: Path) -> bool:
    log, start = logs / f"{case.name}.log", time.monotonic()
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        shutil.copytree(ROOT / "src/bisectbot/probekit", Path(folder, "probekit"))
        if case.fault:
            plant(case.fault, shutil.copytree(vllm, Path(folder, "vllm"), copy_function=os.symlink))
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        env = {"PYTHONPATH": path, "VLLM_CACHE_ROOT": folder, "VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
        if case.setting:
            name, value = case.setting.split("=")
            env[f"BISECTBOT_PARAM_{name.upper()}"] = value
        command = [sys.executable, str(ROOT / f"probes/{case.probe}.py")]
        status = subprocess.call(command, cwd=folder, env=os.environ | env, stdout=output, stderr=output)
    text = log.read_text(errors="replace")
    found = re.search(case.output, text, re.M)
    expected = status == case.status and found is not None
    shown = found[found.lastindex or 0] if found else text.strip().rpartition("\n")[2]
    seconds = time.monotonic() - start
    print(f"{'ok' if expected else 'SURPRISE'} {case.name}: exit {status} in {seconds:.0f} s: {shown}", flush=True)
    return expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="cases at once; each takes about 2 GB of the GPU")
    parser.add_argument("--only", default="", help="run the cases whose names match, such as fp8_zero.healthy")
    options = parser.parse_args()
    spec = importlib.util.find_spec("vllm")
    if spec is None or spec.origin is None:
        parser.error("this Python has no vLLM")
    vllm = Path(spec.origin).parent
    sparse = WITH_SPARSE if "def cutlass_scaled_sparse_mm(" in (vllm / OPS).read_text() else WITHOUT_SPARSE
    cases = [case for case in CASES + sparse if re.search(options.only, case.name)]
    if not cases:
        parser.error(f"no case matches {options.only}")
    options.logs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        sys.exit(not all(list(pool.map(lambda case: run(case, vllm, options.logs), cases))))


if __name__ == "__main__":
    main()
