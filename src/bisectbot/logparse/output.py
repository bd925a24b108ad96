"""The errors in what a probe printed."""

from collections.abc import Iterator

from ..model.failures import Error, Rank
from ..text import shorten, without_colours
from .error_lines import ErrorLine
from .failed_tests import split_by_test
from .log_lines import masked
from .tracebacks import read_errors

_MOST_ERRORS = 8  # of each rank, from each end of the output


def errors_in(output: str) -> tuple[Error, ...]:
    """In the order printed, each once. Each failed test's come last, and end with one whose kind is the test's name."""
    rest, tests = split_by_test(without_colours(output))
    errors = list(_stored(read_errors(rest)))
    for test in tests:
        found = read_errors("\n".join([*test.output, test.how]))
        errors += _stored([*found, ErrorLine(Rank.AFTERMATH, test.name, test.how, test.line)], test.name)
    return tuple(errors)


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
            yield Error(
                rank=error.rank, kind=kind, text=text, line=line, test=test, caught=error.caught, chained=error.chained
            )
