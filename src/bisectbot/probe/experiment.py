"""What to run at each commit, where it runs, and what a run leaves behind."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..model.request import Criterion
from ..serving.command import ServerCommand
from ..system.processes import Finished
from ..text import digest
from .header import with_defaults
from .probe import Probe


@dataclass(frozen=True)
class Experiment:
    """A workload with its files read, and the criterion by which its output is read."""

    probe: Probe
    params: Mapping[str, str] = field(default_factory=dict)
    criterion: Criterion = field(default_factory=Criterion)
    sanitize: bool = False
    serve: ServerCommand | None = None
    engine_arguments: frozenset[str] = frozenset()  # parameters that the probe takes without declaring them

    @cached_property
    def digest(self) -> str:
        """Of all that decides what a run shows. Which failures count is decided later, for each search."""
        reading = replace(self.criterion, any_failure=False, tolerate=(), follow_test=None)
        return digest(self.probe.digest, self.params, reading, self.sanitize, self.serve and self.serve.digest)

    @cached_property
    def text(self) -> str:
        """Its commands and scripts."""
        files = [*self.probe.files, *(self.serve.files if self.serve else ())]
        scripts = [file.data.decode(errors="replace") for file in files if file.script]
        words = [word for word in self.probe.words if isinstance(word, str)]
        return "\n".join([*words, self.serve.text if self.serve else "", *scripts])

    @property
    def patterns(self) -> tuple[str, ...]:
        """Of all that is looked for in the output."""
        criterion = self.criterion
        metric = criterion.metric and re.escape(criterion.metric) + r".{0,24}[:=]"
        given = (criterion.bad_if, criterion.good_if, criterion.expect, criterion.metric_regex or metric)
        return tuple(filter(None, given))

    @property
    def is_timing(self) -> bool:
        """A number from a probe that declares nothing may well be a time."""
        header = self.probe.header
        return header.timing and not self._is_untimed if header else self.criterion.metric is not None

    @property
    def minds_neighbours(self) -> bool:
        """Whether other work on the machine could change what it measures."""
        return self.is_timing or (self.criterion.metric is not None and not self._is_untimed)

    @property
    def _is_untimed(self) -> bool:
        return any(self.params.get(name) in values for name, values in self.probe.declared.untimed.items())

    def with_params(self, params: Mapping[str, str]) -> "Experiment":
        if not params:
            return self
        given = {**self.params, **params}
        return replace(self, params=with_defaults(self.probe.header, given, self.probe.name, self.engine_arguments))


@dataclass(frozen=True)
class Stage:
    """A commit that is ready to be probed."""

    commit: str
    checkout: Path
    scratch: Path  # emptied for each run
    state: Path  # lasts for the search
    python: Path
    variables: Mapping[str, str]
    path: Sequence[Path]
    python_path: Sequence[Path]
    writable: Sequence[Path]
    probe_python: Path | None = None  # of the environment that the probe's header asks for
    traced: bool = False
    home: Path | None = None  # lasts for this variant's runs
    environment: Path | None = None  # the folder of `python`'s environment, if we made it
    downloads: Path | None = None  # for the models that are fetched in a sandbox


@dataclass(frozen=True)
class Transcript:
    """What one run printed. Without a server, all three hold the probe's output."""

    done: Finished  # how it ended, with the output in which to look for the cause
    answer: str  # the probe's own output
    everything: str
    server_failed: bool = False  # `done` is then the server's
    while_starting: str = ""  # the server's log, until it was ready
    while_serving: str = ""  # the rest of it
    replies: Mapping[str, int] | None = None  # what it answered the probe, by status
