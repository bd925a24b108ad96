"""A command's options, as vLLM's FlexibleArgumentParser reads them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

POSITIONAL = ""  # the name of a word that belongs to no option
_SHORT = {
    "tp": "tensor-parallel-size",
    "pp": "pipeline-parallel-size",
    "dp": "data-parallel-size",
    "dpl": "data-parallel-size-local",
    "dpa": "data-parallel-address",
    "dpb": "data-parallel-backend",
    "dpe": "data-parallel-external-lb",
    "dph": "data-parallel-hybrid-lb",
    "dpm": "data-parallel-multi-port-external-lb",
    "dpn": "data-parallel-rank",
    "dpp": "data-parallel-rpc-port",
    "dpr": "data-parallel-start-rank",
    "dcp": "decode-context-parallel-size",
    "pcp": "prefill-context-parallel-size",
    "ep": "enable-expert-parallel",
    "asc": "api-server-count",
    "n": "nnodes",
    "r": "node-rank",
    "q": "quantization",
    "O": "compilation-config",
    "cc": "compilation-config",
    "sc": "speculative-config",
    "ac": "attention-config",
    "dc": "diffusion-config",
}
# vLLM takes the start of a name for the whole. These are the ones that people shorten.
_SHORTENED = (
    *("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size", "prefill-context-parallel-size"),
    *("gpu-memory-utilization", "max-model-len", "served-model-name", "trust-remote-code"),
)
_OPTION = re.compile(
    r"(?:--([A-Za-z][\w-]*)|-(O(?=[\d{])|[A-Za-z]+))((?:\.[\w-]+)*)\+?(?:(?:=|(?<=-O)(?=.))(.*))?", re.S | re.A
)
_TAKES_NO_VALUE = re.compile(
    r"(?:no|enable|disable|trust|enforce|use|skip|allow|return|calculate|exclude|fail)-[\w-]+|[\w-]+-(?:only|lb|metrics)|"
    r"async-scheduling|headless|grpc|numa-bind|fully-sharded-loras|kv-sharing-fast-prefill|interleave-mm-strings|"
    r"aggregate-engine-logging|specialize-active-lora|ray-workers-use-nsight|scheduler-reserve-full-isl|log-error-stack"
)
_TAKES_A_LIST = re.compile(
    r"[\w-]+-(?:modules|sizes|layers|params|domains)|served-model-name|api-key|logits-processors|ignore-patterns|"
    r"numa-bind-(?:nodes|cpus)|collect-detailed-traces"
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

    @property
    def lacks_value(self) -> bool:
        """vLLM gives a dotted option the next word, even if that is another option."""
        return "." in self.name and not self.values

    def leaves(self) -> Iterator[tuple[str, str]]:
        """Each plain value with its full name, so that `--a '{"b": 1}'` and `--a.b 1` both give `a.b` and `1`."""
        for value in self.values or ("",):
            yield from leaves(self.name, value if (data := parse_json(value)) is None else data)


def option(name: str, *values: str) -> CommandOption:
    return CommandOption(name, values, (f"--{name}", *values))


def long_name(name: str) -> str:
    """`tp` and `tensor_parallel_size` both give `tensor-parallel-size`. Keys after a dot stay as they are."""
    top, dot, keys = name.lstrip("-").partition(".")
    return _SHORT.get(top, top).replace("_", "-") + dot + keys


def read_options(words: Sequence[str]) -> list[CommandOption]:
    """Every word lands in exactly one option, in order, so their `words` are the command again."""
    options: list[CommandOption] = []
    for word in words:
        if options and _takes(options[-1], word):
            last = options.pop()
            options.append(CommandOption(last.name, (*last.values, word), (*last.words, word)))
        elif found := _OPTION.fullmatch(word):
            options.append(CommandOption(_name(found), () if found[4] is None else (found[4],), (word,)))
        else:
            options.append(CommandOption(POSITIONAL, (word,), (word,)))
    return options


def split_options(words: Sequence[str]) -> tuple[str | None, list[CommandOption], list[str]]:
    """For a command in prose: its one positional argument, its options, and the rest of the sentence."""
    positional: str | None = None
    options: list[CommandOption] = []
    used = 0
    for one in read_options([_on_one_line(word) for word in words]):
        if one.name == POSITIONAL:
            if positional is not None or one.value.startswith("-") or (options and one.value.isalpha()):
                break
            positional, used = one.value, used + 1
            continue
        is_last = used + len(one.words) == len(words)
        prose = [at for at, value in enumerate(one.values) if at and value.isalpha()]
        if prose and (is_last or one.name != "served-model-name" or len(one.values) > 2):
            options.append(replace(one, values=one.values[: prose[0]], words=one.words[: prose[0] + 1]))
            used += prose[0] + 1
            break
        used += len(one.words)
        # Newer releases refuse `--enforce-eager true`, and no release needs it.
        is_needless = len(one.words) == 2 and one.value.lower() == "true" and _TAKES_NO_VALUE.fullmatch(one.name)
        options.append(replace(one, values=(), words=one.words[:1]) if is_needless else one)
    return positional, options, list(words[used:])


def configured_options(text: str) -> list[CommandOption]:
    """The options in the YAML of `--config`. A malformed file has none, and the server will say why."""
    try:
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError):
        return []
    words = []
    for name, value in settings.items() if isinstance(settings, dict) else ():
        if value is True:
            words.append(f"--{name}")
        elif value is not False and value != []:
            items = value if isinstance(value, list) else [value]
            words += [f"--{name}", *(json.dumps(x, default=str) if isinstance(x, dict) else str(x) for x in items)]
    return read_options(words)


def values_of(options: Iterable[CommandOption], name: str) -> tuple[str, ...] | None:
    """What vLLM ends up with: the last value given. `name` may reach into JSON, as in `a.b`."""
    top, *keys = long_name(name).split(".")
    given = [one for one in options if one.name.partition(".")[0] in (top, f"no-{top}")]
    if not keys and not any("." in one.name for one in given):
        return given[-1].values if given and given[-1].name == top else None
    data: Any = json_of(given, top)
    for key in keys:
        data = data.get(key.replace("-", "_")) if isinstance(data, dict) else None
    return None if data is None else (data if isinstance(data, str) else json.dumps(data),)


def json_of(options: Iterable[CommandOption], name: str) -> dict[str, Any]:
    """Dotted options are merged with each other, and then replace a whole `--name '{...}'`."""
    whole: Any = None
    dotted: dict[str, Any] = {}
    for one in options:
        if one.name == name:
            whole = parse_json(one.value)
        elif one.name.startswith(f"{name}."):
            set_key(dotted, one.flag.removesuffix("+").split(".")[1:], one.value, append=one.flag.endswith("+"))
    return dotted or (whole if isinstance(whole, dict) else {})


def set_key(data: dict[str, Any], keys: Sequence[str], text: str | None, append: bool = False) -> None:
    """`text` is JSON, or else a string. None removes the key."""
    for key in keys[:-1]:
        if not isinstance(data.get(key), dict):
            if text is None:
                return
            data[key] = {}
        data = data[key]
    if text is None:
        data.pop(keys[-1], None)
    elif append:
        earlier = data.get(keys[-1])
        data[keys[-1]] = [*(earlier if isinstance(earlier, list) else []), *text.split(",")]
    else:
        try:
            data[keys[-1]] = json.loads(text)
        except (ValueError, RecursionError):
            data[keys[-1]] = text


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


def _name(found: re.Match[str]) -> str:
    name = (found[1] or _SHORT.get(found[2], f"-{found[2]}")).replace("_", "-")
    if len(name) > 5:
        name = next((whole for whole in _SHORTENED if whole.startswith(name)), name)
    return name + found[3].replace("_", "-")


def _takes(last: CommandOption, word: str) -> bool:
    if last.name == POSITIONAL or (last.values and len(last.words) == 1):  # as in --name=value
        return False
    if "." in last.name:
        return not last.values
    if word.startswith("-") and not re.fullmatch(r"-\d+", word):
        return False
    if _TAKES_NO_VALUE.fullmatch(last.name):  # in old releases, some took a word
        return word.lower() in ("true", "false") and not last.values
    return not last.values or bool(_TAKES_A_LIST.fullmatch(last.name))


def _on_one_line(word: str) -> str:
    return json.dumps(data) if "\n" in word and (data := parse_json(word)) else word
