"""Other people's text in GitHub's Markdown: scrubbed, cut to size, and unable to mention, link or format."""

import re

from ..text import printable, shorten, without_colours
from .scrubbing import scrub

# GitHub looks for these after rendering, so no backslash stops them. Only code does.
_LIVE = re.compile(r"@|#\d|\bgh-\d|://|www\.|\$", re.I)
_MARKUP = re.compile(r"[\\`*\[\]<>&~|#]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)/])")
_LONGEST_RUN = 20  # of backticks; GitHub's parser gives up on a code span at 80, and on a fence at 255


def code(text: str, limit: int = 300) -> str:
    """One line, as code."""
    return _span(_line(text, limit))


def prose(text: str, limit: int = 2000) -> str:
    """A sentence, in which `backticks` mark code."""
    words = []
    for word in re.findall(r"(?:`[^`]+`|\S)+", _line(text, limit)):
        parts = re.fullmatch(r"([(\"']*)`([^`]+)`([.,:;!?)\"']*)", word)
        if not parts and _LIVE.search(word):
            parts = re.fullmatch(r"([(\"']*)(.+?)([.,:;!?)\"']{0,3})", word)
        words.append(parts[1] + _span(parts[2]) + parts[3] if parts else _MARKUP.sub(r"\\\g<0>", word))
    return _STARTS_A_BLOCK.sub(r"\1\\\2", " ".join(words))


def block(text: str, limit: int, language: str = "text") -> str:
    """Lines, as code. Past the limit, the last ones are kept."""
    text = _clean(text.replace("\r\n", "\n").replace("\r", "\n")).strip("\n")
    if len(text) > limit:
        text = "…\n" + (text[-limit:].partition("\n")[2] or text[-limit:])
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def whole_block(text: str, limit: int, language: str = "text") -> str | None:
    """For text that must work when it is copied. None if it would have to be cut or changed."""
    shown = block(text, max(1, limit), language)
    return shown if text.strip("\n") in shown else None


def cell(markdown: str) -> str:
    """For a table, where a bar ends the cell even inside code."""
    return re.sub(r"\\*\|", r"\\|", markdown)


def link(label: str, url: str | None) -> str:
    """`label` is Markdown already. It stands alone unless the address is a plain one."""
    return f"[{label}]({url})" if url and re.fullmatch(r"https?://[\w.:/#%+=~-]{1,300}", url, re.A) else label


def folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"


def _clean(text: str) -> str:
    return re.sub(f"`{{{_LONGEST_RUN},}}", "`" * _LONGEST_RUN, printable(scrub(without_colours(text))))


def _line(text: str, limit: int) -> str:
    return shorten(" ".join(_clean(text.replace("\r", " ")).split()), limit)


def _span(text: str) -> str:
    ticks, pad = "`" * (_longest_run(text) + 1), " " * ("`" in text or not text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
