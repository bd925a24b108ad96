"""What a CI job's log, or its JUnit XML, says about its tests. It is a stranger's text, and is only read."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ..errors import Mistake
from ..images.templates import template_in
from ..logparse.causes import failures_of
from ..logparse.junit import read_junit
from ..logparse.output import errors_in
from ..model.failures import Error, Rank
from ..model.observations import Observation
from ..text import decode, shorten, without_colours
from .ids import id_at
from .machine_faults import fault_of_a_job, fault_of_a_test

MAX_BYTES = 64_000_000
_READ_FOR_ERRORS = 4_000_000  # characters at the end of a session, where pytest reports its failures

# A paste may have lost the control characters.
_BUILDKITE_TIME = re.compile(r"\x1b?_bk;t=\d{1,13}\x07?")
_LOST_COLOUR = re.compile(r"(?:␛|\ufffd|\^\[)?\[\d{1,2}(?:;\d{1,3}){0,4}m")
# The first part is what `gh run view --log` adds: the job and the step.
_LINE_TIME = re.compile(
    r"^(?:[^\t\n]{1,200}\t[^\t\n]{1,200}\t)?\ufeff?\[?\d{4}-\d\d-\d\dT[\d:.]{8,20}Z\]? ?(?:##\[error\])?", re.M
)
_COMMIT = re.compile(
    r"^\$ git checkout (?:-f|--force) ([0-9a-f]{40})$|git log -1 --format='?%H'?\n'?([0-9a-f]{40})\b|"
    r"\bBUILDKITE_COMMIT'?[=:] ?['\"]?([0-9a-f]{40})\b",
    re.M,
)
_STEP_KEY = re.compile(r"\bBUILDKITE_STEP_KEY'?[=:] ?['\"]?([\w:-]{1,100})")
_COMMAND = re.compile(r"(?:\+\+\+ .{0,30}Command \(\d+/\d+\): |##\[group\]Run |\++ |\$ )(.*pytest .*)")
_SESSION_START = re.compile(r"=+ test session starts =+")
_SESSION_END = re.compile(r"(?:=+ )?(?:\d+ \w+(?:, \d+ \w+)*|no tests ran) in [\d.]+ ?s")
_WORDS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
_STATUS = re.compile(rf"(?:<- \S+ )?({_WORDS})(?: \(.*\))?(?: +\[ *\d+(?:%|/\d+)\])?$")
_STATUS_FIRST = re.compile(rf"(?:\[gw\d+\] (?:\[ *\d+%\] )?)?({_WORDS}) +")
_CONFTEST = re.compile(r"ImportError while loading conftest '")


@dataclass(frozen=True)
class RedTest:
    id: str  # as printed; from a person's report, it may be a whole file or folder
    errors: tuple[Error, ...] = ()
    machine_fault: str | None = None
    command: str = ""  # the log's words for the pytest that ran it; they only help to find the step
    session: tuple[str, ...] = ()  # the tests of that pytest in their order, if it printed them

    @property
    def is_exact(self) -> bool:
        """Whether pytest printed the id. A person's may stand for many tests."""
        return bool(self.session)


@dataclass(frozen=True)
class JobLog:
    failed: tuple[RedTest, ...] = ()
    passed: frozenset[str] = frozenset()  # empty unless it lists each test
    ran_tests: bool = False
    commit: str | None = None
    step_key: str | None = None
    machine_fault: str | None = None  # if no test failed
    errors: tuple[Error, ...] = ()  # at its end, if no test failed
    stopped_at: str | None = None  # the command of a pytest that couldn't load a conftest.py
    image: str | None = None  # the template of the one that it ran in
    is_vllms: bool = False


@dataclass
class _Session:
    """One start of pytest."""

    command: str = ""
    has_start: bool = False
    has_end: bool = False
    lines: list[str] = field(default_factory=list)
    outcomes: dict[str, str | None] = field(default_factory=dict)  # None for a test that only began
    messages: dict[str, str] = field(default_factory=dict)


def plain_text(data: bytes) -> str:
    """Without colours and times."""
    text = _BUILDKITE_TIME.sub("", decode(re.sub(rb"(?<!\r)\r++\n", b"\n", data)))
    if "\x1b" not in text and "[0m" in text:
        text = _LOST_COLOUR.sub("", text)
    return _LINE_TIME.sub("", without_colours(text))


def is_junit(data: bytes) -> bool:
    return decode(data[:400]).lstrip().startswith(("<?xml", "<testsuite"))


def read_junit_log(data: bytes, name: str) -> JobLog:
    try:
        cases = read_junit(data)
    except ValueError as error:
        raise Mistake(f"{name} is {error}.") from error
    order = tuple(dict.fromkeys(case.test for case in cases))
    errors = _by_test(errors_in("", cases))
    failed = {
        case.test: RedTest(case.test, errors[case.test], fault_of_a_test(case.message), session=order)
        for case in cases
        if case.outcome == "failed"
    }
    passed = frozenset(case.test for case in cases if case.outcome == "passed")
    return JobLog(tuple(failed.values()), passed - failed.keys(), ran_tests=bool(cases))


def read_log(text: str) -> JobLog:
    """`text` has been through `plain_text`."""
    sessions = _sessions(text)
    failed = {test.id: test for session in sessions for test in _red_tests(session)}
    passed = {test for session in sessions for test, word in session.outcomes.items() if word == "PASSED"}
    checked_out, step_key = _COMMIT.search(text), _STEP_KEY.search(text)
    commit = next(filter(None, checked_out.groups())) if checked_out else None
    ending = "" if failed else text[-200_000:]
    unloaded = (one.command for one in sessions if any(map(_CONFTEST.match, one.lines)))
    return JobLog(
        failed=tuple(failed.values()),
        passed=frozenset(passed - failed.keys()),
        ran_tests=any(session.has_end or session.outcomes for session in sessions),
        commit=commit,
        image=template_in(text[:500_000], commit) if commit else None,
        step_key=step_key[1] if step_key else None,
        machine_fault=fault_of_a_job(ending),
        errors=errors_in(ending),
        stopped_at=next(unloaded, None),
        is_vllms="/vllm-workspace" in text,
    )


def _sessions(text: str) -> list[_Session]:
    sessions = [_Session()]
    running: str | None = None  # with `-s`, a test's output stands between its id and its outcome
    is_reporting = False  # the failures and warnings, which repeat ids
    for whole_line in text.split("\n"):
        session, line = sessions[-1], whole_line[:4000].strip()
        starts = _SESSION_START.match(line)
        command = _COMMAND.match(line)
        if starts or command:
            if session.has_start or session.has_end or session.outcomes:
                sessions.append(session := _Session(command="" if session.has_start else session.command))
            session.command = command[1] if command else session.command
            session.has_start = bool(starts)
            running, is_reporting = None, False
            continue
        session.lines.append(whole_line)
        if _SESSION_END.match(line):
            session.has_end = True
        elif re.match(r"=+ (FAILURES|ERRORS|PASSES|warnings summary|short test summary info) =", line):
            running, is_reporting = None, True
        elif (word := _STATUS_FIRST.match(line)) and (test := id_at(line, word.end(), r" +- |$")):
            _note(session, test, word[1])
            session.messages[test] = line[word.end() + len(test) :].strip(" -")
        elif not is_reporting and (test := id_at(line)) and "::" in test:
            status = _STATUS.match(line[len(test) :].strip())
            _note(session, test, status[1] if status else None)
            running = None if status else test
        elif running and (status := _STATUS.match(line)):
            _note(session, running, status[1])
    return sessions


def _note(session: _Session, test: str, word: str | None) -> None:
    if session.outcomes.get(test) not in ("FAILED", "ERROR"):
        session.outcomes[test] = word or session.outcomes.get(test)


def _red_tests(session: _Session) -> list[RedTest]:
    order = tuple(session.outcomes)
    red = [test for test, word in session.outcomes.items() if word in ("FAILED", "ERROR")]
    died_in = order[-1] if order and session.has_start and not session.has_end else None
    if died_in and session.outcomes[died_in] is None:
        red.append(died_in)
    if not red:
        return []
    text = "\n".join(session.lines)[-_READ_FOR_ERRORS:]
    everywhere = errors_in(text)
    errors = _by_test(everywhere)
    fault_nearby = fault_of_a_test("\n".join(error.line for error in everywhere if error.rank <= Rank.EXCEPTION))
    found = []
    for test in red:
        message = session.messages.get(test, "")
        own = errors[test] or _by_test(errors_in(f"FAILED x.py - {message}"))["x.py"]
        fault = fault_of_a_test("\n".join([message, *(error.line for error in own)]))
        if all(error.rank is Rank.AFTERMATH for error in own):  # such as "See root cause above"
            fault = fault or fault_nearby
        found.append(RedTest(test, own, fault, session.command, order))
    return found


def _by_test(errors: tuple[Error, ...]) -> defaultdict[str, tuple[Error, ...]]:
    found: defaultdict[str, tuple[Error, ...]] = defaultdict(tuple)
    for error in errors:
        if error.test and error.kind != error.test:
            found[error.test] += (error,)
    return found


def cause_among(errors: tuple[Error, ...]) -> str:
    run = Observation(commit="", status=1, errors=errors)
    return shorten(failures_of(run)[0].line, 200) if errors else ""
