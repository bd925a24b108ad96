"""bisectbot's own time and memory: starting, one cached step on a vLLM checkout, planning, and a long history.

    python benchmarks/overhead.py [--vllm REPOSITORY GOOD BAD]

With --vllm, the ends are built first unless BISECTBOT_HOME has them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from bisectbot.commands.parts import Context, open_loop, open_parts
from bisectbot.config.settings import Config
from bisectbot.engine.trials import repeat
from bisectbot.engine.verdicts import Judge
from bisectbot.model.request import Setup
from bisectbot.model.variants import Job, Purpose
from bisectbot.system.home import Home
from made_history import make_history

PROGRAM = Path(sys.executable).with_name("bisectbot")
VLLM_RANGE = 815


@dataclass
class Measured:
    seconds: float
    megabytes: float
    output: str


def measure(*words: object, home: Path | None = None) -> Measured:
    variables = os.environ | ({"BISECTBOT_HOME": str(home)} if home else {})
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        child = subprocess.Popen([PROGRAM, *map(str, words)], stdout=output, stderr=subprocess.DEVNULL, env=variables)
        # The kernel's figure for a child starts from this process's size, so the child's own is read while it runs.
        peak, process = 0, psutil.Process(child.pid)
        while child.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        output.seek(0)
        return Measured(seconds, peak / 1e6, output.read())


def cached_steps(repository: str, ends: list[str]) -> list[float]:
    """Each step moves to the other end, so it is the longest jump that the range has."""
    setup, context = Setup(command=("true",), repo=repository), Context(Home.default(), Config())
    seconds = []
    with open_parts(setup, context, ends) as parts, open_loop(parts, "overhead", "overhead", "", anew=True) as loop:
        for number, commit in enumerate(parts.commits * 11):
            started = time.perf_counter()
            job = Job(parts.variant(commit), Purpose(kind="check", series=str(number)))
            (seen,) = repeat(loop, job, 1, Judge.of_single_runs(parts.rules.criterion))
            if not seen.passed:
                sys.exit(f"{commit} can't be tested: {seen.untestable}")
            seconds.append(time.perf_counter() - started)
    return seconds[2:]


def search_of(commits: int, folder: Path) -> tuple[Measured, Measured]:
    repository = make_history(folder / f"repository-{commits}", commits, native_every=12)
    (config := folder / "config.yaml").write_text("build: {command: cp native out, inputs: [native], outputs: [out]}")
    words = ["--repo", repository, "--config", config, "--good", "good", "--bad", "bad", "--json"]
    words += ["--", "sh", "-c", f"[ $(cat n) -lt {commits * 2 // 3} ]"]
    plan, run = (measure(command, *words, home=folder / "home") for command in ("plan", "run"))
    if json.loads(run.output)["outcome"] != "culprit":
        sys.exit(run.output)
    return plan, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vllm", nargs=3, metavar=("REPOSITORY", "GOOD", "BAD"))
    vllm = parser.parse_args().vllm
    rows = [("--help, median of 20 (s)", statistics.median(measure("--help").seconds for _ in range(20)), 0.3)]
    if vllm:
        repository, good, bad = vllm
        steps = cached_steps(repository, [good, bad])
        rows += [
            ("a cached step on vLLM, median of 20 (s)", statistics.median(steps), 1),
            ("  the slowest (s)", max(steps), 1),
        ]
        words = ["--repo", repository, "--good", good, "--bad", bad, "--fresh", "--", "true"]
        plans = [measure("plan", *words).seconds for _ in range(9)]
        rows.append(("plan on vLLM, median of 9 (s)", statistics.median(plans), 2))
        rows.append(("the driver's memory on vLLM (MB)", measure("run", *words).megabytes, 200))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (plan, run), (_, longer) = search_of(VLLM_RANGE, folder), search_of(10 * VLLM_RANGE, folder)
        flood = ["check", "good", "--repo", folder / f"repository-{VLLM_RANGE}"]
        flood += ["--", "head", "-c", "5000000000", "/dev/zero"]
        rows += [
            (f"plan, {VLLM_RANGE} commits (s)", plan.seconds, 2),
            (f"a whole search, {VLLM_RANGE} commits (s)", run.seconds, None),
            ("  with ten times the commits (s)", longer.seconds, 10 * run.seconds),
            (f"the driver's memory, {VLLM_RANGE} commits (MB)", run.megabytes, 200),
            ("  with ten times the commits (MB)", longer.megabytes, 200),
            ("  when a probe prints 5 GB (MB)", measure(*flood, home=folder / "home").megabytes, 200),
        ]
    for label, value, limit in rows:
        print(
            f"{label:<44}{value:8.2f}" + (f"   {'under' if value < limit else 'MISSES'} {limit:.3g}" if limit else "")
        )
    sys.exit(any(limit and value >= limit for _, value, limit in rows))


if __name__ == "__main__":
    main()
