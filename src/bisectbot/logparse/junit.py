"""Each test's outcome, from JUnit XML."""

from collections.abc import Iterable
from dataclasses import dataclass

import junitparser

from ..model.outcomes import Outcome, Outcomes

_WEIGHT = {"skipped": 0, "passed": 1, "failed": 2}


@dataclass(frozen=True)
class Case:
    test: str  # pytest's id
    outcome: Outcome
    message: str = ""  # of a failed test
    output: str = ""  # its traceback, and what it printed
    finished: bool = True  # or else the runner died or hung in it


def read_junit(xml: bytes) -> list[Case]:
    """Raises ValueError if it is no JUnit XML."""
    try:
        suites = junitparser.JUnitXml.fromstring(xml)
    except (SyntaxError, junitparser.JUnitXmlError) as error:
        raise ValueError(f"not JUnit XML: {error}") from error
    return [_case(case) for suite in suites for case in suite]


def outcomes_of(cases: Iterable[Case]) -> Outcomes:
    """A script may run a test twice, with other settings. It has failed if it failed once."""
    in_order = sorted(cases, key=lambda case: _WEIGHT[case.outcome])
    return Outcomes.of({case.test: case.outcome for case in in_order})


def _case(case: junitparser.TestCase) -> Case:
    results, test = case.result, _id(case)
    failures = [one for one in results if not isinstance(one, junitparser.Skipped)]
    if not failures:
        return Case(test, "skipped" if results else "passed")
    first = failures[0]
    output = first.text or ""
    for printed in filter(None, (case.system_out, case.system_err)):
        output += f"\n--- Captured output ---\n{printed}"
    return Case(test, "failed", first.message or "", output, finished=first.type != "unfinished")


def _id(case: junitparser.TestCase) -> str:
    """pytest's own files have `tests.a.TestB` and `test_c` for `tests/a.py::TestB::test_c`."""
    name = case.name or ""
    if not case.classname:
        about_a_file = any((one.message or "").startswith("collection ") for one in case.result)
        return name.replace(".", "/") + ".py" if about_a_file else name
    parts = case.classname.split(".")
    classes: list[str] = []
    while len(parts) > 1 and parts[-1][:1].isupper():
        classes.insert(0, parts.pop())
    return "::".join(["/".join(parts) + ".py", *classes, name])
