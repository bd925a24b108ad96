"""Units of time, size and rate, as probes print them."""

import re

_TIMES = {
    1e-9: "ns nsec nanosecond",
    1e-6: "us µs μs usec microsecond",
    1e-3: "ms msec milli millisecond",
    1.0: "s sec second",
    60.0: "m min minute",
    3600.0: "h hr hour",
}
_SECONDS = {name: factor for factor, names in _TIMES.items() for name in names.split()}
_PREFIXES = {"": 0, "k": 1, "kilo": 1, "m": 2, "mega": 2, "g": 3, "giga": 3, "t": 4, "tera": 4}
_SIZE = re.compile(rf"({'|'.join(_PREFIXES)})(i?)(b|byte|bit|flop)", re.I)
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SPELLINGS = {"tps": "token/s", "rps": "request/s", "qps": "request/s", "hz": "it/s", "khz": "k it/s", "percent": "%"}
_THINGS = {"tok": "token", "req": "request", "iter": "it", "iteration": "it", "querie": "request", "query": "request"}
# What is measured above and below the fraction bar, and how many of the base unit make one of this.
_Unit = tuple[str, str, float]


def is_unit(text: str) -> bool:
    return _parsed(text) is not None


def converted(value: float, unit: str, wanted: str) -> float | None:
    """None if the two measure different things. A bare number has the unit ""."""
    have, want = _parsed(unit), _parsed(wanted)
    if have is None or want is None:
        return None
    if have[:2] == want[:2]:
        return value if have == want else value * have[2] / want[2]
    # Progress bars turn it/s into s/it when they get slow.
    return 1 / (value * have[2] * want[2]) if value and have[:2] == want[1::-1] else None


def _parsed(text: str) -> _Unit | None:
    text = re.sub(r"(?<=[kKMG])bps$", "bit/s", _SPELLINGS.get(text.lower(), text))
    top, _, bottom = (part.strip() for part in re.sub(r" per ", "/", text).partition("/"))
    multiple = 1.0
    if (match := re.fullmatch(r"([kKMG])(?: +(.*)|(tok.*|req.*|op.*))?", top)) is not None:
        multiple, top = _MULTIPLES[match[1]], match[2] or match[3] or ""
    (above, factor), (below, divisor) = _simple(top), _simple(bottom)
    # Any word is a unit in a rate. Alone it may be the next word of a sentence.
    known = bottom or multiple > 1 or above in ("", "%", "time", "size", "flop", "token", "request")
    return (above, below, multiple * factor / divisor) if known else None


def _simple(name: str) -> tuple[str, float]:
    name = name.lower()
    singular = name if name in _SECONDS else name.removesuffix("s")
    if singular in _SECONDS:
        return "time", _SECONDS[singular]
    if size := _SIZE.fullmatch(singular):
        factor = float((1024 if size[2] else 1000) ** _PREFIXES[size[1]])
        return ("flop", factor) if size[3] == "flop" else ("size", factor / 8 if size[3] == "bit" else factor)
    return _THINGS.get(singular, singular), 1.0
