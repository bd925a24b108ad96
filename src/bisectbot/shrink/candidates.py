"""A workload on its way to being smaller, and how to spell it for the versions of vLLM at hand."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..history.repository import Repository
from ..model.request import Workload
from ..serving.line import ServeLine
from ..serving.model_size import overridden
from ..serving.options import json_of
from ..system.shell import Word, split_commands

SMALL_MODEL = "./small-model"  # the folder that a line writes, where vLLM can't take overrides
_SOURCES = ("engine/arg_utils.py", "envs.py", "config.py", "config/model.py", "config/compilation.py")
_MERGES_NESTED_KEYS = "_apply_dict_overrides"


@dataclass(frozen=True)
class Candidate:
    serve: str
    params: tuple[tuple[str, str], ...] = ()
    command: tuple[str, ...] = ()
    cut: str = "{}"  # JSON: what is overridden in the model's configuration

    @cached_property
    def line(self) -> ServeLine:
        return ServeLine(self.serve)

    def with_line(self, line: ServeLine) -> "Candidate":
        return replace(self, serve=line.text)

    def with_option(self, name: str, *values: str) -> "Candidate":
        return self.with_line(self.line.with_option(name, *values))

    def without_option(self, name: str) -> "Candidate":
        return self.with_line(self.line.without_option(name))

    def with_param(self, name: str, value: str | None) -> "Candidate":
        params = dict(self.params) | {name: value}
        return replace(self, params=tuple((key, text) for key, text in params.items() if text is not None))

    @cached_property
    def client_words(self) -> list[str]:
        """The words of the client's command, or of the text that it gives to `sh -c`."""
        return [word.text for word in self._script_words] or list(self.command)

    def with_client_word(self, index: int, text: str) -> "Candidate":
        if not self._script_words:
            return replace(self, command=(*self.command[:index], text, *self.command[index + 1 :]))
        word, script = self._script_words[index], self.command[-1]
        typed = script[word.start : word.end]
        if re.search("[$`]", re.sub("^'[^']*'$", "", typed)):  # the shell fills a part of it in
            return self
        script = script[: word.start] + shlex.quote(text) + script[word.end :]
        return replace(self, command=(*self.command[:-1], script))

    @cached_property
    def _script_words(self) -> list[Word]:
        if not re.fullmatch(r"(ba|z)?sh -[a-z]*c", " ".join(self.command[:-1])):
            return []
        try:
            return [word for command in split_commands(self.command[-1]) for word in command.words]
        except ValueError:  # the shell will say so
            return []

    def with_cut(self, overrides: Mapping[str, Any]) -> "Candidate":
        """The real weights don't fit a cut model, so it gets dummy ones."""
        if not overrides:
            return self
        cut = json.dumps(overridden(json.loads(self.cut), overrides))
        return replace(self, cut=cut).with_option("load-format", "dummy")


def body_text(body: object) -> str:
    """Readable JSON. Half of a surrogate pair, which may be the very bug, stays an escape."""
    return json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Dialect:
    """What every one of some commits understands, going by the words in their source."""

    words: frozenset[str]

    @classmethod
    def of(cls, repository: Repository, commits: Sequence[str]) -> "Dialect":
        words = []
        for commit in commits:
            files = repository.read([(commit, f"vllm/{name}") for name in _SOURCES])
            words.append(frozenset(re.findall(r"\w+", " ".join(filter(None, files)))))
        return cls(frozenset.intersection(*words))

    def knows(self, name: str) -> bool:
        """An option, one of its keys, or a variable."""
        return name.rpartition(".")[2].removeprefix("no-").replace("-", "_") in self.words


@dataclass(frozen=True)
class Speller:
    """Turns candidates into workloads."""

    original: Workload
    config: Mapping[str, Any]  # the model's; empty if it couldn't be read
    dialect: Dialect

    def workload(self, candidate: Candidate) -> Workload:
        serve = self._serve(candidate)
        return replace(self.original, serve=serve, params=dict(candidate.params), command=candidate.command)

    def config_of(self, candidate: Candidate) -> dict[str, Any]:
        own = json_of(candidate.line.options, "hf-overrides")
        return overridden(overridden(self.config, own), json.loads(candidate.cut))

    def _serve(self, candidate: Candidate) -> str:
        line, cut = candidate.line, json.loads(candidate.cut)
        if not cut:
            return line.text
        is_nested = any(isinstance(value, dict) for value in cut.values())
        if self.dialect.knows(_MERGES_NESTED_KEYS if is_nested else "hf-overrides"):
            overrides = overridden(json_of(line.options, "hf-overrides"), cut)
            return line.with_option("hf-overrides", json.dumps(overrides)).text
        line = self._reading_the_folder(line.without_option("hf-overrides"))
        config = shlex.quote(json.dumps(self.config_of(candidate)))
        return f"mkdir -p {SMALL_MODEL}\nprintf %s {config} > {SMALL_MODEL}/config.json\n{line.text}"

    def _reading_the_folder(self, line: ServeLine) -> ServeLine:
        if self.dialect.knows("hf-config-path"):
            return line.with_option("hf-config-path", SMALL_MODEL)
        model = line.model or ""
        for name in ("tokenizer", "served-model-name"):
            if line.values(name) is None:
                line = line.with_option(name, model)
        return line.with_model(SMALL_MODEL)
