"""A seeded history of a small shell project. Its files decide what each commit does, so reverts and merges are real."""

import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .logs import HARMLESS, STYLES

Line = tuple[str, int]  # a file, and the number of a line in it
_LINES = 6  # in each file. Lines 0 to 3 hold the troubles, and ordinary commits edit their neighbours.
_FILES = ("src/engine", "src/model", "src/cache", "native/kernel", "include/header")
# How often a history has each trouble.
TROUBLES = {
    "unrelated failure": 0.5,
    "revert and re-land": 0.35,
    "broken stretch": 0.35,
    "merges": 0.35,
    "intermittent bug": 0.2,
    "stale inputs": 0.25,
    "noisy logs": 0.5,
}


@dataclass
class Commit:
    parents: tuple[int, ...]
    ancestors: frozenset[int]  # with itself
    subject: str
    edits: dict[Line, str] = field(default_factory=dict)
    reverts: int | None = None  # if its message says so


class MessyHistory:
    """Commits are numbered from 0, the good end. `culprit` is the one that the bad end's failure comes from."""

    def __init__(self, seed: int) -> None:
        self.random = rng = random.Random(seed)
        self.troubles = [name for name, chance in TROUBLES.items() if rng.random() < chance]
        self.style = rng.choice(list(STYLES))
        self.failure_rate = rng.choice((0.5, 0.7)) if "intermittent bug" in self.troubles else 1.0
        self.stale = rng.choice(("forgotten", "renamed", "stamped")) if "stale inputs" in self.troubles else None
        self.harmless_log = rng.choice(HARMLESS)
        self.broken_by = rng.choice(("skip", "import", "build") if self.stale else ("skip", "import"))
        self.commits = self._graph(rng.randint(12, 32))
        self.renamed_at = rng.randrange(1, len(self.commits)) if self.stale == "renamed" else 0
        self.culprit = self._plant_the_bug()
        self._plant_the_rest()

    def has(self, number: int, trouble: str) -> bool:
        return f"{trouble}=1" in self._lines(number).values()

    def can_be_tested(self, number: int) -> bool:
        hidden = self.has(number, "unrelated") and not STYLES[self.style].is_test_runner
        return not (hidden or self.has(number, "broken"))

    @property
    def can_be_named(self) -> bool:
        return all(map(self.can_be_tested, (self.culprit, *self.commits[self.culprit].parents)))

    def write(self, folder: Path) -> list[str]:
        """Make the repository, and return each commit's hash."""
        subprocess.run(["git", "init", "--quiet", "--bare", "--template=", "-b", "main", folder], check=True)
        pipe = subprocess.PIPE
        shas: list[str] = []
        with subprocess.Popen(
            ["git", "-C", folder, "fast-import", "--quiet"], stdin=pipe, stdout=pipe, text=True
        ) as git:
            assert git.stdin and git.stdout
            for number in range(len(self.commits)):
                # A revert's message needs the hash of an earlier commit.
                print(self._as_imported(number, shas), f"get-mark :{number + 1}", sep="\n", file=git.stdin, flush=True)
                shas.append(git.stdout.readline().strip())
            git.communicate()
        return shas

    def _graph(self, size: int) -> list[Commit]:
        parents: list[tuple[int, ...]] = [()]
        while len(parents) <= size:
            tip = len(parents) - 1
            if "merges" in self.troubles and self.random.random() < 0.3:
                side, main = self.random.randint(1, 3), self.random.randint(1, 2)
                parents += [(tip + step,) for step in range(side)]
                parents += [(tip + side + step if step else tip,) for step in range(main)]
                parents.append((len(parents) - 1, tip + side))
            else:
                parents.append((tip,))
        commits: list[Commit] = []
        for number, own in enumerate(parents):
            ancestors = frozenset([number]).union(*(commits[parent].ancestors for parent in own))
            commits.append(Commit(own, ancestors, f"{'Merge' if len(own) > 1 else 'Change'} {number}"))
        return commits

    def _in_sequence(self, count: int) -> list[int]:
        """Commits that are no merges, each a descendant of the one before."""
        plain = [number for number, commit in enumerate(self.commits) if len(commit.parents) == 1]
        while True:
            chosen = sorted(self.random.sample(plain, count))
            if all(chosen[index - 1] in self.commits[chosen[index]].ancestors for index in range(1, count)):
                return chosen

    def _plant_the_bug(self) -> int:
        rng = self.random
        files = _FILES if self.stale else _FILES[:3]
        # Mostly where the stale input matters.
        likeliest = {"forgotten": "include/header", "renamed": "native/kernel", "stamped": "src/engine"}
        line = (likeliest[self.stale] if self.stale and rng.random() < 0.7 else rng.choice(files), 0)
        if "revert and re-land" not in self.troubles:
            (culprit,) = self._in_sequence(1)
        else:
            first, undone, culprit = self._in_sequence(3)
            self.commits[first].edits[line] = "bug=1"
            if rng.random() < 0.5:
                self._revert(first, undone, line)
            else:
                self.commits[undone].edits[line] = "# written anew"
            line = rng.choice((line, (rng.choice(files), 0)))
        self.commits[culprit].edits[line] = "bug=1"
        return culprit

    def _plant_the_rest(self) -> None:
        rng = self.random
        starts = []
        for trouble, name, row in (("unrelated failure", "unrelated", 1), ("broken stretch", "broken", 2)):
            if trouble in self.troubles:
                # Of two draws the shorter, or most culprits would be hidden.
                start, end = min(self._in_sequence(2), self._in_sequence(2), key=lambda pair: pair[1] - pair[0])
                line = ("native/kernel" if name == "broken" and self.broken_by == "build" else "src/model", row)
                self.commits[start].edits[line] = f"{name}=1"
                self._revert(start, end, line)
                starts.append(start)
        if "noisy logs" in self.troubles:
            start = rng.choice([*starts[:1], *self._in_sequence(1)])
            self.commits[start].edits["src/cache", 3] = "harmless=1"
        for number, commit in enumerate(self.commits):
            if len(commit.parents) == 1 and not commit.edits:
                commit.edits[rng.choice(_FILES), rng.choice((4, 5))] = f"# change {number}"

    def _revert(self, original: int, number: int, line: Line) -> None:
        self.commits[number].edits[line] = f"# line {line[1]}"
        self.commits[number].reverts = original

    def _lines(self, number: int) -> dict[Line, str]:
        lines = {(name, row): f"# line {row}" for name in _FILES for row in range(_LINES)}
        for ancestor in sorted(self.commits[number].ancestors):
            lines |= self.commits[ancestor].edits
        return lines

    def _as_imported(self, number: int, shas: list[str]) -> str:
        commit, lines = self.commits[number], self._lines(number)
        message = commit.subject
        if commit.reverts is not None:
            message = f'Revert "Change {commit.reverts}"\n\nThis reverts commit {shas[commit.reverts]}.'
        parts = [f"commit refs/heads/main\nmark :{number + 1}"]
        parts += [f"committer M <m@example.invalid> {1_700_000_000 + 3600 * number} +0000", _data(message)]
        parts += [f"{'merge' if order else 'from'} :{parent + 1}" for order, parent in enumerate(commit.parents)]
        parts.append("deleteall")
        for name in _FILES:
            path = name if self.renamed_at in commit.ancestors else name.replace("native/", "csrc/")
            text = "".join(lines[name, row] + "\n" for row in range(_LINES))
            parts += [f"M 644 inline {path}", _data(f"# {name}, version dev\n{text}")]
        return "\n".join(parts) + "\n"


def _data(text: str) -> str:
    return f"data {len(text)}\n{text}"
