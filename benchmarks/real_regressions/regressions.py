"""The cases, and their commits in a clone of vLLM."""

import re
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
HALVES = ("tuning", "held_out")


@dataclass(frozen=True)
class Case:
    """The numbers are pull requests. cases.toml explains the rest."""

    name: str
    kind: str
    half: str
    good: int
    culprit: int
    bad: int
    later: int
    found: str
    blind: bool = False

    @property
    def probe(self) -> Path:
        return HERE / "probes" / f"{self.name}.py"


def read_cases() -> dict[str, Case]:
    tables = tomllib.loads((HERE / "cases.toml").read_text())
    return {name: Case(name, **fields) for name, fields in tables.items()}


def git(repository: Path, *words: str) -> str:
    return subprocess.check_output(["git", "-C", repository, *words], text=True).strip()


class History:
    """The line of commits that leads to a clone's HEAD."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository.resolve()
        self._commits: list[str] = []
        self._merged_at: dict[int, int] = {}
        log = git(self.repository, "log", "--first-parent", "--reverse", "--format=%H %s")
        for position, line in enumerate(log.split("\n")):
            self._commits.append(line.split()[0])
            # A revert's title has two numbers, and its own is the last.
            number = re.search(r"\(#(\d+)\)\s*$", line)
            if number:
                self._merged_at.setdefault(int(number[1]), position)

    def commit(self, pull_request: int) -> str:
        if pull_request not in self._merged_at:
            raise SystemExit(f"{self.repository} lacks #{pull_request}. Check out vLLM's main.")
        return self._commits[self._merged_at[pull_request]]

    def suspects(self, case: Case) -> int:
        return self._merged_at[case.bad] - self._merged_at[case.good]

    def git_bisect_runs(self, case: Case) -> int:
        """How many commits git asks about if each can be tested. It never tests the ends."""
        answer = f"! git merge-base --is-ancestor {self.commit(case.culprit)} BISECT_HEAD"
        with tempfile.TemporaryDirectory() as folder:
            clone = Path(folder)
            git(self.repository, "clone", "--quiet", "--shared", "--bare", ".", folder)
            git(clone, "bisect", "start", self.commit(case.bad), self.commit(case.good))
            git(clone, "bisect", "run", "sh", "-c", answer)
            return len(re.findall(r"^git bisect (good|bad) ", git(clone, "bisect", "log"), re.M))
