"""A report's failing test, and its Python script."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from ..text import printable
from .findings import quote
from .posts import Post
from .shell import TypedCommand, failing_first

_PATH = r"(?:[\w-]+/){0,12}"
_TEST_FILE = rf"{_PATH}test_[\w-]+\.py(?:::\w+)*"
_TEST = re.compile(
    rf"(?:\./|/[\w/.-]*/(?=tests/))?({_TEST_FILE}(?:\[.{{1,300}}\])?|(?=tests/|\S+/$){_PATH}[\w-]*)", re.A
)
_TEST_ID = re.compile(rf"(?<![\w/.-])({_PATH}test_[\w-]+\.py(?:::\w+)+(?:\[[^\s`]{{1,300}}\])?)", re.A)
_SELECTION = re.compile(r"[\w\s().:\[\]-]{1,200}", re.A)
_IMPORT = re.compile(r"^(?:import \w|from [\w.]+ import )", re.M)
_USES_THE_ENGINE = re.compile(r"^(?:from|import) vllm\b", re.M)
_USES_A_SERVER = re.compile(r"^(?:from|import) (?:openai|anthropic|requests|httpx|aiohttp)\b", re.M)
_LONGEST_SCRIPT = 30_000
_MOST_TRIES = 20


@dataclass(frozen=True)
class ReportedTest:
    arguments: list[str]  # pytest's
    post: int
    words: str


@dataclass(frozen=True)
class ReportedScript:
    source: str  # a stranger's code
    is_client: bool  # of a server; otherwise it imports vLLM


def failing_test_in(posts: Sequence[Post], commands: Sequence[TypedCommand]) -> ReportedTest | None:
    """Only the tests and their selection are taken: pytest's other options can load code."""
    ids = ((post, _TEST_ID.search(post.typed)) for post in posts if post.by_reporter)
    named = next(
        (
            ReportedTest([_from_the_top(one[1])], post.number, quote(post.typed, *one.span()))
            for post, one in ids
            if one
        ),
        None,
    )
    for command in failing_first([command for command in commands if command.kind == "pytest"], ()):
        pairs = list(pairwise(["", *command.words]))
        paths = (_TEST.fullmatch(word) for flag, word in pairs if flag not in ("--ignore", "--deselect"))
        if tests := [_from_the_top(path[1]) for path in paths if path and path[1].isprintable()]:
            if named and "::" not in tests[0] and named.arguments[0].startswith(tuple(tests)):
                return named  # the one test that failed, of the many that ran
            chosen = [(flag, word) for flag, word in pairs if flag in ("-k", "-m") and _SELECTION.fullmatch(word)]
            selection = [word for flag, text in chosen if text[0] != "-" for word in (flag, " ".join(text.split()))]
            return ReportedTest([*tests, *selection], command.post.number, command.quoted)
    return named if named and named.arguments[0].isprintable() else None


def script_in(posts: Sequence[Post]) -> ReportedScript | None:
    """The reporter's first code that starts with an import, is valid Python, and uses vLLM or a server."""
    for post in (post for post in posts if post.by_reporter):
        for start in islice(_IMPORT.finditer(post.typed), _MOST_TRIES):
            text = post.typed[start.start() : start.start() + _LONGEST_SCRIPT].partition("\n```")[0]
            # Nothing may hide code from its reader, or pass for a probe's header.
            source = _valid_start(printable(text).replace("# --- probe", "# probe"))
            uses_engine = _USES_THE_ENGINE.search(source)
            if uses_engine or _USES_A_SERVER.search(source):
                return ReportedScript(source, is_client=not uses_engine)
    return None


def _from_the_top(test: str) -> str:
    """vLLM's CI runs pytest inside tests/."""
    return test if test.startswith("tests/") else f"tests/{test}"


def _valid_start(text: str) -> str:
    """The text up to where it stops being Python, if it calls anything. A copied page marks no end of code."""
    lines = text.split("\n")
    for _ in range(_MOST_TRIES):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source := "\n".join(lines).rstrip() + "\n")
            return source if any(isinstance(node, ast.Call) for node in ast.walk(tree)) else ""
        except SyntaxError as error:
            del lines[min(error.lineno or 1, len(lines)) - 1 :]
        except (ValueError, RecursionError, MemoryError):
            break
    return ""
