"""What to run at each commit, where it runs, and what a run leaves behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..serving.command import ServerCommand
from ..system.processes import Finished
from .probe import Probe


@dataclass(frozen=True)
class Experiment:
    """What is the same at every commit."""

    probe: Probe
    params: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    expect: str | None = None
    sanitize: bool = False
    bad_if: str | None = None
    good_if: str | None = None
    metric_regex: str | None = None
    serve: ServerCommand | None = None
    engine_arguments: frozenset[str] = frozenset()  # parameters that the probe takes without declaring them

    @property
    def additions(self) -> list[object]:
        """For a search's key: the options that came after the first release, only if one is used."""
        options = [self.bad_if, self.good_if, self.metric_regex, self.serve and self.serve.digest]
        return [options] if any(options) else []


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
    downloads: Path | None = None  # for the models that are fetched in a sandbox


@dataclass(frozen=True)
class Transcript:
    """What one run printed. Without a server, all three hold the probe's output."""

    done: Finished  # how it ended, with the output in which to look for the cause
    answer: str  # the probe's own output
    everything: str
    server_failed: bool = False  # `done` is then the server's
