"""The errors in what a probe printed."""

from collections.abc import Iterator, Sequence

from ..model.failures import Error, Rank
from ..text import shorten, without_colours
from .error_lines import ErrorLine
from .failed_tests import MOST_TESTS, FailedTest, split_by_test
from .junit import Case
from .log_lines import masked
from .tracebacks import read_errors

_MOST_ERRORS = 8  # of each rank, from each end of the output


def errors_in(output: str, recorded: Sequence[Case] = ()) -> tuple[Error, ...]:
    """In the order printed, each once. Each failed test's come last, and end with one whose kind is the test's name.

    What pytest has `recorded` of its tests replaces what it printed about them.
    """
    rest, tests = split_by_test(without_colours(output))
    failed = {case.test: case for case in recorded if case.outcome == "failed" and case.finished}
    if failed:
        tests = [test for test in tests if not test.by_pytest]
        tests += map(_as_printed, list(failed.values())[:MOST_TESTS])
    errors = list(_stored(read_errors(rest)))
    for test in tests:
        found = read_errors("\n".join([*test.output, test.how]))
        errors += _stored([*found, ErrorLine(Rank.AFTERMATH, test.name, test.how, test.line)], test.name)
    return tuple(errors)


def _as_printed(case: Case) -> FailedTest:
    output = without_colours(case.output)
    # With --tb=line or --tb=no, only the message may say what was raised.
    says_why = any(not error.caught for error in read_errors(output))
    message = [] if says_why else ["E   " + case.message.partition("\n")[0], ""]
    return FailedTest(case.test, f"FAILED {case.test}", output=[*message, *output.splitlines()])


def _stored(errors: list[ErrorLine], test: str = "") -> Iterator[Error]:
    texts = {message: masked(message) for message in {error.message for error in errors}}
    first: dict[tuple[str, str], ErrorLine] = {}
    for error in errors:
        same = first.setdefault((error.kind, texts[error.message]), error)
        same.caught, same.chained = same.caught and error.caught, same.chained and error.chained
    kept: set[tuple[str, str]] = set()
    for rank in Rank:
        keys = [key for key, error in first.items() if error.rank is rank]
        kept.update(keys[:_MOST_ERRORS], keys[-_MOST_ERRORS:])
    for (kind, text), error in first.items():
        if (kind, text) in kept:
            line = shorten(error.line, 300)
            facts = {name: getattr(error, name) for name in ("rank", "caught", "chained", "logged", "place")}
            yield Error(kind=kind, text=text, line=line, test=test, **facts)
