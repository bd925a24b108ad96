"""Whether two runs failed in the same way. The stack never counts: one bug shows in many."""

import os
import signal
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..failures import Error, Rank
from ..observations import Observation
from ..text import duration

Key = tuple[str, str]
# A shell or a sandbox reports a child's signal as 128 plus its number.
_FATAL = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
# After this many failures with no two messages alike, the message is taken to vary by itself.
_ALWAYS_DIFFERENT = 3


def how_it_ended(run: Observation) -> Error:
    number = -run.status if run.status < 0 else run.status - 128 if run.status - 128 in _FATAL else None
    if run.timed_out:
        kind, text, line = "timeout", "", f"timed out after {duration(run.seconds)}"
    elif number:
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        kind, text, line = "signal", name, f"killed by {name}"
    else:
        kind, text, line = "exit", str(run.status), f"exit status {run.status}"
    return Error(rank=Rank.AFTERMATH, kind=f"({kind})", text=text, line=line)


def causes(run: Observation, harmless: frozenset[Key] = frozenset()) -> list[Error]:
    """The lines that best say why a run failed, the root cause first."""
    end = how_it_ended(run)
    weakest = {"(timeout)": Rank.GPU_FAULT, "(signal)": Rank.EXCEPTION}.get(end.kind, Rank.AFTERMATH)
    errors = [error for error in run.errors if error.rank <= weakest and _key(error) not in harmless]
    best = min((error.rank for error in errors), default=None)
    found = [error for error in errors if error.rank is best]
    # Of loose messages, the later ones are summaries that any failure prints.
    return (found if best is Rank.EXCEPTION else found[:1]) or [end]


@dataclass(frozen=True)
class Signature:
    """The bad end's failure."""

    harmless: frozenset[Key]  # errors that passing runs print too
    root: Error | None = None
    keys: frozenset[Key] = frozenset()
    stem: str | None = None  # how the messages begin, if no two were alike
    before_hanging: frozenset[Key] = frozenset()

    @classmethod
    def learn(
        cls, at_bad: Sequence[Observation], at_good: Sequence[Observation], everywhere: Sequence[Observation]
    ) -> "Signature":
        harmless = frozenset(_key(error) for run in everywhere if run.passed for error in run.errors)
        failures = [causes(run, harmless) for run in at_bad if run.failed]
        if not failures:
            return cls(harmless)
        shared = {_key(causes(run, harmless)[0]) for run in at_good if run.failed}
        counts = Counter(_key(found[0]) for found in failures)
        # A failure that the good end has too isn't what the user came about, if there is another.
        chosen = max(counts, key=lambda key: (key not in shared and counts[key] > 1, counts[key]))
        alike = [found for found in failures if _key(found[0]) == chosen]
        root = alike[0][0]
        same_kind = [text for kind, text in counts if kind == root.kind]
        varies = counts[chosen] == 1 and len(same_kind) >= _ALWAYS_DIFFERENT
        return cls(
            harmless,
            root,
            keys=frozenset.intersection(*(frozenset(map(_key, found)) for found in alike)),
            stem=os.path.commonprefix(same_kind).rpartition(" ")[0] if varies else None,  # noqa: RUF071 (not paths)
            before_hanging=frozenset(key for run in at_bad if run.timed_out for key in _exceptions(run)),
        )

    def matches(self, run: Observation) -> bool:
        found = causes(run, self.harmless)
        if self.root is None:
            return False
        if found[0].kind == "(timeout)" and _exceptions(run) - self.harmless - self.before_hanging:
            return False  # a worker died of something else, and the rest waited for it
        if self.stem is not None and found[0].kind == self.root.kind:
            return found[0].text.startswith(self.stem)
        # Workers race to print, so the root needn't come first. But it must be there: its sequels follow any crash.
        return _key(found[0]) in self.keys and _key(self.root) in map(_key, found)

    @property
    def names(self) -> tuple[str, ...]:
        """The failure as text, for `is_among`."""
        return (self.root.kind,) if self.root and self.stem is not None else tuple(sorted(map(": ".join, self.keys)))

    def is_among(self, run: Observation, names: Sequence[str]) -> bool:
        """Whether the run failed, and one of these is its cause's class, its line, or that line masked."""
        root = self.cause(run) if names and run.failed else None
        return root is not None and not {root.kind, root.line, ": ".join(_key(root))}.isdisjoint(names)

    def cause(self, run: Observation) -> Error:
        return causes(run, self.harmless)[0]


def _exceptions(run: Observation) -> set[Key]:
    return {_key(error) for error in run.errors if error.rank is Rank.EXCEPTION}


def _key(error: Error) -> Key:
    return error.kind, error.text
