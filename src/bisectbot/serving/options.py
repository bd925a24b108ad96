"""A command's options, as vLLM's parser reads them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

_SHORT = {
    "tp": "tensor-parallel-size",
    "pp": "pipeline-parallel-size",
    "dp": "data-parallel-size",
    "dcp": "decode-context-parallel-size",
    "ep": "enable-expert-parallel",
    "q": "quantization",
    "O": "compilation-config",
    "cc": "compilation-config",
    "sc": "speculative-config",
    "ac": "attention-config",
}
_OPTION = re.compile(
    r"(?:--([A-Za-z][\w-]*)|-(O(?=[\d{])|[A-Za-z]+))((?:\.[\w-]+)*)\+?(?:(?:=|(?<=-O))(.+))?", re.S | re.A
)
_TAKES_NO_VALUE = re.compile(
    r"(?:no|enable|disable|trust|enforce|use|skip|allow|return|calculate|exclude)-[\w-]+|async-scheduling|[\w-]+-only"
)
_MOST_DEPTH = 30


@dataclass(frozen=True)
class CommandOption:
    name: str  # the long one, without its dashes: `max-num-seqs`, `compilation-config.mode`
    values: tuple[str, ...]
    words: tuple[str, ...]  # as typed

    @property
    def flag(self) -> str:
        return self.words[0].partition("=")[0]

    @property
    def value(self) -> str:
        return self.values[0] if self.values else ""

    def leaves(self) -> Iterator[tuple[str, str]]:
        """Each plain value with its full name, so that `--a '{"b": 1}'` and `--a.b 1` both give `a.b` and `1`."""
        for value in self.values or ("",):
            yield from leaves(self.name, value if (data := parse_json(value)) is None else data)


def option(name: str, *values: str) -> CommandOption:
    return CommandOption(name, values, (f"--{name}", *values))


def split_options(words: Sequence[str]) -> tuple[str | None, list[CommandOption], list[str]]:
    """The one positional argument, the options, and the words from where they stop: the rest of a sentence."""
    positional: str | None = None
    options: list[CommandOption] = []
    is_open = False  # the last option may take the next word
    for index, word in enumerate(map(_on_one_line, words)):
        if found := _OPTION.fullmatch(word):
            name = (found[1] or _SHORT.get(found[2], f"-{found[2]}")) + found[3]
            options.append(CommandOption(name.replace("_", "-"), (found[4],) if found[4] else (), (word,)))
            is_open = not found[4]
        elif is_open and _takes(last := options[-1], word, words[index + 1 : index + 2]):
            # Newer releases refuse `--enforce-eager true`, and no release needs it.
            if not (word.lower() == "true" and _TAKES_NO_VALUE.fullmatch(last.name)):
                options[-1] = CommandOption(last.name, (*last.values, word), (*last.words, word))
        elif positional is None and not word.startswith("-") and not (options and word.isalpha()):
            positional, is_open = word, False
        else:
            return positional, options, list(words[index:])
    return positional, options, []


def parse_json(text: str) -> dict[str, Any] | list[Any] | None:
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None


def leaves(name: str, data: Any, depth: int = 0) -> Iterator[tuple[str, str]]:
    if depth > _MOST_DEPTH or not isinstance(data, dict | list) or not data:
        yield name, data if isinstance(data, str) else json.dumps(data) if data not in ({}, []) else ""
        return
    for key, item in data.items() if isinstance(data, dict) else ((None, item) for item in data):
        yield from leaves(name if key is None else f"{name}.{key.replace('_', '-')}", item, depth + 1)


def _takes(last: CommandOption, word: str, following: Sequence[str]) -> bool:
    if word.startswith("-") and not re.fullmatch(r"-\d+", word):
        return False
    if _TAKES_NO_VALUE.fullmatch(last.name):
        return word.lower() in ("true", "false") and not last.values
    if not last.values or last.name.endswith(("-modules", "-sizes", "-layers")):
        return not last.values or not word.isalpha()
    return last.name == "served-model-name" and "".join(following).startswith("-")


def _on_one_line(word: str) -> str:
    return json.dumps(data) if "\n" in word and (data := parse_json(word)) else word
