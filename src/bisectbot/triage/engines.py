"""How the reporter started vLLM: the model, options and variables of one command, call or log line."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from ..probe.variables import is_portable
from ..serving.options import CommandOption, long_name, option, split_options
from .findings import quote
from .literals import UNKNOWN, entries_at
from .mentions import mentions_in
from .models import hub_name, models_named_in
from .posts import Post, is_log_line
from .settings import is_engine_setting, keywords_in
from .shell import TypedCommand, line_before, with_remarks

# Where it was read, the most exact first. `offline` is vLLM with no server.
Source = Literal["command", "log", "flags", "offline", "mention"]
MODEL_PLACEHOLDER = "MODEL"
_CALL = re.compile(r"(?:LLM|EngineArgs)\(|(?<=non-default args: )\{")
_ALL_ARGUMENTS = re.compile(r"(with config:|args: ?Namespace\().*(?:(?<=,)\n.*){0,9}")
_NO_REAL_VALUE = re.compile(r"\$[\w({]|`|<\w[\w /-]*>|(?:^|=)\.\.|…|^\{\{|^\{\w+\}$|^$|[;&|]\s*(?:sudo|docker|podman)")
# As a shell, Python, Compose or Kubernetes sets one.
_VARIABLE_LINE = re.compile(
    r"""(?:^(?:export +|os\.environ\[|[ -]*+)|\{|name: )["']?([A-Z]+_\w+)["'\]]*"""
    r"""(?: ?= ?|: |,?\s+value: )["']?([\w.,-]+)["']?\}?$""",
    re.M | re.A,
)
# What leads up to the flags in a manifest. The model may stand there, with no `vllm serve`.
_MANIFEST = re.compile(r"""(?:command|[aA]rgs):[\s>|\["'-]+([\w.-]*/[\w./-]+)?[\s\\"',-]*$""", re.A)
_NOT_CHOSEN = re.compile(r".*=(?:auto|false|1|0\.9|(?:gptq|awq)_\w+)|swap_space=4|block_size=16")
# Only these have had a `--no-` for long, and any other switch is off unless it is given.
_MAY_BE_ON = ("enable_prefix_caching", "enable_chunked_prefill", "async_scheduling")
_MOST_CALLS = 20
_MOST_VARIABLES = 50


@dataclass(frozen=True)
class EngineSetup:
    source: Source
    model: str | None
    options: list[CommandOption]
    variables: dict[str, str] = field(default_factory=dict)
    post: int = 0
    words: str = ""  # that it was read from
    said_to_work: bool = False
    given_as: str | None = None  # the folder or the bare name in the report, if `model` is a guess or None

    def shell_text(self, program: Sequence[str] = ("vllm", "serve")) -> str:
        """Every word is quoted, so a shell runs this one command whatever the words are.

        With no `program` it is the value of `serve=` in a comment, where the bot gives the address.
        """
        words = [*program, self.model or MODEL_PLACEHOLDER, *(word for one in self.options for word in one.words)]
        words += ["--host", "127.0.0.1"] if program else []  # vLLM's default is every address
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        return " ".join([*variables, shlex.join(words)])


NO_ENGINE = EngineSetup("mention", None, [])


def engine_in(posts: Sequence[Post], commands: Sequence[TypedCommand], clone: Path | None) -> EngineSetup | None:
    """One set-up, whole: the reporter's before another person's, and a command before a log."""
    own = [post for post in posts if post.may_be_by_reporter]
    commands = [one for one in commands if one.post.may_be_by_reporter or one.stance() != "good"]
    commands.sort(key=lambda one: one.start < len(one.post.title))  # a title has room for only a part
    found = [setup for command in commands if (setup := _from_command(command))]
    found += [setup for post in own for setup in (*_from_calls(post), *_from_logs(post))]

    def rank(setup: EngineSetup) -> tuple[bool, bool, int]:
        order = ("command", "log", "flags", "offline", "mention").index(setup.source)
        says_little = setup.source == "mention" or not (setup.model or setup.options)
        return says_little, not posts[setup.post].by_reporter, order

    named = models_named_in(own)
    if not (found or named):
        return None
    best = min(found, key=rank) if found else EngineSetup("mention", None, [], words=named[0])
    if best.source == "mention" or [one.name for one in best.options] == ["config"]:
        listed = [one for one in _listed(posts[0]) if one.name not in {given.name for given in best.options}]
        best = replace(best, source="mention", options=[*best.options, *listed])
    if sum(setup.post == best.post and setup.source == "command" for setup in found) < 2:  # they can be no other's
        best = replace(best, variables=_exports(posts[best.post]) | best.variables)
    names = [*(setup.model for setup in found if setup.model and setup.post == best.post), *named]
    model, is_a_guess = hub_name(best.model, names, posts[best.post].text, clone)
    given_as = best.model or next(iter(names), None)
    return replace(best, model=model, given_as=given_as if is_a_guess or not model else None)


def is_unknown(word: str) -> bool:
    """A variable that the report doesn't set, a placeholder, or a value that would be read as another option."""
    return bool(_NO_REAL_VALUE.search(word) or re.match(r"-[^\d.]", word)) or not word.isprintable()


def _from_command(command: TypedCommand) -> EngineSetup | None:
    positional, options, _ = split_options(command.words)
    given = {one.name: one.value for one in options}
    options = [one for one in options if one.name not in ("model", "model-tag")]
    model = given.get("model") or given.get("model-tag") or (positional if command.kind == "server" else None)
    manifest = _MANIFEST.search(command.post.typed, max(command.start - 300, 0), command.start)
    source: Source | None = "command"
    if command.kind == "server" and (model or "config" in given):
        if not options and not re.search(r"[/\d$<]|^MODEL", model or ""):
            return None  # a sentence such as "vllm serve crashes"
    elif command.kind == "flags" and manifest and (model or manifest[1]):
        model = model or manifest[1]
    elif command.kind == "lm_eval" and model == "vllm":
        settings = keywords_in(given.get("model-args", "").replace("pretrained=", "model="))
        source, model, options = "flags", settings.pop("model", None), _as_options(settings)
    elif command.kind == "offline_benchmark":
        source, options = "offline", [one for one in options if is_engine_setting(one.name)]
    else:
        source = _source_of_flags(command, options) if command.kind in ("server", "flags") else None
    if not source:
        return None
    # "It works on 0.6.0" is about the version, and not about the command.
    works = command.stance() == "good" and not mentions_in(command.remark)
    return EngineSetup(source, _real(model), options, command.variables, command.post.number, command.quoted, works)


def _source_of_flags(command: TypedCommand, options: Sequence[CommandOption]) -> Source | None:
    """Flags that stand alone may be any program's."""
    count = sum(command.kind == "server" or is_engine_setting(one.name) for one in options)
    line = line_before(command.post.typed, command.start)
    # People name the flags that make the bug go away, and vLLM's log suggests one or two.
    if not count or (count < 3 and (command.is_advice or is_log_line(line))):
        return None
    if re.search(r"(?:\.py|python.*-m \S+) *$", line):
        return "offline"
    return "flags" if count > 1 else "mention"


def _real(model: object) -> str | None:
    is_real = isinstance(model, str) and not is_unknown(model) and not model.startswith(("-", MODEL_PLACEHOLDER))
    return str(model) if is_real else None


def _from_logs(post: Post) -> Iterator[EngineSetup]:
    for found in islice(_ALL_ARGUMENTS.finditer(post.text), _MOST_CALLS):
        changed = _chosen(found[0].replace("guided_decoding_backend", ""))  # each release logs its own default
        source: Source = "log" if "Namespace" in found[1] else "offline"
        words = quote(post.text, *found.span())
        yield EngineSetup(source, changed.pop("model", None), _as_options(changed), {}, post.number, words)


def _from_calls(post: Post) -> Iterator[EngineSetup]:
    """A script's call, or the arguments that a server's log gives as a dict."""
    for call in islice(_CALL.finditer(post.text), _MOST_CALLS):
        given, is_logged = entries_at(post.text, call.start()), call[0] == "{"
        if not is_logged and (not given or given.get("served_model_name", "") is None):  # cut off, or a log's own
            given = _chosen(re.sub(r"= ?(?!True|torch\.)[A-Za-z_]", "", post.text[call.end() : call.end() + 1500]))
        models = [_real(given.pop(name, None)) for name in ("model_tag", "model", "")]
        given = {name: value for name, value in given.items() if value is not False or is_logged or name in _MAY_BE_ON}
        if any(models) or any(value != UNKNOWN for value in given.values()):
            model, words = next(filter(None, models), None), quote(post.text, call.start(), call.start() + 150)
            yield EngineSetup("log" if is_logged else "offline", model, _as_options(given), {}, post.number, words)


def _listed(report: Post) -> list[CommandOption]:
    """With no command to go by, the settings that the report lists, as in `max-model-len: 8192` or `TP=4`."""
    text = re.sub(r" ?: | = |(?<=_size) (?=\d)", "=", report.prose.lower().replace("-", "_"))
    in_full = re.sub(r"\b_?([tpd]p)(?: (?=\d)|\b)", lambda short: long_name(short[1]).replace("-", "_") + "=", text)
    settings = _chosen(f"{text}\n{in_full.replace('==', '=')}")
    return _as_options({name: value for name, value in settings.items() if name != "model"})


def _chosen(text: str) -> dict[str, str]:
    """A log also has defaults, and the kernel that vLLM picked. Another release may refuse those as options."""
    return {name: value for name, value in keywords_in(text).items() if not _NOT_CHOSEN.fullmatch(f"{name}={value}")}


def _is_set_for_vllm(line: re.Match[str]) -> bool:
    """A library's variable counts only in a manifest, since `collect_env` prints dozens at the margin."""
    return line[1].startswith("VLLM_") or (line[0].startswith((" ", "{", "name")) and is_portable(line[1], line[2]))


def _exports(post: Post) -> dict[str, str]:
    """vLLM's variables that have a line to themselves, except those that are said to help."""
    lines = islice(filter(_is_set_for_vllm, _VARIABLE_LINE.finditer(post.typed)), _MOST_VARIABLES)
    set_here = [TypedCommand("flags", [], post, *line.span(), {line[1]: line[2]}) for line in lines]
    kept = [one for one in with_remarks(set_here) if not one.is_advice]
    return {name: value for one in kept for name, value in one.variables.items()}


def _as_options(settings: dict[str, object] | dict[str, str]) -> list[CommandOption]:
    options = []
    for keyword in filter(re.compile(r"[a-z]\w*", re.A).fullmatch, settings):
        name, value = keyword.replace("_", "-"), settings[keyword]
        if isinstance(value, bool) or value in ("true", "false"):
            options.append(option(name if str(value).lower() == "true" else f"no-{name}"))
        elif value not in (None, [], {}):
            items = value if isinstance(value, list) else [value]
            options.append(option(name, *(item if isinstance(item, str) else json.dumps(item) for item in items)))
    return options
