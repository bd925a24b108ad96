"""Which tests failed, by what the common test runners print, and which output belongs to each.

A pytest that we start records its tests instead. Its patterns here are for pasted and stored logs,
and to set its report apart from the rest of the output.
"""

import re
from dataclasses import dataclass, field

MOST_TESTS = 200  # whose errors are kept


@dataclass(frozen=True)
class _Heading:
    """A line that names a test: the pattern's first group. The second, if there is one, says how it failed."""

    pattern: str
    fails: bool = True
    opens: bool = True  # the test's output follows
    outer: bool = False  # the test may be a whole program, which reports tests of its own


_PYTEST_SECTION = _Heading(r"_+ (?:ERROR (?:at \w+ of|collecting) )?(?=\S*[Tt]est)(.+) _+$")
_PYTEST_SUMMARY = _Heading(r"(?:FAILED|ERROR) (\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - (.*))?$", opens=False)
_HEADINGS = (
    _PYTEST_SECTION,
    _PYTEST_SUMMARY,
    _Heading(r"(?:FAIL|ERROR): (\w+ \([\w.]+\).*)"),  # unittest
    _Heading(r"---- (\S+(?: - \S+)?).* stdout ----$"),  # cargo
    _Heading(r"test (\S+(?: - \S+)?).* \.\.\. FAILED$", opens=False),
    _Heading(r" +FAIL \[ *[\d.]+s\] (?:\S+ )*(\S+)$", opens=False),  # nextest
    _Heading(r"rspec \S+ # (.+)", opens=False),
    _Heading(r" *--- FAIL: (\S+)"),  # go
    _Heading(r"=== (?:RUN|CONT|NAME) +(\S+)", fails=False),
    _Heading(r"\[ RUN +\] (\S+)", fails=False),  # GoogleTest
    _Heading(r"\[  FAILED  \] ([^\s,]+\.[^\s,]+)", opens=False),
    _Heading(r" *not ok \d+(?: -)? ([^#\n]*[^#\s])(?: # time.*)?$"),  # TAP
    _Heading(r" *[●✖] (?!Console$|failing tests:)(.+?)(?: \([\d.]+ ?ms\))?$"),  # Jest and Node
    _Heading(r"\[ERROR\] +(\S+)(?: --)? +Time elapsed.*<<< \w+!$"),  # Maven
    _Heading(
        r" *\d+/\d+ Test +#\d+: (\S+) \.* *(?:\*\*\*)?(?!Passed|Skipped|Not Run \(D)([A-Z].*?) +[\d.]+ sec", outer=True
    ),
    _Heading(r"\s+\d+ - (\S+) \((?!Skipped|Disabled)[\w ]+\)", opens=False, outer=True),  # ctest's summary
    _Heading(
        r" *(?:\d+/\d+ )?([A-Za-z][\w./:\[\]-]*)(?: \.{3,} ?| +)FAIL(?:ED)?(?: +[\[\d].*)?$", opens=False, outer=True
    ),
    _Heading(
        r"FAIL(?:ED)?:? +((?:[Tt]est|[Cc]ase|[Cc]heck) #?\d+\b|[A-Za-z][\w./-]*(?=: ))(.*)", opens=False, outer=True
    ),
    # Automake, and many a script. Other words after FAIL are a message, and no name.
    _Heading(
        r"FAIL(?:ED)?:? +([A-Za-z][\w./:-]*\w(?= *$)|[\w./:-]*(?:test_|_test|\.test|::)[\w./:-]*\w)(.*)",
        opens=False,
        outer=True,
    ),
)
_COMPILED = [(heading, re.compile(heading.pattern)) for heading in _HEADINGS]
_CLOSES = re.compile(
    r"=+( .* =+)?$|Ran \d+ tests? in |failures:$|(ok|FAIL|PASS)\b|\[ +OK +\]| *--- (PASS|SKIP)| *ok \d| +Start +\d+: |"
    r"\d+% tests passed|\d+ failed\b|Tests?( Suites)?: "
)
_ANY = re.compile("|".join([*(heading.pattern for heading in _HEADINGS), _CLOSES.pattern]))


@dataclass
class FailedTest:
    name: str
    line: str = ""  # the one that says that it failed
    how: str = ""
    output: list[str] = field(default_factory=list)
    outer: bool = False
    by_pytest: bool = False


def split_by_test(output: str) -> tuple[str, list[FailedTest]]:
    """The output that belongs to no failed test, and those tests."""
    lines: list[tuple[FailedTest | None, str]] = []
    tests: dict[str, FailedTest] = {}
    sections: dict[str, list[FailedTest]] = {}  # pytest's, whose headings don't name the file
    current = None
    for line in output.splitlines():
        if len(line) < 1000 and _ANY.match(line):
            heading, match = next(((one, found) for one, own in _COMPILED if (found := own.match(line))), (None, None))
            if heading and match:
                test = _named(heading, match, tests, sections)
                current = test if heading.opens else None
                continue
            current = None
        lines.append((current, line))
    failed = _innermost([test for test in tests.values() if test.line])[:MOST_TESTS]
    kept, rest = set(map(id, failed)), list[str]()
    for owner, line in lines:
        (owner.output if owner and id(owner) in kept else rest).append(line)
    return "\n".join(rest), failed


def _named(
    heading: _Heading, match: re.Match[str], tests: dict[str, FailedTest], sections: dict[str, list[FailedTest]]
) -> FailedTest:
    name, how = match[1], (match[2] or "") if match.re.groups > 1 else ""
    waiting = sections.get(name.partition("::")[2].replace("::", ".") or name)
    if heading is _PYTEST_SECTION:
        test = tests[f"section {match.string} {len(tests)}"] = FailedTest(name)
        sections.setdefault(name, []).append(test)
    elif heading is _PYTEST_SUMMARY and waiting:
        test, how = waiting.pop(0), ""
        test.name = name
    else:
        test = tests.setdefault(name, FailedTest(name, outer=heading.outer))
    test.by_pytest = heading in (_PYTEST_SECTION, _PYTEST_SUMMARY)
    if heading.fails:
        test.line, test.how = test.line or match.string.strip(), test.how or how.strip(" :-")
    return test


def _innermost(tests: list[FailedTest]) -> list[FailedTest]:
    """A test that holds others fails whichever of them does, so it says nothing."""
    inner = [test for test in tests if not test.outer] or tests
    parents = {test.name.rpartition("/")[0] for test in inner}
    return [test for test in inner if test.name not in parents]
