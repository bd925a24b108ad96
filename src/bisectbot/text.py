"""Text from files, logs and commits, made safe to read and to show."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

from .errors import Mistake

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Decode a file as an editor saved it: any byte-order mark, any line ends, UTF-8, UTF-16 or Windows-1252."""
    from charset_normalizer import from_bytes  # slow to import

    # Given every encoding to choose from, the library reads many short files as Chinese.
    encodings, data = ["utf_8", "utf_16", "utf_32"], data.removeprefix("\ufeff".encode())
    if data[:400].count(0) > len(data[:400]) / 4:
        encodings, data = [*encodings, "utf_16_le", "utf_16_be"], data + b"\0" * (len(data) % 2)
    elif data.decode(errors="ignore").isascii():  # among real UTF-8, a bad byte is only damage
        encodings.append("cp1252")
    readings = map(str, from_bytes(data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False))
    text = min(readings, key=lambda one: len(one.encode()), default=data.decode(errors="replace"))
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
