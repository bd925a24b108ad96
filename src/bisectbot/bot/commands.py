"""From a comment's text to what it asks for."""

import re
import shlex
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..errors import Mistake, did_you_mean
from ..text import shorten

VERBS = ("status", "cancel", "help")
SETTINGS = ("good", "bad", "probe", "metric", "builds", "confidence", "fresh")
MAX_LINE = 1000
_COMMAND = re.compile(r"\s*/bisect(?:\s+|$)", re.I)
# Phones and word processors change dashes and quotation marks as they are typed.
_AS_TYPED = str.maketrans({"—": "--", "–": "--", "“": '"', "”": '"', "‘": "'", "’": "'", "\u200b": "", "\ufeff": ""})
_HTML_QUOTE = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.I)
_MARKDOWN = MarkdownIt().disable(["emphasis", "link", "image", "autolink", "entity", "escape"])


@dataclass(frozen=True)
class Command:
    verb: str = "search"
    settings: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)


def command_lines(body: str) -> list[str]:
    """What follows `/bisect` on each line that starts with it, outside quotes and code."""
    if "bisect" not in body.lower():
        return []
    body = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFKC", body).translate(_AS_TYPED))
    source, found, quoted, in_html = body.split("\n"), [], 0, 0
    for token in _MARKDOWN.parse(body):
        quoted += {"blockquote_open": 1, "blockquote_close": -1}.get(token.type, 0)
        if token.type == "html_block":
            in_html = max(0, in_html + sum(-1 if closes else 1 for closes in _HTML_QUOTE.findall(token.content)))
        if token.type != "inline" or not token.map or quoted or in_html:
            continue
        # The source is asked too, since a heading's or a list item's mark is no part of the token.
        if any(map(_COMMAND.match, source[slice(*token.map)])):
            found += [line[start.end() :].strip() for line in _lines(token) if (start := _COMMAND.match(line))]
    return list(dict.fromkeys(found))


def parse_command(lines: list[str]) -> Command:
    if len(lines) > 1:
        raise Mistake(f"This comment holds {len(lines)} commands. Post one at a time.")
    words = _words(lines[0])
    if len(words) == 1 and (verb := words[0].lower().strip("-.!")) in VERBS:
        return Command(verb)
    command = Command()
    for name, value, is_param in _pairs(iter(words)):
        target = command.params if is_param else command.settings
        if target.setdefault(name, value) != value:
            raise Mistake(f"`{name}` is given twice, as `{target[name]}` and as `{value}`.")
    return command


def _lines(token: Token) -> list[str]:
    lines, in_html = [""], 0
    for child in token.children or ():
        if child.type in ("softbreak", "hardbreak"):
            lines.append("")
        elif child.type == "html_inline" and (tag := _HTML_QUOTE.match(child.content)):
            in_html = max(0, in_html + (-1 if tag[1] else 1))
        elif not in_html:  # a value may be in backticks, but a line that starts with one is an example
            lines[-1] += "`" * (child.type == "code_inline" and not lines[-1].strip()) + child.content
    return lines


def _words(line: str) -> list[str]:
    if len(line) > MAX_LINE:
        raise Mistake(f"The command is longer than the limit of {MAX_LINE:,} characters.")
    try:
        return [word.removesuffix(",") for word in shlex.split(re.sub(r" += +", "=", line))]
    except ValueError:
        raise Mistake("The command has a quotation mark that isn't closed, or ends in a backslash.") from None


def _pairs(words: Iterator[str]) -> Iterator[tuple[str, str, bool]]:
    """Each name, its value, and whether it is one of the probe's parameters."""
    for word in words:
        if word == "--":
            raise Mistake("A comment can't give a command to run. Name a probe with `probe=NAME`.")
        name, equals, value = word.removeprefix("--").partition("=")
        known = name.lower().removesuffix(":")
        if known == "fresh" and not equals:
            value = "true"
        elif known in (*SETTINGS, "set") and not equals:
            value = next(words, "")
        elif not equals or (word.startswith("--") and known not in (*SETTINGS, "set")):
            hint = did_you_mean(name, (*VERBS, *SETTINGS)) if known not in VERBS else " It stands alone."
            raise Mistake(f"`{shorten(word, 80)}` isn't understood.{hint}")
        if known == "set":
            name, equals, value = value.partition("=")
            if not equals:
                raise Mistake("`--set` takes `KEY=VALUE`.")
        if known in SETTINGS and not value:
            raise Mistake(f"`{known}` has no value.")
        yield (known, value, False) if known in SETTINGS else (name, value, True)
