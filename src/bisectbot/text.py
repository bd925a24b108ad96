"""Text from files, logs and commits, made safe to read and to show."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from .errors import Mistake

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """A file as an editor or a shell saved it: UTF-8, UTF-16 or UTF-32, with any line ends."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, what: str, limit: int) -> str:
    return decode(read_bytes(path, what, limit))


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Mistake(f"Can't read the {what} {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise Mistake(f"The {what} {path} is larger than the limit of {size(limit)}.")
    return data


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def printable(text: str) -> str:
    """Escape the characters that would control a terminal or reorder a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def last_line(output: str) -> str:
    """Where a failed command usually says why."""
    return shorten(output.strip().rpartition("\n")[2], 300)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[str], most: int = 4) -> str:
    """`a`, `a and b`, or `a, b, c and 5 more`."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def figure(value: float, digits: int = 6) -> str:
    """A measured value. A large one, such as a count of tokens, is written out."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def relative_change(before: float, after: float) -> str:
    """`+12.5%`, or a factor where a percentage is hard to read. Empty for a change from 0."""
    if not before:
        return ""
    if before > 0 and after >= 3 * before:
        return f"×{figure(after / before, 3)}"
    return f"{(after - before) / abs(before):+.1%}"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02} min"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} B"
