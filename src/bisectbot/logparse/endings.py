"""Signs that a probe which exited with 0 didn't get through its work."""

import re

from ..text import digest, shorten, without_colours
from .error_lines import ERROR_LEVEL
from .log_lines import masked

_LAST = 20_000  # characters
_TRACEBACK = "Traceback (most recent call last):"
_SURVIVED = ("Exception ignored", "Exception in thread")
_IN_A_TRACEBACK = re.compile(r"\s|$")
# What a shell says of a command in a pipe, or of one whose status nobody reads.
_DIED = re.compile(
    r"(.*: line \d+: +\d+ )?"
    r"(Segmentation fault|Killed|Aborted|Bus error|Illegal instruction)( .*)?|"
    r"\S+: (line )?\d+: \S+: (command )?not found|curl: \(\d+\) .*|\S+: can't open file .*|"
    # What a script prints when it catches everything, and what a server sends.
    r"(\w*(Error|Exception)|ERROR|error|An error occurred|Request failed)(: | code| \d).*|"
    r"(data: )?\{\"(error\": ?[{\"]|object\": ?\"error).*|Internal Server Error"
)
# The summaries of pytest, unittest, Go, cargo, CTest, Jest and GoogleTest.
_NO_TESTS = re.compile(
    r"^Ran 0 tests in .*|^testing: warning: no tests to run|^No tests were found!!!|"
    r"^No tests found, exiting.*|^\[=+\] 0 tests from 0 test \w+ ran|^test result: ok\. 0 passed.*|"
    r"^[= ]*(\d+ (skipped|deselected|xfailed),? )+(\d+ warnings? )?in \d[\d.]*s",
    re.M,
)
_SOME_TESTS = re.compile(
    r"^Ran [1-9]\d* tests? in |^ok .*\ds$|tests passed, |--- PASS|\b[1-9]\d{0,8} passed",
    re.M,
)
_SKIP_COUNT = re.compile(
    r"^(?:OK|FAILED) \(.*skipped=(\d+)|^(?:test result|Tests): .*?\b(\d+) (?:ignored|skipped)|"
    r"^\[  SKIPPED \] (\d+) test|^# (?:SKIP: +|skipped )(\d+)|"
    r"^[= ]*(?:\d+ \w+, )*(\d+) skipped\b.* in \d",
    re.M,
)
_ONE_SKIP = re.compile(
    r"^ *--- SKIP: |^[ \t]+\d+ - \S+ \((?:Skipped|Disabled)\)|^ *ok \d+ .*# (?i:skip)",
    re.M,
)


def last_words(output: str) -> tuple[str, str]:
    """A digest of the last ordinary line, and the crash after it. Each is "" if there is none."""
    lines = without_colours(output[-_LAST:]).rstrip().splitlines()
    crash = ""
    start = _start_of_last_traceback(lines)
    if start is not None:
        survived = start and lines[start - 1].startswith(_SURVIVED)
        crash, lines = ("", lines[: start - 1]) if survived else (lines[-1], lines[:start])
        if crash and lines and ERROR_LEVEL.search(lines[-1]):
            lines.pop()  # a logger's heading for the traceback
    elif lines and _DIED.fullmatch(lines[-1]):
        crash = lines.pop()
    last = next((line for line in reversed(lines) if line.strip()), None)
    return "" if last is None else digest(masked(last[-1000:])), shorten(crash, 200)


def _start_of_last_traceback(lines: list[str]) -> int | None:
    """If the lines end with a traceback."""
    for index in reversed(range(len(lines) - 1)):
        if lines[index].endswith(_TRACEBACK):
            return index
        if not _IN_A_TRACEBACK.match(lines[index]):
            break
    return None


def no_test_ran(output: str) -> str | None:
    """The line in which a test runner says so."""
    nothing = _NO_TESTS.search(output)
    return nothing[0] if nothing and not _SOME_TESTS.search(output) else None


def skipped_tests(output: str) -> int:
    """How many tests the runners in this output say that they skipped."""
    counted = sum(int("".join(groups)[:9]) for groups in _SKIP_COUNT.findall(output))
    return counted + len(_ONE_SKIP.findall(output))
