"""Why a run failed: of all the errors that it printed, the one that ended it."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..model.failures import Error, Rank
from ..model.observations import Observation
from ..text import duration
from .error_lines import DEATH, SEGFAULT
from .replies import errors_among

Key = tuple[str, str]
TIMEOUT = "(timeout)"
# A shell or a sandbox reports a child's signal as 128 plus its number.
_FATAL = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL, signal.SIGSEGV)
# A program that gives up after an error may end itself with one of these.
_SELF_INFLICTED = ("SIGABRT", "SIGKILL", "SIGTERM", "SIGINT")


@dataclass(frozen=True)
class Failure:
    """Of a whole run, or of one test in it."""

    cause: Error
    # The cause, its chain, and the other exceptions. Any of them may be what tells two failures apart.
    keys: frozenset[Key]
    test: str = ""
    # Where the cause is only a check that noticed something, what the server or the engine said had gone wrong.
    underlying: frozenset[Key] = frozenset()

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.test, *key_of(self.cause)

    @property
    def line(self) -> str:
        return self.cause.line if self.test in self.cause.line else f"{self.test}: {self.cause.line}"


def key_of(error: Error) -> Key:
    return SEGFAULT if (error.kind, error.text) == ("(signal)", "SIGSEGV") else (error.kind, error.text)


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


def failures_of(run: Observation, harmless: frozenset[Key] = frozenset()) -> list[Failure]:
    """One for each failed test, or else one for the run. `harmless` errors are those that passing runs print too."""
    errors, end = [error for error in run.errors if key_of(error) not in harmless], how_it_ended(run)
    tests: dict[str, list[Error]] = {error.test: [] for error in errors if error.kind == error.test}
    if not tests or any(error.rank is Rank.VERDICT for error in errors):
        return [_with_underlying(_failure(errors, end), errors, run)]
    for error in errors:
        tests.get(error.test, []).append(error)
    # The loose messages around a runner's report are its summaries.
    outside = [error for error in errors if not error.test and error.rank < Rank.MESSAGE]
    failures = [_with_underlying(_failure_of_test(own, outside), own, run) for own in tests.values()]
    return failures if end.kind == "(exit)" else [_failure(outside, end), *failures]


def _with_underlying(failure: Failure, errors: Sequence[Error], run: Observation) -> Failure:
    """A client's assertion fails alike whatever broke the engine, and so does any client that got an error reply."""
    cause = failure.cause
    is_a_symptom = cause.kind == "AssertionError" or errors_among(run.replies or {})
    if cause.logged or not is_a_symptom:
        return failure
    logged = {key_of(error) for error in errors if error.logged}
    return replace(failure, underlying=failure.keys & logged)


def _failure_of_test(own: Sequence[Error], outside: Sequence[Error]) -> Failure:
    """What was printed outside its report is the cause only if that is a GPU fault, or the test saw only aftermath."""
    failure = _failure(own, None, own[0].test)
    saw_aftermath = failure.cause.rank is Rank.AFTERMATH and failure.cause.kind != failure.test
    with_outside = _failure([*outside, *own], None, failure.test)
    if saw_aftermath or with_outside.cause.rank is Rank.GPU_FAULT:
        return with_outside
    return replace(failure, keys=failure.keys | with_outside.keys)


def _failure(errors: Sequence[Error], end: Error | None, test: str = "") -> Failure:
    best = min(errors, key=lambda error: error.rank, default=None)  # the first of its rank
    if best and best.rank <= Rank.GPU_FAULT:
        return Failure(best, frozenset([key_of(best)]), test)
    exceptions = [error for error in errors if error.rank is Rank.EXCEPTION]
    if end and (best is None or end.kind == TIMEOUT or (end.kind == "(signal)" and not exceptions)):
        cause, last_words = end, None
    elif exceptions:
        cause, last_words = _ending(errors, end)
    else:
        assert best
        cause, last_words = best, None  # of loose messages, the later ones are summaries that any failure prints
    return Failure(cause, frozenset(map(key_of, filter(None, (cause, last_words, *exceptions)))), test)


def _ending(errors: Sequence[Error], end: Error | None) -> tuple[Error, Error | None]:
    """The error that ended it, and any later sign that something else did."""
    exceptions = [error for error in errors if error.rank is Rank.EXCEPTION]
    exceptions = [error for error in exceptions if not error.chained] or exceptions
    deaths = [index for index, error in enumerate(errors) if _reports_a_death(error)]
    before_a_death = [error for error in errors[: max(deaths, default=0)] if error in exceptions]
    if before_a_death and before_a_death[-1].caught:
        return before_a_death[-1], None
    cause = next((error for error in exceptions if not error.caught), exceptions[-1])
    later = [error for error in errors[errors.index(cause) :] if error.rank is Rank.MESSAGE and not error.caught]
    crashed = end and end.kind == "(signal)" and end.text not in _SELF_INFLICTED
    last_words = end if crashed else next(iter(later), None)
    return (last_words, None) if last_words and cause.caught and not deaths else (cause, last_words)


def _reports_a_death(error: Error) -> bool:
    # A logged line such as "EngineCore failed to start" comes before the traceback, and marks no end.
    return error.kind != "error" and bool(DEATH.match(f"{error.kind}: {error.text}"))
