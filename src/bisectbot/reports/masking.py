"""Mask every value that isn't known to be safe, and then the same value wherever it is echoed.

Give a `Masker` what the user typed first: commands, variables and files. It keeps what it has
masked. `text` then takes those values out of logs and messages too.
"""

import json
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from ..text import without_colours
from . import allow_list, scrubbing
from .allow_list import canonical, is_safe, is_secret_name, looks_like_a_key
from .scrubbing import MASK

_SHELL_TOKEN = re.compile(
    r"(?P<space>[ \t]+|\\\n|\d?>&\d|&>|\d?>>?)"
    r"|(?P<document><<(?s:.*))"
    r"|(?P<comment>#.*)"
    r"|(?P<operator>[;&|()<`\n])"
    r"|(?P<word>(?:'[^']*'|\"(?:\\.|[^\"\\])*+\"|\\.|[^\s;&|()<>`'\"\\])++)"
    r"|(?P<broken>.+)",
)
_ASSIGNMENT = re.compile(r"(-{0,2}[A-Za-z_][\w.+-]{0,100})=(.*)", re.S)
_OPTION = re.compile(r"--[\w.+-]*|-[A-Za-z]{0,5}\d{0,2}(\.[\w.-]+)?")
_REFERENCE = re.compile(r"(?:(?i:bearer|basic|token) |[\w.-]+:)?\$\{?([A-Z_][A-Z\d_]*)\}?")
_URL = re.compile(r"([\w+]+://|(?=\$|localhost|127\.))(?:(\S*)@)?([^/?#\s]*)([^?#\s]*)([?#]\S*)?")
_HOST_WITH_PUBLIC_PATHS = re.compile(
    r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|\$\{?\w+\}?|github\.com|huggingface\.co)(:\S+)?"
)
_VARIABLE_IN_TEXT = re.compile(
    r"(?<![\w-])([A-Z][A-Z\d_]{1,100})="  # a name in capitals
    r"('[^'\n]*'|\"[^\"\n]*\"|[^\s'\"`;,)]+)"
)
_WORD = re.compile(r"[\w+/-]{10,}")
_LONG_RUN = re.compile(r"(?<![\w+/])[A-Za-z0-9][A-Za-z0-9+/]{23,}")
_SHELLS = ("sh", "bash", "zsh", "dash")
_CURL_OPTIONS = {"H": "header", "u": "password", "U": "password", "b": "cookie", "X": "method"}
_DEEPEST = 20  # scripts within scripts, or levels of JSON


@dataclass
class _Command:
    """How far one simple command has been read."""

    program: str = ""
    option: str = ""  # that the next word may be the value of
    is_our_probe: bool = False  # it stands after bisectbot's `--`

    @property
    def is_ours(self) -> bool:
        return self.is_our_probe or self.program == "bisectbot"


class Masker:
    def __init__(self) -> None:
        self.secrets = scrubbing.secrets_of_this_process()  # their names say what they are
        self.unknown: set[str] = set()  # not known to be safe
        self._depth = 0
        for name, value in scrubbing.remembered_variables():
            self.value(name, value)

    def text(self, text: str) -> str:
        """A log or a message."""
        text = without_colours(text)
        # A secret that one line labels may stand alone on another.
        self.secrets |= {one for one in scrubbing.labelled_values(text) if not one.isalpha()}
        text = scrubbing.without_values(text, self.secrets | self.unknown)
        text = scrubbing.without_patterns(text)
        text = _VARIABLE_IN_TEXT.sub(_variable_in_a_log, text)
        return _LONG_RUN.sub(lambda run: MASK if _is_random(run[0]) else run[0], text)

    def only_secrets(self, text: str) -> str:
        """For text that stays on this machine, unless a script passes it on."""
        return scrubbing.without_patterns(scrubbing.without_values(text, self.secrets))

    def source(self, text: str) -> str:
        """A program or a prompt, for which there can be no list of safe words."""
        self.secrets |= scrubbing.labelled_values(text)
        text = _VARIABLE_IN_TEXT.sub(self._variable_in_source, self.only_secrets(text))
        return _WORD.sub(lambda word: self._unless_a_key(word[0]), text)

    def command(self, script: str) -> str:
        """Shell text. Whatever isn't masked stays exactly as it was typed."""
        if self._depth >= _DEEPEST:
            return self._hide(script)
        self._depth += 1
        pieces, commands = [], [_Command()]
        for token in _SHELL_TOKEN.finditer(script):
            typed = token[0]
            if token.lastgroup == "word":
                typed = self._quoted_word(typed, commands[-1])
            elif token.lastgroup == "document":
                typed = self.source(typed)
            elif token.lastgroup == "comment" and not commands[-1].is_ours:
                typed = "# " + self._hide(typed)
            elif token.lastgroup == "broken":
                pieces.append(self._hide(script[token.start() :]))
                break
            elif typed == "(":
                commands.append(_Command())
            elif typed == ")" and len(commands) > 1:
                commands.pop()
            elif token.lastgroup == "operator" and typed != "<":
                commands[-1] = _Command()
            pieces.append(typed)
        self._depth -= 1
        return "".join(pieces)

    def value(self, name: str, value: str) -> str:
        """Of an option, a variable, a parameter or a field. `name` is empty if there is none."""
        key = canonical(name)
        if value in (MASK, "$") or allow_list.is_switch(value):
            return value
        if reference := _REFERENCE.fullmatch(value):
            # The variable's name is safe to show, but a log may echo what it held.
            held = os.environ.get(reference[1], "")
            if is_secret_name(name):
                self._hide_secret(held)
            elif not is_safe(name, held):
                self._hide(held)
            return value
        if is_secret_name(name):
            return self._hide_secret(value)
        if key in allow_list.TEXTS:
            return self.source(value)
        if key in allow_list.SCRIPTS or "$(" in value:
            return self.command(value)
        if value.lstrip().startswith(("{", "[")) and len(value) > 2:
            return self._json(name, value)
        if key in ("header", "headers") and ":" in value:
            return self._header(value)
        if url := _URL.fullmatch(value):
            return self._url(url)
        return self.only_secrets(value) if is_safe(name, value) else self._hide(value)

    def data(self, name: str, data: Any, depth: int = 0) -> Any:
        """Parsed JSON or YAML."""
        if depth >= _DEEPEST:
            return self._hide(str(data))
        if isinstance(data, list):
            return [self.data(name, item, depth + 1) for item in data]
        if isinstance(data, dict):
            return {
                self._unless_a_key(str(key)): self.data(_field(name, str(key)), item, depth + 1)
                for key, item in data.items()
            }
        shown = self.value(name, str(data))
        return data if shown == str(data) else shown

    def _quoted_word(self, typed: str, command: _Command) -> str:
        word = "".join(shlex.split(typed))
        shown = self._word(word, command)
        if shown == word:
            return typed
        if typed.startswith('"') and "$" in shown:  # single quotes would switch variables off
            return '"' + shown.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return shown if re.fullmatch(r"[\w*=:/@.,$-]+", shown) else shlex.quote(shown)

    def _word(self, word: str, command: _Command) -> str:
        option, command.option = command.option, ""
        is_an_option = _OPTION.fullmatch(word) and not looks_like_a_key(word)
        if is_secret_name(option) and not is_an_option and not re.match(r"--[\w.-]+=", word):
            if canonical(option) == "api-key":  # vLLM takes several
                command.option = option
            return self.value(option, word)
        if word == "--" and command.program == "bisectbot":
            command.program, command.is_our_probe = "", True
            return word
        if is_an_option:
            command.option = _meaning_of(word, command.program)
            return word
        if option == "source":
            return self.source(word)
        if canonical(option) in allow_list.SCRIPTS | allow_list.TEXTS:
            return self.value(option, word)
        if re.match(r"-[A-Za-z](?![\w.-]*=)", word):  # with its value attached, as in -ume:password
            return word[:2] + self.value(_meaning_of(word[:2], command.program), word[2:])
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment and not looks_like_a_key(assignment[1]) and assignment[2].strip("="):
            name, value = assignment.groups()
            return f"{name}={self.value(_meaning_of(name, command.program), value)}"
        return self._argument(word, option, command)

    def _argument(self, word: str, option: str, command: _Command) -> str:
        is_a_name = re.fullmatch(r"[\w./+~!{}\[\]-]+", word) and not looks_like_a_key(word)
        if is_a_name and not command.program and option == "-C":  # the folder of `env`
            return word
        if is_a_name and (not command.program or option == "module"):
            if word not in allow_list.WRAPPERS and not word[0].isdigit():
                command.program = word.rpartition("/")[2]
            return word
        if command.program.startswith("python") and not option:
            command.program = "script"  # so -c and -m are now the script's options
        if word == "serve" and not option:
            command.option = "model"
            return word
        if command.program == "bisectbot" and re.fullmatch(r"[0-9a-f]{7,40}", word):
            return word
        if command.program in allow_list.HARMLESS_PROGRAMS and not option.startswith("--"):
            return self.source(word)
        return self.value(option, word)

    def _json(self, name: str, text: str) -> str:
        try:
            data = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return self._hide(text)
        shown = self.data(name, data)
        # Of a key that is given twice, the parsed data has only the last value.
        unchanged = shown == data and self.source(text) == text
        return text if unchanged else json.dumps(shown, ensure_ascii=False)

    def _header(self, header: str) -> str:
        name, _, value = header.partition(":")
        if name.lower() in allow_list.HEADERS:
            return self.source(header)
        shown = self.value("secret", value.strip())
        return header if shown == value.strip() else f"{self._unless_a_key(name)}: {shown}"

    def _url(self, url: re.Match[str]) -> str:
        scheme, login, host, path, query = url.groups("")
        if not re.fullmatch(r"[\w.:${}\[\]-]*", host) or ":-" in host:
            return self._hide(url[0])
        if login and login != "git":
            login = self.value("password", login)
        if _HOST_WITH_PUBLIC_PATHS.fullmatch(host) or path.endswith(".git"):
            path = "/".join(map(self._unless_a_key, path.split("/")))
        elif path.strip("/"):
            path = "/" + self._hide(path[1:])
        if query:
            query = query[0] + "&".join(map(self._query_field, query[1:].split("&")))
        return scheme + (f"{login}@" if login else "") + self.source(host) + path + query

    def _query_field(self, field: str) -> str:
        name, equals, value = field.partition("=")
        if not equals or looks_like_a_key(name):
            return self._hide(field)
        return f"{name}={self.value(name, value)}"

    def _variable_in_source(self, found: re.Match[str]) -> str:
        name, value = found[1], found[2].strip("'\"")
        if value.startswith("$") and ":-" not in value:
            return found[0]
        shown = self.value(name, value)
        return found[0] if shown == value else f"{name}={shown}"

    def _unless_a_key(self, word: str) -> str:
        if looks_like_a_key(word):
            self.unknown.add(word)
            return MASK
        return word

    def _hide(self, value: str) -> str:
        self.secrets |= scrubbing.labelled_values(value)
        self.unknown |= set(filter(looks_like_a_key, _WORD.findall(value)))
        # A log may echo one part of it. A short word may as well be the log's own.
        parts = re.split(r"""[\s/&=:,'"]""", value)
        for text in (value, unquote(value), *(part for part in parts if len(part) >= 12)):
            if len(text) >= (8 if text.isalpha() else 6):
                self.unknown.add(text)
        return MASK

    def _hide_secret(self, value: str) -> str:
        """Also the part that matters in `Bearer KEY`, `me:PASSWORD` or `${NAME:-KEY}`."""
        inner = re.fullmatch(r"\$\{\w+:?-(.*)\}|\w+ (.*)|[^:=]*[:=](.*)", value, re.S)
        parts = {value, *value.split("\n"), *(inner.groups("") if inner else ())}
        parts |= set(filter(looks_like_a_key, _WORD.findall(value)))
        parts |= set(map(unquote, parts))
        self.secrets |= {part for part in parts if len(part.strip("* ")) >= 4}
        return self._hide(value)


def _meaning_of(option: str, program: str) -> str:
    """The long name of a short option, in the programs that reproductions mostly use."""
    if program == "curl" and option in ("--user", "--proxy-user"):
        return "password"
    if not re.fullmatch(r"-[A-Za-z]+", option):
        return option
    if program in _SHELLS and option.endswith("c"):
        return "command"
    if program.startswith("python"):
        return {"-c": "source", "-m": "module"}.get(option, option)
    if program == "curl":
        return _CURL_OPTIONS.get(option[-1], option)
    if program == "vllm" and option == "-q":
        return "quantization"
    return "header" if option == "-H" else option


def _field(parent: str, key: str) -> str:
    """The name by which a field is judged. All that lies in a prompt or a secret is one too."""
    if canonical(parent) == "headers":
        return "type" if key.lower() in allow_list.HEADERS else "secret"
    inherits = is_secret_name(parent) or canonical(parent) in allow_list.TEXTS
    return parent if inherits and not is_secret_name(key) else key


def _variable_in_a_log(found: re.Match[str]) -> str:
    name, value = found[1], found[2].strip("'\"")
    is_short = len(value) < 6 and not is_secret_name(name)
    if is_short or MASK in value or value.startswith("$") or is_safe(name, value):
        return found[0]
    return f"{name}={MASK}"


def _is_random(run: str) -> bool:
    """Hashes have one case, and a path has few capitals. A generated key has many of both."""
    capitals = sum(map(str.isupper, run))
    small = sum(map(str.islower, run))
    return min(capitals, small) > len(run) / 5 and looks_like_a_key(run)
