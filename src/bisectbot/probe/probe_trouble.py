"""Signs that a run failed through the probe or its set-up, and not through the commit."""

import re
from collections.abc import Sequence

from ..model.failures import Error
from ..userfiles.snapshots import File

_SYNTAX_ERRORS = [
    re.compile(pattern, re.M)
    for pattern in (
        r'File "(?P<file>[^"\n]+)", line (?P<line>\d+)\n(?:.*\n){0,3}?'
        r"(?:E +)?(?P<what>(?:Syntax|Indentation|Tab)Error.*)",
        # A shell also calls it a syntax error when it computes with a commit's bad output.
        r"^(?P<file>[^:\n]+): (?:-c: )?(?:line )?(?P<line>\d+): "
        r"(?P<what>Syntax error: .*|syntax error(?: near |: unexpected ).*|unexpected EOF while .*)",
        r"^(?P<file>[^:\n]+):(?P<line>\d+)(?:\n(?:.*\n){0,3}?|: )(?P<what>SyntaxError: .*|syntax error.*)",  # Node
        r"^(?P<what>syntax error) at (?P<file>.+?) line (?P<line>\d+)",  # Perl
    )
]
_INLINE_CODE = re.compile(r"<string>|<stdin>|-e|\[eval\]|(.*/)?(ba|da|z)?sh")
_MISSING_MODULE = re.compile(
    r"(?:No module named '?|ModuleNotFoundError: (?=\w+$))(\w+)(?![\w.])|No package metadata was found for ([\w.-]+)|"
    r"^ImportError: .*pip install (?:-U |--upgrade )?['\"]?(\w[\w-]*)"
)


def syntax_error_in_files(output: str, files: Sequence[File]) -> str | None:
    """Where one of the probe's own files can't be parsed."""
    for match in _syntax_errors(output):
        for file in files:
            place = f"/{file.inside}" if file.inside else str(file.path)
            # A file that doesn't replace the checkout's may be the commit's own.
            if f"/{match['file']}".endswith(place) and (file.replaces or not file.inside):
                return f"{file.path}, line {match['line']}: {match['what']}"
    return None


def syntax_error_in_inline_code(output: str) -> str | None:
    """As in `sh -c` and `python -c`. A commit's Makefile can give the same words, so this proves less."""
    found = (match["what"] for match in _syntax_errors(output) if _INLINE_CODE.fullmatch(match["file"]))
    return None if "Traceback (most" in output else next(found, None)


def missing_module(error: Error) -> str | None:
    """The top-level module that couldn't be imported, if that is the error."""
    match = _MISSING_MODULE.search(error.line)
    return next(filter(None, match.groups())) if match else None


def _syntax_errors(output: str) -> list[re.Match[str]]:
    tail = output[-10_000:]
    return [match for pattern in _SYNTAX_ERRORS for match in pattern.finditer(tail)]
