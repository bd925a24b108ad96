"""A `vllm serve` line as a value: read it as vLLM does, change a part, and print it again.

The line may stand inside longer shell text. An edit touches only the words that it is about:

    >>> line = ServeLine("cd /tmp && vllm serve -tp 2 a/b 2>&1 | tee log")
    >>> line.model, line.value("tensor-parallel-size")
    ('a/b', '2')
    >>> line.with_model("c/d").with_variable("X", "1").text
    'cd /tmp && X=1 vllm serve -tp 2 c/d 2>&1 | tee log'

If the text starts several servers, the last is the one that is read and changed.
"""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import Mistake
from ..system.sandbox import Sandbox
from ..system.shell import Command, Word, every_command, split_commands, variables_of
from .options import (
    POSITIONAL,
    CommandOption,
    configured_options,
    json_of,
    long_name,
    option,
    read_options,
    set_key,
    values_of,
)

_MODULE = re.compile(r"(?:.*/)?vllm[./]entrypoints[./][\w./]+")
_MODEL_NAMES = ("model", "model-tag")
_Edit = tuple[int, int, str]  # replace text[start:end]


@dataclass(frozen=True)
class ServeLine:
    text: str  # for bash
    environment: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[object, ...]:
        """It is sent to a cluster's nodes, which need only those of the shell's secrets that it names."""
        known = Sandbox(withhold_secrets=True, shell=self.environment).inherited()
        known |= {name: value for name, value in self.environment.items() if name in self.text}
        return ServeLine, (self.text, known)

    @property
    def is_vllm(self) -> bool:
        return self._server is not None

    @property
    def options(self) -> list[CommandOption]:
        """As typed and in order, without the model."""
        return [one for one, _ in self._placed if one.name not in (POSITIONAL, *_MODEL_NAMES)]

    @property
    def model(self) -> str | None:
        return model_in([one for one, _ in self._placed])

    @property
    def variables(self) -> dict[str, str]:
        """Those that the text sets."""
        commands = every_command(self.text, self.environment)
        return {name: value for command in commands for name, value in variables_of(command).items()}

    def values(self, name: str) -> tuple[str, ...] | None:
        """By any spelling of its name, which may be dotted. None if absent, () for a switch."""
        return values_of(self.options, name)

    def value(self, name: str) -> str | None:
        values = self.values(name)
        return None if values is None else "".join(values[:1])

    def with_option(self, name: str, *values: str) -> "ServeLine":
        """Replaces every spelling of it. A dotted name sets one key, and keeps the others."""
        name = long_name(name)
        if "." in name:
            return self._with_key(name, values[0])
        return self._replacing(name, [option(name, *values)])

    def without_option(self, name: str) -> "ServeLine":
        name = long_name(name)
        if "." in name:
            return self if self.values(name) is None else self._with_key(name, None)
        return self._replacing(name, [])

    def with_model(self, model: str) -> "ServeLine":
        for one, words in self._placed:
            if one.name in (POSITIONAL, *_MODEL_NAMES) and one.value == self.model:
                typed = [model] if one.name == POSITIONAL else [one.flag, model]
                return self._edited([(words[0].start, words[-1].end, _quoted(typed))])
        program = self._program()[-1]
        typed = [model] if program.text == "serve" else ["--model", model]
        return self._edited([(program.end, program.end, f" {_quoted(typed)}")])

    def with_variable(self, name: str, value: str) -> "ServeLine":
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
            raise Mistake(f"'{name}' isn't the name of a variable.")
        typed = f"{name}={_quoted([value])}"
        program = self._program()
        own = [word for word in self._assignments(name) if word in program]
        if own:
            return self._edited([(own[-1].start, own[-1].end, typed)])
        first = next(word for word in program if word.text not in ("then", "do", "else", "{", "time"))
        return self._edited([(first.start, first.start, f"{typed} ")])

    def without_variable(self, name: str) -> "ServeLine":
        """Wherever the text sets it, in an `export` too."""
        line = self._around(self._inner[1].without_variable(name)) if self._inner else self
        edits = []
        for command in line._commands:
            for word in command.assignments:
                if word.text.startswith(f"{name}="):
                    is_alone = [text for text in command.texts if text != "export"] == [word.text]
                    end = len(line.text) - len(line.text[word.end :].lstrip(" "))
                    edits.append((command.words[0].start, word.end, ":") if is_alone else (word.start, end, ""))
        return replace(line, text=_spliced(line.text, edits))

    def with_config_inlined(self, yaml_text: str) -> "ServeLine":
        """The same server without `--config`, given that file's text. Its options can then be changed too."""
        configured = configured_options(yaml_text)
        line = self.without_option("config")
        for one in configured:
            if one.name not in (POSITIONAL, *_MODEL_NAMES) and not self._named(one.name):
                line = line._edited([line._appending([one])])
        model = model_in(configured)
        return line.with_model(model) if model and not line.model else line

    @cached_property
    def _commands(self) -> list[Command]:
        try:
            return split_commands(self.text, self.environment)
        except ValueError as error:
            raise Mistake(f"--serve isn't a shell command: {error}.") from None

    @cached_property
    def _inner(self) -> "tuple[Word, ServeLine] | None":
        """The server inside `bash -c '...'`, if there is none outside."""
        if any(arguments_start(command) for command in self._commands):
            return None
        for command in reversed(self._commands):
            if command.script and any(map(arguments_start, every_command(command.script.text))):
                return command.script, ServeLine(command.script.text, {**self.environment, **self.variables})
        return None

    @cached_property
    def _server(self) -> Command | None:
        if self._inner:
            return self._inner[1]._server
        return next((command for command in reversed(self._commands) if arguments_start(command)), None)

    @cached_property
    def _placed(self) -> list[tuple[CommandOption, Sequence[Word]]]:
        """Each option with the words that spell it."""
        words = self._server.words[arguments_start(self._server) :] if self._server else ()
        placed: list[tuple[CommandOption, Sequence[Word]]] = []
        at = 0
        for one in read_options([word.text for word in words]):
            placed.append((one, words[at : at + len(one.words)]))
            at += len(one.words)
        return placed

    def _program(self) -> Sequence[Word]:
        """The server's words before its arguments."""
        if self._server is None:
            raise Mistake("--serve has no `vllm serve` line to change. Give the line itself, and not a script.")
        return self._server.words[: arguments_start(self._server)]

    def _assignments(self, name: str) -> list[Word]:
        return [word for word in (self._server.assignments if self._server else ()) if word.text.startswith(f"{name}=")]

    def _named(self, name: str) -> list[Sequence[Word]]:
        plain = name.removeprefix("no-")
        return [words for one, words in self._placed if one.name.partition(".")[0].removeprefix("no-") == plain]

    def _with_key(self, name: str, value: str | None) -> "ServeLine":
        """As one JSON option, which every release reads."""
        top, *keys = name.split(".")
        data = json_of(self.options, top)
        set_key(data, [key.replace("-", "_") for key in keys], value)
        return self._replacing(top, [option(top, json.dumps(data))] if data else [])

    def _replacing(self, name: str, new: Sequence[CommandOption]) -> "ServeLine":
        if not new and not self._named(name):
            return self
        line = self._with_model_first()
        old = line._named(name)
        edits = [line._removing(word) for words in old for word in words]
        if old and new:
            edits[0] = (old[0][0].start, old[0][0].end, _quoted(word for one in new for word in one.words))
        elif new:
            edits.append(line._appending(new))
        return line._edited(edits)

    def _with_model_first(self) -> "ServeLine":
        """Else an edit could leave it behind an option that takes a list, which would swallow it."""
        positional = [words[0] for one, words in self._placed if one.name == POSITIONAL]
        if not positional or self._placed[0][0].name == POSITIONAL:
            return self
        end, model = self._program()[-1].end, positional[0]
        return self._edited([(end, end, f" {self._source[model.start : model.end]}"), self._removing(model)])

    def _appending(self, new: Sequence[CommandOption]) -> _Edit:
        before = [words[-1] for one, words in self._placed if not one.lacks_value]
        end = [*self._program(), *before][-1].end
        return end, end, " " + _quoted(word for one in new for word in one.words)

    def _removing(self, word: Word) -> _Edit:
        """With the space or the continued line before it."""
        before = self._source[: word.start].rstrip(" \t")
        while before.endswith("\\\n"):
            before = before[:-2].rstrip(" \t")
        return len(before), word.end, ""

    @property
    def _source(self) -> str:
        """The text in which the server's words lie."""
        return self._inner[1]._source if self._inner else self.text

    def _edited(self, edits: Sequence[_Edit]) -> "ServeLine":
        if self._inner:
            return self._around(self._inner[1]._edited(edits))
        return replace(self, text=_spliced(self.text, edits))

    def _around(self, inner: "ServeLine") -> "ServeLine":
        assert self._inner
        word, before = self._inner
        if inner == before:
            return self
        typed = shlex.quote(inner.text)
        if self.text[word.start] == '"' and re.search(r"(?<!\\)[$`]", self.text[word.start : word.end]):
            typed = '"' + re.sub(r'["\\]', r"\\\g<0>", inner.text) + '"'  # the outer shell fills these in
        return replace(self, text=_spliced(self.text, [(word.start, word.end, typed)]))


def arguments_start(command: Command) -> int:
    """The index of the first argument of vLLM's server, or 0 if this is another command."""
    texts = command.texts
    if texts[:1] in (["echo"], ["printf"], ["pkill"], ["pgrep"], ["grep"]):
        return 0
    for index, text in enumerate(texts):
        is_module = _MODULE.fullmatch(text)
        if texts[index + 1 : index + 2] == ["serve"] and (is_module or text.rpartition("/")[2] == "vllm"):
            return index + 2
        if is_module and "server" in text:
            return index + 1
    return 0


def model_in(options: Sequence[CommandOption]) -> str | None:
    positional = [one.value for one in options if one.name == POSITIONAL and not one.value.startswith("-")]
    named = [one.value for one in options if one.name in _MODEL_NAMES and one.value]
    return next(iter(positional + named[-1:]), None)


def _quoted(words: Iterable[str]) -> str:
    """Only bisectbot's own variables, such as $BISECTBOT_PORT, are left for the shell to fill in."""
    return " ".join(f'"{word}"' if re.fullmatch(r"\$BISECTBOT_\w+", word) else shlex.quote(word) for word in words)


def _spliced(text: str, edits: Sequence[_Edit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text
