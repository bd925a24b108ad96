"""Hidden lines at the end of a comment or an issue, by which the bot knows what it has posted."""

import re
from urllib.parse import quote, unquote

_MARKER = re.compile(r"<!-- bisectbot:([\w.:/%~=-]+) -->")


def marked(body: str, *keys: str) -> str:
    """The body with these keys, and any that it has already, at its end."""
    keys = tuple(dict.fromkeys((*keys_in(body), *keys)))
    lines = (f"<!-- bisectbot:{quote(key, safe=':/=').replace('--', '-%2D')} -->" for key in keys)
    return unmarked(body) + "\n\n" + "\n".join(lines)


def keys_in(body: str) -> list[str]:
    """Only those at the very end count: a quoted log or subject can't put one there."""
    return _split(body)[1]


def unmarked(body: str) -> str:
    return _split(body)[0]


def _split(body: str) -> tuple[str, list[str]]:
    lines, keys = body.rstrip().split("\n"), []
    while lines and (found := _MARKER.fullmatch(lines[-1].rstrip())):
        keys.append(unquote(found[1]))
        lines.pop()
    return "\n".join(lines).rstrip(), keys[::-1]
