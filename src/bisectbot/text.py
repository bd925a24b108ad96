"""Text from files, logs and commits, made safe to read and to show."""

import codecs
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from .errors import Mistake

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Decode a file as an editor saved it: any byte-order mark, any line ends, UTF-8, UTF-16 or Windows-1252."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    start = data[:400]
    if encoding is None and start.count(0) > len(start) / 4:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    text = data.decode(encoding or "utf-8-sig", errors="replace")
    # A few bad bytes among real UTF-8 are damage; nothing but bad bytes is another encoding.
    if encoding is None and "\ufffd" in text and text.replace("\ufffd", "").isascii():
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, what: str, limit: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Mistake(f"Can't read the {what} {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise Mistake(f"The {what} {path} is larger than the limit of {size(limit)}.")
    return decode(data)


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[str], most: int = 4) -> str:
    """`a`, `a and b`, or `a, b, c and 5 more`."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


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
