"""A report's failing test, and its Python script."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from ..ci.issues import CiReport
from ..probe.variables import is_portable
from ..text import listed, printable
from .posts import Post
from .shell import TypedCommand

_TEST = re.compile(
    r"(?:\./|/[\w/.-]*/(?=tests/))?(\w[\w-]*(?:/[\w-]+){0,12}(?:/|\.py(?:::\w+)*(?:\[.{1,300}\])?)?)", re.A
)
# These choose tests, or are vLLM's own. Any other option of pytest may load code or write a file.
_KEPT = ("-k", "-m", "--config-list-file", "--tp-size")
_VALUE = re.compile(r"[\w(](?:[\w\s():/\[\]-]|\.(?!\.)){0,200}", re.A)
_IMPORT = re.compile(r"^(?:import \w|from [\w.]+ import )", re.M)
_USES_THE_ENGINE = re.compile(r"^(?:from|import) vllm\b", re.M)
_USES_A_SERVER = re.compile(r"^(?:from|import) (?:openai|anthropic|requests|httpx|aiohttp)\b", re.M)
_LONGEST_SCRIPT = 30_000
_MOST_TRIES = 20


@dataclass(frozen=True)
class ReportedTest:
    tests: list[str]
    words: list[str]  # of the command that runs them
    warnings: list[str]
    is_about_ci: bool
    needs_ci: bool  # it has a build to read, or several tests that may each have their own culprit


@dataclass(frozen=True)
class ReportedScript:
    source: str  # a stranger's code
    is_client: bool  # of a server; otherwise it imports vLLM


def failing_test_in(ci: CiReport, commands: Sequence[TypedCommand]) -> ReportedTest | None:
    """`ci` has the ids that the report names. A pytest command adds its selection and its variables."""
    typed = next((one for one in commands if one.kind == "pytest"), None)
    words = [part for word in typed.words for part in re.split(r"(?<=\w)=", word, maxsplit=1)] if typed else []
    pairs = list(pairwise(["", *words]))
    named = ci.tests or [word for flag, word in pairs if not flag.startswith("--") and re.search(r"/|\.py", word)]
    ids = [found[1] for name in named if name.isprintable() and (found := _TEST.fullmatch(name))]
    tests = [f"tests/{one.removeprefix('tests/')}" for one in ids]  # vLLM's CI runs pytest inside tests/
    if not (tests or ci.links):
        return None
    kept = {flag: " ".join(word.split()) for flag, word in pairs if flag in _KEPT and _VALUE.fullmatch(word)}
    left_out = [word for word in words if re.fullmatch(r"--[\w-]{1,60}", word, re.A) and word not in kept]
    warnings = [f"The line leaves out pytest's {listed(left_out)}."] if left_out else []
    variables = [f"{name}={text}" for name, text in typed.variables.items() if is_portable(name, text)] if typed else []
    command = [*filter(str.isprintable, variables), "pytest", *tests, *(word for pair in kept.items() for word in pair)]
    return ReportedTest(tests, command if tests else [], warnings, ci.is_about_ci, bool(ci.links) or len(tests) > 1)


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
