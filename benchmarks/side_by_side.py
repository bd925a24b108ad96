"""Time `bisectbot run` beside `git bisect run` on real builds, with caches that hold only the two ends.

It adds commits to a release of a project with Python and C++ files, such as vLLM's, and plants five Python culprits.
Git's script rebuilds at each step, through ccache. It does so with `bisectbot check` and an empty cache of builds,
so that both tools have the same environment, compiler and flags. Exits 1 if the target is missed.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from bisectbot.builds.cache import Cache, Kind
from bisectbot.home import Home
from simulation.report import Report

PROGRAM = Path(sys.executable).with_name("bisectbot")
ENGINE_CHECK = shlex.join(["python", str(Path(__file__).absolute().with_name("engine_check.py"))])
CULPRITS = 5
TARGET = 0.75


def git(folder: Path, *words: object) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, "-C", folder, *map(str, words)], text=True).strip()


def plant(given: argparse.Namespace, folder: Path) -> list[str]:
    """Tag `good` and `bad`, and return the culprits. Each adds its number to a list that the probe reads."""
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", given.repository, folder], check=True)
    git(folder, "checkout", "--quiet", "-B", "benchmark", given.release)
    random, flags = Random(given.seed), folder / given.package / "benchmark_flags.py"
    python = git(folder, "ls-files", f"{given.package}/*.py").splitlines()
    numbers = random.sample(range(1, given.commits + 1), given.commits)
    native, planted = numbers[: given.commits // 10], numbers[-CULPRITS:]
    culprits = {}
    # Requirements are resolved as of a commit's date, so the new commits keep the release's.
    os.environ["GIT_COMMITTER_DATE"] = os.environ["GIT_AUTHOR_DATE"] = git(folder, "log", "-1", "--format=%cI")
    for number in range(given.commits + 1):
        if number in native:
            path = folder / (given.header if native.index(number) % 2 else given.source)
            line = f"typedef int benchmark_{number};"
        elif not number or number in planted:
            path, line = flags, f"FLAGS.append({planted.index(number)})" if number else "FLAGS = []"
        else:
            path, line = folder / random.choice(python), f"BENCHMARK_{number} = {number}"
        with path.open("a") as file:
            file.write(f"\n{line}\n")
        git(folder, "add", path)
        git(folder, "commit", "--quiet", "-m", f"Change {number}")
        if number in (0, given.commits):
            git(folder, "tag", "--force", "bad" if number else "good")
        if number in planted:
            culprits[planted.index(number)] = git(folder, "rev-parse", "HEAD")
    return [culprits[index] for index in range(CULPRITS)]


@dataclass(frozen=True)
class Race:
    given: argparse.Namespace
    folder: Path

    @property
    def cache(self) -> Path:
        return Home.default().cache

    def bisectbot(self, *words: object, culprit: int) -> list[str]:
        """The probe does its real work, and then fails if the culprit's flag is there."""
        check = f"import sys, {self.given.package}.benchmark_flags as module; sys.exit({culprit} in module.FLAGS)"
        probe = f"{self.given.probe} && python -c {shlex.quote(check)}"
        config = ["--config", self.given.config.absolute()] if self.given.config else []
        return list(map(str, [PROGRAM, *words, "--repo", self.folder / "project", *config, "--", "sh", "-c", probe]))

    def build_the_ends(self) -> set[str]:
        for end in ("good", "bad"):
            subprocess.run(self.bisectbot("check", end, culprit=-1), check=True, stdout=sys.stderr)
        shutil.copytree(self.folder / "ccache", self.folder / "ccache-of-the-ends")
        return Cache(self.cache).keys(Kind.BUILD)

    def reset(self, ends: set[str]) -> None:
        shutil.rmtree(self.folder / "ccache")
        shutil.copytree(self.folder / "ccache-of-the-ends", self.folder / "ccache")
        for entry in Cache(self.cache).entries():
            if entry.kind is Kind.BUILD and entry.key not in ends:
                shutil.rmtree(entry.path)

    def ours(self, culprit: int) -> tuple[str, float, dict[str, Any]]:
        command = self.bisectbot("run", "--good", "good", "--bad", "bad", "--json", "--fresh", culprit=culprit)
        started = time.perf_counter()
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        return result["culprit"], time.perf_counter() - started, result

    def theirs(self, culprit: int) -> tuple[str, float, int]:
        project, steps, kept = self.folder / "project", self.folder / "steps", self.folder / "builds-of-the-ends"
        builds = self.cache / f"{Kind.BUILD}s"
        check = shlex.join(self.bisectbot("check", "COMMIT", "--json", culprit=culprit))
        check = check.replace("COMMIT", "$(git rev-parse BISECT_HEAD)", 1) + """ | grep -q '"verdict": "good"'"""
        script = f"echo >> {shlex.quote(str(steps))}; rm -rf {shlex.quote(str(builds))}; {check}"
        steps.write_text("")
        builds.rename(kept)
        started = time.perf_counter()
        git(project, "bisect", "start", "--no-checkout", "bad", "good")
        git(project, "bisect", "run", "sh", "-c", script)
        seconds, named = time.perf_counter() - started, git(project, "rev-parse", "refs/bisect/bad")
        git(project, "bisect", "reset")
        shutil.rmtree(builds)
        kept.rename(builds)
        return named, seconds, len(steps.read_text())


def race(given: argparse.Namespace, folder: Path) -> Report:
    os.environ.update(BISECTBOT_HOME=str(folder / "home"), CCACHE_DIR=str(folder / "ccache"))
    (folder / "ccache").mkdir()
    culprits, tools = plant(given, folder / "project"), Race(given, folder)
    ends, report, rows = tools.build_the_ends(), Report(), []
    for number, culprit in enumerate(culprits):
        tools.reset(ends)
        ours, our_seconds, result = tools.ours(number)
        tools.reset(ends)
        theirs, their_seconds, steps = tools.theirs(number)
        if {ours, theirs} != {culprit}:
            sys.exit(f"The culprit is {culprit}, but bisectbot named {ours} and git {theirs}.")
        rows.append([number + 1, our_seconds, result["builds"], result["runs"], their_seconds, steps])
        print(rows[-1], file=sys.stderr)
    report.at_most("share of git's time", sum(row[1] for row in rows) / sum(row[4] for row in rows), TARGET)
    heads = ["Culprit", "bisectbot, s", "Builds", "Runs", "git bisect run, s", "Builds and runs"]
    report.section(f"{given.commits} commits, with the ends built. bisectbot's runs at the ends count", heads, rows)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="it is only read")
    parser.add_argument("release")
    parser.add_argument("--probe", default=ENGINE_CHECK, help="a shell command that exercises the build, and passes")
    parser.add_argument("--config", type=Path, help="for a project other than vLLM, or `target: cpu`")
    parser.add_argument("--package", default="vllm")
    parser.add_argument("--source", default="csrc/cpu/activation.cpp")
    parser.add_argument("--header", default="csrc/cpu/cpu_types.hpp", help="one that most sources include")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.commits < 2 * CULPRITS:
        parser.error(f"--commits must be at least {2 * CULPRITS}")
    with tempfile.TemporaryDirectory() as folder:
        return 1 if race(given, Path(folder)).missed else 0


if __name__ == "__main__":
    sys.exit(main())
