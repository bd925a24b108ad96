"""Split shell text into commands and words, without running it. Each word remembers where it was typed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S | re.A)
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*+\))*+\)|\$\{[^{}]*+\}|`[^`]*+`"
_PIECE = (
    rf"""'(?P<single>[^']*+)'|"(?P<double>(?:{_SUBSTITUTION}|[^"\\]|\\.)*+)"|\\(?P<escaped>.)|"""
    rf"""(?P<plain>(?:{_SUBSTITUTION}|[^ \t\n'"\\;|&<>()])++)"""
)
_PIECES = re.compile(_PIECE, re.S)
_TOKEN = re.compile(
    r"(?P<space>(?:[ \t]|\\\n|\\\Z)++|\#[^\n]*+)|(?P<redirect>(?:\d*+|&)(?:<<<|<<-?|[<>][>&|]?))|"
    rf"(?P<end>[;|&()\n])|(?P<word>(?:{_PIECE})++)",
    re.S,
)
_EXPANSION = re.compile(r"""\\(["\\$`])|\\\n|\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})""")
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z)?sh")


@dataclass(frozen=True)
class Word:
    text: str  # without its quotes, and with the variables that we know filled in
    start: int
    end: int


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]  # leading assignments too, but no redirections
    reads: tuple[str, ...] = ()  # after <
    writes: tuple[str, ...] = ()  # after > or >>

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def assignments(self) -> list[Word]:
        """The words that set a variable: in front of the program, or after `env` or `export`."""
        found = []
        is_open = True
        for word in self.words:
            if is_open and ASSIGNMENT.fullmatch(word.text):
                found.append(word)
            else:
                is_open = word.text in ("env", "export", "sudo", "time", "then", "do", "else", "{")
        return found

    @property
    def script(self) -> Word | None:
        """The shell text in `sh -c TEXT`."""
        has_shell = False
        for word, following in zip(self.words, self.words[1:], strict=False):
            if has_shell and re.fullmatch(r"-[a-z]*c", word.text):
                return following
            has_shell = has_shell or bool(_SHELL.fullmatch(word.text))
        return None


def split_commands(text: str, environment: Mapping[str, str] | None = None) -> list[Command]:
    """Variables come from the text itself and from `environment`. Unknown ones stay as typed.

    Raises ValueError if a quotation isn't closed.
    """
    known = {name: value for name, value in (environment or {}).items() if not name.startswith("BISECTBOT_")}
    commands: list[Command] = []
    words: list[Word] = []
    targets: list[tuple[str, str]] = []  # of redirections, each with its sign
    documents: list[str] = []  # the marks that end the here-documents of this line
    redirect, position = "", 0
    text += "\n" if not text.endswith("\\") else " \n"
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise ValueError("no closing quotation")
        position = token.end()
        if token["redirect"]:
            redirect = token["redirect"].lstrip("0123456789&")
        elif token["word"] and redirect:
            targets.append((redirect, _unquoted(token["word"], known)))
            if redirect in ("<<", "<<-"):
                documents.append(targets[-1][1])
            redirect = ""
        elif token["word"]:
            words.append(Word(_unquoted(token["word"], known), token.start(), token.end()))
        elif token["end"]:
            reads = tuple(target for sign, target in targets if sign == "<")
            writes = tuple(target for sign, target in targets if sign in (">", ">>", ">|"))
            if words or targets:
                commands.append(Command(tuple(words), reads, writes))
                known |= variables_of(commands[-1])
            words, targets, redirect = [], [], ""
            while token["end"] == "\n" and documents:
                mark = re.compile(rf"^\t*{re.escape(documents.pop(0))}$", re.M).search(text, position)
                position = mark.end() if mark else len(text)
    return commands


def every_command(text: str, environment: Mapping[str, str] | None = None, depth: int = 3) -> list[Command]:
    """Those inside `sh -c '...'` too. A script may hold any shell code: what we can't read has none."""
    try:
        outer = split_commands(text, environment)
    except ValueError:
        return []
    known = dict(environment or {})
    commands = []
    for command in outer:
        commands.append(command)
        known |= variables_of(command)
        if command.script and depth:
            commands += every_command(command.script.text, known, depth - 1)
    return commands


def variables_of(command: Command) -> dict[str, str]:
    pairs = (word.text.partition("=") for word in command.assignments)
    return {name: value for name, _, value in pairs}


def _unquoted(typed: str, known: Mapping[str, str]) -> str:
    def expand(found: re.Match[str]) -> str:
        name = found[2] or found[3]
        if not name:
            return found[1] or ""
        return known.get(name) or found[4] or found[0]

    parts = []
    for piece in _PIECES.finditer(typed):
        text = piece[str(piece.lastgroup)]
        if piece.lastgroup in ("plain", "double"):
            parts.append(_EXPANSION.sub(expand, text)[:100_000])
        elif piece[0] != "\\\n":
            parts.append(text)
    return "".join(parts)
