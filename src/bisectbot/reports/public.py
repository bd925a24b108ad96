"""A result as it may leave this machine. Every comment, page and uploaded log is made from this.

Masking happens when a result is shown, so it covers the results of earlier releases too.
"""

import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel

from ..config.settings import DEFAULT_FILE
from ..model.comparisons import Comparison
from ..model.results import Cause, Reproduction, Result
from ..store.private_values import PrivateValues, noted_values
from ..system.home import Home
from ..system.logs import read_tail
from .masking import Masker
from .scrubbing import MASK, spellings

Value = TypeVar("Value")
# These fields hold ids, our own keywords, or the repository's own text. Any other is masked.
_AS_THEY_ARE = {
    *("id", "outcome", "kind", "ending", "verdict", "state", "revert_of"),
    *("culprit", "candidates", "after", "parents", "commit", "donor"),
    *("commits", "changed_files", "hunks", "revert"),
    *("logs", "build_log", "probe_log", "server_log", "reproduction"),
}
_OUR_COMMAND = re.compile(r"(?<=`)bisectbot [^`]+(?=`)")


class Public:
    """`result` is the masked result. Other text about the same search goes through the methods."""

    def __init__(self, result: Result, embed_files: bool = False) -> None:
        self.masker = masker_of(result.id)
        self._logs = Path(result.logs)
        # The first pass finds the values, so that the second masks each wherever it stands.
        self._what_was_typed(result, embed_files)
        typed = self._what_was_typed(result, embed_files)
        self.result = self.masked(result).but(good=result.good, bad=result.bad, **typed)

    def masked(self, value: Value) -> Value:
        """A copy of a text, or of a stored value such as an analysis."""
        masked: Value = with_texts_changed(value, self._sentence)
        return masked

    def log(self, name: str, limit: int) -> str:
        """The end of a log. Cut it further only after this, so that no secret loses its label."""
        return self.masker.text(read_tail(self._logs / name, limit))

    def _sentence(self, text: str) -> str:
        return self.masker.text(_OUR_COMMAND.sub(lambda line: self.masker.command(line[0]), text))

    def _what_was_typed(self, result: Result, embed_files: bool) -> dict[str, Any]:
        masker, recipe = self.masker, result.reproduction
        is_a_command = f" -- {result.probe}" in result.command
        return {
            "command": self._line(result.command),
            "probe": self._line(result.probe) if is_a_command else masker.text(result.probe),
            "params": {name: masker.value(name, value) for name, value in result.params.items()},
            "causes": tuple(map(self._cause, result.causes)),
            "comparison": result.comparison and self._comparison(result.comparison),
            "reproduction": recipe and self._recipe(recipe, embed_files),
        }

    def _line(self, line: str) -> str:
        return self.masker.only_secrets(self.masker.command(line))

    def _comparison(self, comparison: Comparison) -> Comparison:
        rows = (row.but(command=row.command and self._line(row.command)) for row in comparison.rows)
        return self.masked(comparison.but(rows=tuple(rows)))

    def _cause(self, cause: Cause) -> Cause:
        name = cause.name if cause.kind in ("env", "build_env", "params") else "packages"
        good = cause.good and self.masker.value(name, cause.good)
        bad = cause.bad and self.masker.value(name, cause.bad)
        return cause.but(good=good, bad=bad)

    def _recipe(self, recipe: Reproduction, embed_files: bool) -> Reproduction:
        files, wanted = {}, (str(DEFAULT_FILE), _probe_file(recipe.search))
        for name, text in recipe.files.items():
            is_config = name == str(DEFAULT_FILE)
            shown = self._config(text) if is_config else self.masker.source(text)
            if embed_files or name in wanted:
                files[name] = shown
        return recipe.but(
            files=files,
            missing=(*(name for name in recipe.files if name not in files), *recipe.missing),
            exports=tuple(map(self._line, recipe.exports)),
            checks=tuple(map(self._line, recipe.checks)),
            search=self._line(recipe.search),
        )

    def _config(self, text: str) -> str:
        try:
            config = self.masker.data("", yaml.safe_load(text))
        except yaml.YAMLError:
            return MASK
        return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=200)


def with_texts_changed(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, tuple):
        return tuple(with_texts_changed(item, change) for item in value)
    if isinstance(value, dict):
        return {key: with_texts_changed(item, change) for key, item in value.items()}
    if isinstance(value, BaseModel):
        fields = {name: item for name, item in value if name not in _AS_THEY_ARE}
        return value.model_copy(update=with_texts_changed(fields, change))
    return value


def copy_logs(result: Result, source: Path, target: Path) -> None:
    """Masked copies of a search's logs, and of those that it took over from other searches."""
    masker = Public(result).masker
    target.mkdir(parents=True, exist_ok=True)
    own = {log.name for log in source.glob("*.log")}
    for name in sorted(own | _log_names(result)):
        with suppress(FileNotFoundError):
            text = masker.text((source / name).read_text("utf-8", "replace"))
            (target / name.removeprefix("../").replace("/", "-")).write_text(text, "utf-8")


def masker_of(search_id: str) -> Masker:
    """It also knows the values that the search noted in its logs."""
    masker = Masker()
    for value, is_secret in noted_values(Home.default().logs(search_id)).items():
        (masker.secrets if is_secret else masker.unknown).add(value)
    return masker


def private_values(command: str, files: Iterable[str]) -> PrivateValues:
    """Those of the shell, the configuration, the command and the files' texts, however a program may echo them."""
    masker = Masker()
    masker.command(command)
    for text in files:
        masker.source(text)
    kinds = ((masker.unknown, False), (masker.secrets, True))
    return {spelling: is_secret for values, is_secret in kinds for value in values for spelling in spellings(value)}


def _log_names(result: Result) -> set[str]:
    logs = ((run.build_log, run.server_log, run.probe_log) for run in result.runs)
    return {name for names in logs for name in names if name}


def _probe_file(search: str) -> str | None:
    """The file that the line gives as its probe, or runs as its command."""
    try:
        words = shlex.split(search)
    except ValueError:
        return None
    if "--" in words:
        command = words[words.index("--") + 1 :]
        if command and re.fullmatch(r"(\S*/)?(python[\d.]*|(ba)?sh|pytest)", command[0]):
            command = command[1:]
    else:
        command = words[words.index("--probe") + 1 :] if "--probe" in words else []
    return command[0].removeprefix("./").partition("::")[0] if command else None
