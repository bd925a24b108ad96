"""What a person's report of a red CI run says: which tests, which builds, and which commits."""

import re
from dataclasses import dataclass

from ..system.shell import every_command
from .ids import holds, id_at
from .logs import plain_text, read_log
from .steps import pytest_arguments

_LINK = re.compile(r"https?://[\w.:-]+/[\w.-]+/[\w.-]+/(?:builds|actions/runs)/\d+[\w/?#&=%.-]*(?<![.?])")
_HASH = re.compile(r"(?<![\w#=-])(?=[a-f]{0,39}\d)(?=\d{0,39}[a-f])[0-9a-f]{7,40}(?![\w-])")
_DATE = re.compile(r"(?<![\w:/\[-])20\d\d-\d\d-\d\d(?![\w:/-])")
_BARE_NAME = re.compile(r"(?<![\w/])test_\w+(?:\[[^\]]{1,200}\])?")
_GREEN = re.compile(r"\b(?:green|good|success\w*|pass(?:ed|es|ing)?|work(?:ed|s|ing))\b", re.I)
_RED = re.compile(r"\b(?:red|bad|fail(?:ed|s|ing|ure)?|broken|broke)\b", re.I)
_A_GUESS = re.compile(r"\b(?:caused|introduced|suspect\w*|culprit|fix\w*|revert\w*|related)\b", re.I)
_NAME_FIELD = re.compile(
    r"^\W{0,6}Name of failing test\W{0,3}$(.{0,20000}?)(?=^#|^\W{0,6}Basic information|\Z)", re.M | re.S
)
_TAKE_A_VALUE = ("-m", "-k", "-n", "-p", "--ignore", "--deselect")
# Its links, hashes and dates are nobody's statement.
_PYTESTS_OWN = re.compile(
    r"^=+ (?:test session starts|FAILURES|ERRORS) =.*?(?=^```|^=* ?\d+ \w+[\w, ]* in [\d.]+ ?s|\Z)", re.M | re.S
)
_TITLE = re.compile(r"\[CI Failure\]", re.I)
_LONGEST = 200_000  # characters of prose; a pasted log may be longer


@dataclass(frozen=True)
class CiReport:
    tests: tuple[str, ...] = ()  # ids, or whole files and folders
    links: tuple[str, ...] = ()  # to red builds and jobs
    good: str | None = None
    bad: str | None = None
    good_link: str | None = None  # to the last green build
    is_about_ci: bool = False


def read_report(text: str) -> CiReport:
    text = plain_text(text.encode(errors="replace"))
    failed = [test.id for test in read_log(text).failed]
    text = _PYTESTS_OWN.sub("", text[:_LONGEST])
    field = _NAME_FIELD.search(text)
    named = _tests_in(field[1], with_files=True) if field else []
    if not (failed or named):
        title = text.partition("\n")[0]
        in_title = [one for one in _tests_in(title, with_files=True) if "test" in one or _TITLE.search(title)]
        named = _tests_in(text, with_files=False) or in_title
    tests = [*failed, *(one for one in named if not any(is_named_by(test, one) for test in failed))]
    found: dict[tuple[bool, bool], list[str]] = {}  # by whether it is green, and whether it is a link
    for green, is_link, value in _mentions(text):
        found.setdefault((green, is_link), []).append(value)
    # A date gives way to a hash. The whole day counts as in doubt.
    good_dates = [f"{date}T00:00:00Z" for date in _dates(text, green=True)]
    bad_dates = [f"{date}T23:59:59Z" for date in _dates(text, green=False)]
    links = tuple(dict.fromkeys(found.get((False, True), ())))
    return CiReport(
        tests=tuple(dict.fromkeys(tests)),
        links=links,
        good=next(iter(found.get((True, False), good_dates)), None),
        bad=next(iter(found.get((False, False), bad_dates)), None),
        good_link=next(iter(found.get((True, True), ())), None),
        is_about_ci=bool(field or _TITLE.search(text[:300]) or links or len(failed) > 1),
    )


def is_a_report(text: str) -> bool:
    """As opposed to a CI job's whole log, whose links and hashes mean nothing."""
    start = text[:_LONGEST]
    is_a_log = len(text) > _LONGEST or re.search(r"^(~~~ \w|\^\^\^ \+\+\+|##\[group\])", start, re.M)
    return bool(_NAME_FIELD.search(start) or _TITLE.search(start[:300]) or "```" in start[:3000] or not is_a_log)


def is_named_by(failed: str, named: str) -> bool:
    by_function = holds(named, failed.partition("[")[0].rpartition("::")[2]) or failed.endswith(f"::{named}")
    return by_function or holds(named.removeprefix("tests/"), failed.removeprefix("tests/"))


def _tests_in(text: str, with_files: bool) -> list[str]:
    """The field holds an id, a function, a file, a pytest command, or a whole chain of commands."""
    found: list[str] = []
    for line in text.replace("`", " ").splitlines():
        calls = [words for command in every_command(line[:4000]) if (words := pytest_arguments(command))]
        for words in calls:
            pairs = zip(["", *words], words, strict=False)
            targets = [word for before, word in pairs if before not in _TAKE_A_VALUE]
            found += [word.rstrip("/") for word in targets if re.fullmatch(r"\w[\w./-]*(::.+)?", word)]
        if calls:
            continue
        starts = re.finditer(r"(?<![\w./+-])[\w./+-]{1,300}\.py", line[:4000])
        ids = (id_at(line, start.start(), r"[\s,;:.)*\"']|$") for start in starts)
        found += [test for test in ids if test and (with_files or "::" in test)]
        if with_files and ".py" not in line:
            found += _BARE_NAME.findall(line[:4000])
    return found


def _mentions(text: str) -> list[tuple[bool, bool, str]]:
    """Each link and hash. The nearest word before it on its line, or else after it, says whether it is green."""
    found = []
    heading = ""
    for whole in text.splitlines():
        line = whole[:2000]
        links = list(_LINK.finditer(line))
        hashes = [one for one in _HASH.finditer(line) if not any(one.start() in range(*link.span()) for link in links)]
        for one in (*links, *hashes):
            before, after = line[: one.start()], line[one.end() :]
            green = _is_green(before, last=True)
            for other in (after, heading):
                green = _is_green(other, last=False) if green is None else green
            if one in links:
                found.append((bool(green), True, one[0]))
            elif green is not None and not _A_GUESS.search(before) and not re.match(r"\W*(FAILED|ERROR|E )", line):
                found.append((green, False, one[0]))
        if line.strip():
            heading = line if line.rstrip(" *").endswith(":") else ""
    return found


def _dates(text: str, green: bool) -> list[str]:
    """The latest first. Only those that follow a word such as "successful" or "failure" on their line."""
    found = []
    for line in text.splitlines():
        found += [one[0] for one in _DATE.finditer(line[:300]) if _is_green(line[: one.start()], last=True) is green]
    return sorted(found, reverse=True)


def _is_green(words: str, last: bool) -> bool | None:
    marks = sorted((one.start(), pattern is _GREEN) for pattern in (_GREEN, _RED) for one in pattern.finditer(words))
    return marks[-1 if last else 0][1] if marks else None
