"""A seeded history of a small Python project. Its files decide what each commit does, so reverts and merges are real.

The truth comes from the spells that were planted, and never from running anything.
"""

import itertools
import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from . import project
from .logs import HARMLESS, STYLES
from .project import EXTRA_ROW, FUNCTIONS, SCALE_ROW, Key, scale

# How the failure shows, and the weight of each way.
KINDS = {
    "traceback": 3,
    "tool": 3,
    "silent": 1.5,
    "tests": 1.5,
    "warning": 0.5,
    "latency": 1,
    "server good-if": 1,
    "server bad-if": 1,
    "server error": 1,
    "server benchmark": 1,
}
# How often a history has each trouble, if its kind can.
TROUBLES = {
    "earlier spell": 0.45,
    "two spells overlap": 0.1,
    "code moves": 0.5,
    "later code needs it": 0.25,
    "unrelated failure": 0.3,
    "broken stretch": 0.35,
    "second stretch": 0.12,
    "merges": 0.3,
    "intermittent bug": 0.12,
    "stale inputs": 0.2,
    "noisy logs": 0.4,
    "reworded error": 0.2,
    "banner": 0.5,
    "small budgets": 0.06,
    "a right mark": 0.06,
    "long log": 0.1,
    "cache in the home folder": 0.005,
    "changed file": 0.005,
    "changed variable": 0.005,
    "guard removed": 0.1,
}
# These lie in what starts a probe and keeps its output, so they show only with real processes.
NEED_PROCESSES = ("long log", "cache in the home folder", "changed file", "changed variable")
_PLAIN_KINDS = ("traceback", "tool", "silent", "tests", "warning")
_ONLY_FOR = {
    "intermittent bug": _PLAIN_KINDS,
    "reworded error": ("traceback", "tests", "server error"),
    "banner": ("server bad-if",),
    "long log": ("warning",),
    **dict.fromkeys(NEED_PROCESSES[1:], _PLAIN_KINDS),
}
_BREAKAGES = {"import": "from app.helpers import Missing", "skip": 'state["unsupported"] = True', "build": "# BROKEN"}


@dataclass
class Commit:
    parents: tuple[int, ...]
    ancestors: frozenset[int]  # with itself
    edits: dict[Key, str | None] = field(default_factory=dict)
    reverts: int | None = None  # if its message says so


@dataclass(frozen=True)
class Spell:
    what: str  # bug, broken or unrelated
    start: int
    end: int | None = None


class MessyHistory:
    """Commits are numbered from 0, the good end. `culprit` is the one that the bad end's failure comes from."""

    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, random.Random(seed)
        rng = self.random
        (self.kind,) = rng.choices(list(KINDS), list(KINDS.values()))
        dice = {"guard removed": random.Random(f"guard {seed}")}  # its own, so that it changes no other seed's history
        drawn = [name for name, chance in TROUBLES.items() if dice.get(name, rng).random() < chance]
        self.troubles = [name for name in drawn if self.kind in _ONLY_FOR.get(name, KINDS)]
        self.style, self.harmless_log = rng.choice(list(STYLES)), rng.choice(HARMLESS)
        self.decimal = rng.choice(".,")
        self.failure_rate = rng.choice((0.5, 0.7)) if "intermittent bug" in self.troubles else 1.0
        self.stale = rng.choice(("forgotten", "renamed")) if "stale inputs" in self.troubles else None
        self.commits = self._graph(rng.randint(16, 40))
        self.commits[0].edits = project.first_facts(has_a_build=bool(self.stale))
        self.spells: list[Spell] = []
        self._rows = itertools.count(project.FIRST_FREE_ROW)
        self._with_bugs: list[str] = []
        self.culprit = self._plant_the_bugs()
        self._plant_stretches()
        self._plant_details()
        self._move_code()
        self._fill()

    def has(self, number: int, what: str) -> bool:
        ancestors = self.commits[number].ancestors
        return any(one.what == what and one.start in ancestors and one.end not in ancestors for one in self.spells)

    def can_be_tested(self, number: int) -> bool:
        reports_both = self.kind == "tests" or (self.kind == "tool" and STYLES[self.style].is_test_runner)
        return not self.has(number, "broken") and (reports_both or not self.has(number, "unrelated"))

    @property
    def can_be_named(self) -> bool:
        return all(map(self.can_be_tested, (self.culprit, *self.commits[self.culprit].parents)))

    def files(self, number: int) -> dict[str, str]:
        facts: dict[Key, str | None] = {}
        for ancestor in sorted(self.commits[number].ancestors):
            facts |= self.commits[ancestor].edits
        return project.files(facts)

    def write(self, folder: Path) -> list[str]:
        """Make the repository, and return each commit's hash."""
        subprocess.run(["git", "init", "--quiet", "--bare", "--template=", "-b", "main", folder], check=True)
        command, pipe = ["git", "-C", str(folder), "fast-import", "--quiet"], subprocess.PIPE
        shas: list[str] = []
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as git:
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
            commits.append(Commit(own, frozenset([number]).union(*(commits[one].ancestors for one in own))))
        return commits

    def _in_sequence(self, count: int) -> list[int]:
        """Commits that are no merges, each a descendant of the one before."""
        line: list[int] = []
        while len(line) < count:
            line, number = [], len(self.commits) - 1
            while parents := self.commits[number].parents:
                line += [number] if len(parents) == 1 else []
                number = self.random.choice(parents)
        return sorted(self.random.sample(line, count))

    def _after(self, start: int, before: int | None = None) -> int | None:
        def lies_between(number: int) -> bool:
            is_earlier = before is None or (number != before and number in self.commits[before].ancestors)
            return number != start and start in self.commits[number].ancestors and is_earlier

        plain = (number for number, commit in enumerate(self.commits) if len(commit.parents) == 1)
        return self.random.choice([*filter(lies_between, plain)] or [None])

    def _plant_the_bugs(self) -> int:
        rng, overlap = self.random, "two spells overlap" in self.troubles
        spells = rng.choice((1, 1, 2)) if "earlier spell" in self.troubles else int(overlap)
        *edges, culprit = self._in_sequence(2 * spells + 1)
        if overlap:
            edges[-1], culprit = culprit, edges[-1]
        free = rng.sample(FUNCTIONS, len(FUNCTIONS))
        if self.stale and rng.random() < 0.7:  # mostly where the stale input matters
            free.insert(rng.randint(0, spells), "header" if self.stale == "forgotten" else "kernel")
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            function = free.pop(0)
            if self._mend(function, self._break(function, start, end), start, end) and rng.random() < 0.5:
                free.insert(len(free) if overlap else 0, function)  # the same lines break again
        self._break(free[0], culprit, None)
        if "later code needs it" in self.troubles:
            self._add_a_helper("fast_path", culprit, self._after(culprit))
        return self._guard_for_a_while(free[0], culprit) if "guard removed" in self.troubles else culprit

    def _guard_for_a_while(self, function: str, start: int) -> int:
        """Returns the commit that takes the guard away, or `start` if there is no room for one."""
        guarded = self._after(start)
        removed = self._after(guarded) if guarded else None
        if removed is None:
            return start
        own = scale(function)
        key = self._add_a_line(guarded, f"{own} = max({own}, 0)", self.random.choice((function, "sample")))
        self.commits[removed].edits[key] = None
        self.spells[-1:] = [Spell("bug", start, guarded), Spell("bug", removed)]
        return removed

    def _break(self, function: str, start: int, end: int | None) -> int:
        """Returns the row that was changed, removed or added."""
        own = scale(function)
        row, text, tidied = self.random.choice(
            [
                (SCALE_ROW, f"{own} = min({own}, 1)", f"{own} = min(1, {own})"),
                (SCALE_ROW, None, None),
                (EXTRA_ROW, f"{own} -= 5", f"{own} = {own} - 5"),
            ]
        )
        self.commits[start].edits["line", function, row] = text
        if "code moves" in self.troubles and self.random.random() < 0.4 and (later := self._after(start, end)):
            self.commits[later].edits["line", function, row] = tidied
        self.spells.append(Spell("bug", start, end))
        self._with_bugs.append(function)
        return row

    def _mend(self, function: str, row: int, start: int, end: int) -> bool:
        """Returns whether the function can break again."""
        own, edits = scale(function), self.commits[end].edits
        how = self.random.choice(("revert", "rewrite", "guard", "guard elsewhere"))
        if how == "revert":
            edits["line", function, row] = self.commits[0].edits.get(("line", function, row))
            self.commits[end].reverts = self.random.choice((start, None))
        elif how == "rewrite":
            edits["line", function, row] = f"{own} = max({own}, 1)"
        else:
            edits["line", function if how == "guard" else "sample", next(self._rows)] = f"{own} = max(0, {own})"
        return how == "revert"

    def _add_a_helper(self, name: str, added: int, used: int | None) -> None:
        self.commits[added].edits["helper", name] = "yes"
        self._add_a_line(used, f"helpers.{name}()")

    def _add_a_line(self, number: int | None, text: str, function: str | None = None) -> Key:
        key = "line", function or self.random.choice(FUNCTIONS), next(self._rows)
        if number is not None:
            self.commits[number].edits[key] = text
        return key

    def _plant_stretches(self) -> None:
        rng = self.random
        for trouble in ("unrelated failure", "broken stretch", "second stretch"):
            if trouble not in self.troubles:
                continue
            # Of two draws the shorter, or most culprits would be hidden.
            start, end = min(self._in_sequence(2), self._in_sequence(2), key=lambda pair: pair[1] - pair[0])
            how = rng.choice(list(_BREAKAGES) if self.stale else ("import", "skip"))
            if trouble == "unrelated failure":
                key = self._add_a_line(start, 'state["unrelated"] = True')
            else:
                key = self._add_a_line(start, _BREAKAGES[how], "kernel" if how == "build" else None)
            self.commits[end].edits[key] = None
            self.spells.append(Spell("unrelated" if trouble == "unrelated failure" else "broken", start, end))
            if "later code needs it" in self.troubles:
                self._add_a_helper(f"helper_{start}", start, self._after(start, end))

    def _plant_details(self) -> None:
        lines = {
            "noisy logs": 'state["noisy"] = True',
            "long log": 'state["quiet"] = True',
            "changed file": 'state["other_bug"] = True',
            "changed variable": 'state["other_bug"] = True',
            "cache in the home folder": 'state["version"] = 2',
        }
        for trouble in (name for name in lines if name in self.troubles):
            self._add_a_line(*self._in_sequence(1), lines[trouble])
        if self.kind == "latency":
            self._add_a_line(*self._in_sequence(1), 'state["slower"] = True')
        if "banner" in self.troubles:
            self._add_a_line(*self._in_sequence(1), 'print("WARNING Lyon is experimental")', "startup")
        if "reworded error" in self.troubles and (later := self._after(self.culprit)):
            text = '    raise ValueError("the scale is negative. Try --enforce-eager.")'
            self.commits[later].edits["line", "check", 1] = text
        if self.stale == "renamed":
            self.commits[0].edits["name", "kernel"] = "csrc/kernel.py"
            self.commits[self._in_sequence(1)[0]].edits["name", "kernel"] = None
        if self.stale == "forgotten" and self.random.random() < 0.5:  # sound, but on a stale build it fails alike
            added, used = self._in_sequence(2)
            self._add_a_line(added, 'state["op"] = 1', "header")
            self._add_a_line(used, 'state["op_scale"] = state.get("op", -1)')

    def _move_code(self) -> None:
        rng = self.random
        functions = [one for one in self._with_bugs if one in FUNCTIONS]
        for _ in range(rng.randint(1, 4) if "code moves" in self.troubles and functions else 0):
            function, (number,) = rng.choice(functions), self._in_sequence(1)
            module = str(self.commits[0].edits["home", function])
            moves: list[tuple[Key, str]] = [
                (("home", function), rng.choice(project.MODULES)),
                (("name", module), f"{module}_v2"),
                (("wrapped", function), "yes"),
                (("line", function, rng.choice(project.NEIGHBOURS)), f'state["{function}_near"] = {number}'),
            ]
            self.commits[number].edits.update([rng.choice(moves)])

    def _fill(self) -> None:
        """Ordinary edits. Commits that matter get some too, so that they have innocent hunks."""
        rng, functions = self.random, [*FUNCTIONS, *(project.NATIVE if self.stale else ())]
        for number, commit in enumerate(self.commits):
            count = rng.randint(0 if commit.edits else 1, 2) if len(commit.parents) == 1 else 0
            for _ in range(count):
                function, row = rng.choice(functions), rng.choice(project.FILLER)
                commit.edits["line", function, row] = f'state["{function}_{row}"] = {number}'

    def _as_imported(self, number: int, shas: list[str]) -> str:
        commit = self.commits[number]
        message = f"{'Merge' if len(commit.parents) > 1 else 'Change'} {number}"
        if commit.reverts is not None:
            message = f'Revert "Change {commit.reverts}"\n\nThis reverts commit {shas[commit.reverts]}.'
        parts = [f"commit refs/heads/main\nmark :{number + 1}"]
        parts += [f"committer M <m@example.invalid> {1_700_000_000 + 3600 * number} +0000", _data(message)]
        parts += [f"{'merge' if order else 'from'} :{parent + 1}" for order, parent in enumerate(commit.parents)]
        parts.append("deleteall")
        for path, text in self.files(number).items():
            parts += [f"M 644 inline {path}", _data(text)]
        return "\n".join(parts) + "\n"


def _data(text: str) -> str:
    return f"data {len(text)}\n{text}"
