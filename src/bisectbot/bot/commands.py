"""Parse a comment's `/bisect` line, and check that it asks only for what a comment may."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator
from typing import cast

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..config.settings import Config
from ..errors import Mistake, did_you_mean
from ..model.request import BuildMode, Request
from ..model.stored import Stored
from ..probe.catalog import find_probe, named_probes, usable_probes
from ..probe.header import Header
from ..text import shorten
from .questions import CheckCommand, CiCommand, is_revision, parse_check, parse_ci
from .server_rules import check_model, check_request, check_server, server_line

VERBS = ("status", "cancel", "explain", "shrink", "help")
SETTINGS = ("good", "bad", "serve", "probe", "metric", "suspect", "skip", "builds", "confidence", "fresh")
_LISTS = ("suspect", "skip")  # may be repeated, or hold several values between commas
NO_METRIC = "none"
MAX_LINE = 20_000
_COMMAND = re.compile(r"\s*/bisect(?:\s+|$)", re.I)
# Phones and word processors change dashes and quotation marks as they are typed.
_PLAIN_PUNCTUATION = str.maketrans(
    {"—": "--", "–": "--", "“": '"', "”": '"', "‘": "'", "’": "'", "\u200b": "", "\ufeff": ""}
)
_QUOTED = r"""(?P<literal>'[^'\n]*')|"(?:[^"\\\n]|\\.)*"|\\."""
_MARK = "\ue000"  # for private use, so no comment needs it
_HTML_QUOTE = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.I)
_MARKDOWN = MarkdownIt().disable(["emphasis", "link", "image", "autolink", "entity", "escape"])
_WORDS = re.compile(r"(?:-?\.?\w[\w.,:+=-]*(?: \w[\w.,:+=-]*)*)?", re.A)
_NAMES_A_MODEL = re.compile(r"(^|_)(models?|tokenizer|lora|adapter)(_(name|id|path))?$", re.I)


class SearchCommand(Stored):
    settings: dict[str, str]
    params: dict[str, str] = {}

    @property
    def line(self) -> str:
        """The `/bisect` line that asks for this search."""
        pairs = [f"{name}={_quoted(self.settings[name])}" for name in SETTINGS if name in self.settings]
        pairs += [f"{'--set ' * (name in SETTINGS)}{name}={shlex.quote(text)}" for name, text in self.params.items()]
        return " ".join(["/bisect", *pairs])

    def values(self, name: str) -> tuple[str, ...]:
        """Of a setting that is a list."""
        return tuple(self.settings[name].split(",")) if name in self.settings else ()

    def request(self) -> Request:
        given = self.settings
        if (fresh := given.get("fresh", "false").lower()) not in ("true", "yes", "false", "no"):
            raise Mistake(f"`fresh` must be true or false, not `{fresh}`.")
        try:
            confidence = float(given.get("confidence", Request.confidence))
        except ValueError:
            raise Mistake(f"`confidence` must be a number such as 0.99, not `{given['confidence']}`.") from None
        return Request(
            good=given["good"],
            bad=given["bad"],
            serve=server_line(given["serve"]) if "serve" in given else None,
            probe=given.get("probe"),
            params=self.params,
            metric=None if given.get("metric") == NO_METRIC else given.get("metric"),
            no_metric=given.get("metric") == NO_METRIC,
            suspect=self.values("suspect"),
            skip=self.values("skip"),
            builds=cast(BuildMode, given.get("builds", "auto")),
            confidence=confidence,
            fresh=fresh in ("true", "yes"),
        )


def command_lines(body: str) -> list[str]:
    """What follows `/bisect` on each line that starts with it, outside quotes and code."""
    if "bisect" not in body.lower():
        return []
    body, literals = _without_literals(re.sub(r"\r\n?", "\n", body))
    body = unicodedata.normalize("NFKC", body).translate(_PLAIN_PUNCTUATION)
    source, found, quoted, in_html = body.split("\n"), [], 0, 0
    for token in _MARKDOWN.parse(body):
        quoted += {"blockquote_open": 1, "blockquote_close": -1}.get(token.type, 0)
        if token.type == "html_block":
            in_html = max(0, in_html + sum(-1 if closes else 1 for closes in _HTML_QUOTE.findall(token.content)))
        if token.type != "inline" or not token.map or quoted or in_html:
            continue
        # Check the raw lines too: the token leaves out a heading's `#` and a list item's `-`.
        if any(map(_COMMAND.match, source[slice(*token.map)])):
            found += [line[start.end() :].strip() for line in _lines(token) if (start := _COMMAND.match(line))]
    restored = (re.sub(rf"{_MARK}(\d+){_MARK}", lambda mark: literals[int(mark[1])], line) for line in found)
    return list(dict.fromkeys(restored))


def parse_command(lines: list[str]) -> SearchCommand | CiCommand | CheckCommand | str:
    """A search, a question, or one of `VERBS`."""
    if len(lines) > 1:
        raise Mistake(f"This comment holds {len(lines)} commands. Post one at a time.")
    words = _words(lines[0])
    if len(words) == 1 and (verb := words[0].lower().strip("-.!")) in VERBS:
        return verb
    if words and words[0].lower() == "ci":
        return parse_ci(words[1:])
    if words and words[0].lower() == "test":
        return parse_check(words[1:])
    command = SearchCommand(settings={})
    for name, value, is_param in _pairs(iter(words)):
        target = command.params if is_param else command.settings
        if name in _LISTS and name in target and not is_param:
            target[name] += f",{value}"
        elif target.setdefault(name, value) != value:
            raise Mistake(f"`{name}` is given twice, as `{target[name]}` and as `{value}`.")
    return command


def _without_literals(body: str) -> tuple[str, list[str]]:
    """What a command has in single quotes, such as a request, must reach it unchanged by Markdown or by us."""
    literals: list[str] = []

    def hide(quoted: re.Match[str]) -> str:
        literals.append(quoted[0])
        return f"{_MARK}{len(literals) - 1}{_MARK}" if quoted["literal"] else quoted[0]

    lines = body.replace(_MARK, "").split("\n")
    return "\n".join(re.sub(_QUOTED, hide, line) if _COMMAND.match(line) else line for line in lines), literals


def _quoted(value: str) -> str:
    """A server's options may hold single quotes of their own."""
    return '"' + value.replace('"', '\\"') + '"' if re.fullmatch(r"[^`<\\]* [^`<\\]*", value) else shlex.quote(value)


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
        # Outside quotes, `a = b` is `a=b`, and a comma may follow a word.
        tidy = rf"(?P<kept>{_QUOTED})|(?<! ) +(?P<equals>=) +|,(?= |$)"
        return shlex.split(re.sub(tidy, lambda found: found["kept"] or found["equals"] or "", line))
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


def validate(command: SearchCommand, config: Config) -> SearchCommand:
    """Allows only named probes, their declared parameters, plain values and a safe server. Some may be missing."""
    given = command.settings
    for name in ("good", "bad"):
        if name in given and not is_revision(given[name]):
            raise Mistake(f"`{name}={shorten(given[name], 80)}` isn't a tag, branch, hash, version or date.")
    for value in command.values("suspect"):
        if not is_revision(value):  # a path is spelt as a branch is
            raise Mistake(f"`suspect={shorten(value, 80)}` isn't a revision, a pull request or a path.")
    for value in command.values("skip"):
        if not all(map(is_revision, value.split("..", 1))):
            raise Mistake(f"`skip={shorten(value, 80)}` isn't a revision or a range `A..B`.")
    if "metric" in given and not re.fullmatch(r"\w[\w./-]{0,99}", given["metric"]):
        raise Mistake(f"`{shorten(given['metric'], 80)}` isn't a metric's name.")
    if "serve" in given:
        check_server(given["serve"], config.bot)
    if "probe" not in given:
        return command
    header = header_of(given["probe"], config)
    params = dict(validate_param(name, value, header, config) for name, value in command.params.items())
    return SearchCommand(settings=given, params=params)


def missing_from(command: SearchCommand, config: Config) -> list[str]:
    """The settings that a search can't do without. A server alone is a test, but parameters need a probe."""
    given = command.settings
    needed = ["good", "bad", "serve" if "serve" in given and not command.params else "probe"]
    if "probe" in given and header_of(given["probe"], config).client:
        needed.append("serve")
    return [name for name in dict.fromkeys(needed) if name not in given]


def header_of(probe: str, config: Config) -> Header:
    if probe not in (known := named_probes(config.probe_dirs)):
        hint = did_you_mean(probe, known) or f" A comment can use only these: {_listed(known)}."
        raise Mistake(f"There is no probe named `{shorten(probe, 80)}`.{hint}")
    return find_probe(probe, config.probe_dirs).declared


def probe_headers(config: Config) -> dict[str, Header]:
    return {name: probe.declared for name, probe in usable_probes(config.probe_dirs).items()}


def validate_param(typed: str, value: str, header: Header, config: Config) -> tuple[str, str]:
    name, shown = typed if typed in header.params else typed.replace("-", "_"), shorten(value, 80)
    if name not in header.params:
        hint = did_you_mean(typed, [*header.params, *SETTINGS]) or f" It has: {_listed(header.params) or 'none'}."
        raise Mistake(f"The probe declares no parameter `{shorten(typed, 80)}`.{hint}")
    if value == header.params[name].default:
        return name, value
    if header.client and check_request(name, value, config.bot):
        return name, value
    if _NAMES_A_MODEL.search(name):
        check_model(value, config.bot)
    elif name == "include_path":
        raise Mistake("`include_path` is refused: it loads code.")
    elif len(value) > 200 or not _WORDS.fullmatch(value) or ".." in value or re.match(r"-[^\d.]", value):
        raise Mistake(f"`{name}={shown}` is refused: a value is plain words or numbers, and never a path or an option.")
    return name, value


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in list(names)[:30])
