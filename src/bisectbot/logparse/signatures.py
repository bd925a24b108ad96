"""Whether two runs failed in the same way. Of the stack only its end counts: one bug shows in many."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..model.observations import Observation
from .causes import TIMEOUT, Failure, Key, failures_of, key_of
from .likeness import is_reworded, raised_apart

# After this many failures with no two messages alike, the message is taken to vary by itself.
_ALWAYS_DIFFERENT = 3


@dataclass(frozen=True)
class Signature:
    """The bad end's failure."""

    harmless: frozenset[Key]  # errors that passing runs print too
    root: Failure | None = None  # its keys are those that the bad end always has
    sometimes: frozenset[Key] = frozenset()  # those that it has in any run
    stem: str | None = None  # how the messages begin, if no two were alike
    beside: frozenset[frozenset[tuple[str, str, str]]] = frozenset()  # tests that have failed in one run with it

    @classmethod
    def learn(
        cls,
        at_bad: Sequence[Observation],
        at_good: Sequence[Observation],
        everywhere: Sequence[Observation],
        tolerated: Sequence[str] = (),
    ) -> "Signature":
        printed = (error for run in everywhere if run.passed for error in run.errors)
        blank = cls(frozenset(key_of(error) for error in printed if not error.test))
        failures = [one for run in at_bad for one in blank.failures(run) if not _is_named(one, tolerated)]
        if not failures:
            return blank
        shared = {one.identity for run in at_good for one in blank.failures(run)}
        counts = Counter(one.identity for one in failures)
        # A failure that the good end has too isn't what the user came about, if there is another.
        chosen = max(counts, key=lambda one: (one not in shared and counts[one] > 1, counts[one], one not in shared))
        same_kind = [identity[2] for identity in counts if identity[:2] == chosen[:2]]
        varies = counts[chosen] == 1 and len(same_kind) >= _ALWAYS_DIFFERENT
        alike = [one for one in failures if one.identity == chosen]
        root = replace(
            alike[0],
            keys=frozenset.intersection(*(one.keys for one in alike)),
            underlying=frozenset.intersection(*(one.underlying for one in alike)),
        )
        if varies or any(raised_apart(root.cause, one.cause) for one in alike):
            root = replace(root, cause=root.cause.but(place=None))  # it surfaces in several places
        signature = replace(
            blank,
            root=root,
            sometimes=frozenset.union(*(one.keys for one in alike)),
            stem=os.path.commonprefix(same_kind).rpartition(" ")[0] if varies else None,  # noqa: RUF071 (not paths)
        )
        matching = filter(signature.matches, everywhere if alike[0].test else ())
        return replace(signature, beside=frozenset(map(signature._tests, matching)))

    def failures(self, run: Observation) -> list[Failure]:
        return failures_of(run, self.harmless) if run.failed else []

    def cause(self, run: Observation) -> Failure:
        """Of a failed run's failures, the bad end's if it is there."""
        failures = failures_of(run, self.harmless)
        return next(filter(self._is_the_same, failures), failures[0])

    def matches(self, run: Observation) -> bool:
        return any(map(self._is_the_same, self.failures(run)))

    def only_other_tests_fail(self, run: Observation) -> bool:
        """Whether the run passes as far as this failure goes. Those tests must have failed beside it in some run,
        which shows that they don't stop the runner before it, and aren't the same test under an older name."""
        failures = self.failures(run)
        if not (self.root and failures) or any(one.test in ("", self.root.test) for one in failures):
            return False
        return any(self._tests(run) <= tests for tests in self.beside)

    def shows_in_another_test(self, run: Observation) -> bool:
        """Whether a test that doesn't fail at the bad end has its error here, as when memory is corrupted."""
        if self.root is None:
            return False
        known = frozenset().union(*self.beside)
        others = (one for one in self.failures(run) if one.identity not in known)
        surfaces_late = self.root.cause.kind != "AssertionError"
        return surfaces_late and any(key_of(one.cause) == key_of(self.root.cause) for one in others)

    @property
    def names(self) -> tuple[str, ...]:
        """The failure as text, for `has_any` and `is_among`."""
        if self.root is None:
            return ()
        keys = [(self.root.cause.kind,)] if self.stem is not None else self.root.keys
        return tuple(sorted(_name(self.root.test, *key) for key in keys))

    def has_any(self, run: Observation, names: Sequence[str]) -> bool:
        return bool(names) and any(_is_named(one, names) for one in self.failures(run))

    def is_among(self, run: Observation, names: Sequence[str]) -> bool:
        return bool(names) and run.failed and all(_is_named(one, names) for one in self.failures(run))

    def _tests(self, run: Observation) -> frozenset[tuple[str, str, str]]:
        return frozenset(one.identity for one in self.failures(run))

    def _is_the_same(self, failure: Failure) -> bool:
        root = self.root
        if root is None or failure.test != root.test:
            return False
        if self.stem is not None and failure.cause.kind == root.cause.kind:
            return failure.cause.text.startswith(self.stem)
        if key_of(failure.cause) == key_of(root.cause):
            if raised_apart(failure.cause, root.cause):
                return False
        elif is_reworded(failure.cause, root.cause):
            keys = failure.keys - {key_of(failure.cause)} | {key_of(root.cause)}
            failure = replace(failure, cause=root.cause, keys=keys)
        if not (root.underlying <= failure.keys and failure.underlying <= self.sometimes):
            return False
        # Workers race to print, so the root needn't be the one that ended this run. But it must be there.
        if key_of(failure.cause) not in root.keys or key_of(root.cause) not in failure.keys:
            return False
        if failure.keys <= self.sometimes:
            return True
        # A harmless traceback or a wrapper may come or go. But if each run has an error that the other lacks, those
        # may be the real causes. So may any error before a hang: a worker died of it, and the rest waited.
        return root.keys <= failure.keys and failure.cause.kind != TIMEOUT


def _is_named(failure: Failure, names: Sequence[str]) -> bool:
    """Whether one of the names is its test, or its cause's class, line or masked line."""
    cause = failure.cause
    own = {failure.test or cause.kind, failure.line, cause.line}
    keys = {(cause.kind,), (cause.kind, cause.text), key_of(cause)}
    return not own.union(_name(test, *key) for test in ("", failure.test) for key in keys).isdisjoint(names)


def _name(test: str, *key: str) -> str:
    return ": ".join((test, *key) if test else key)
