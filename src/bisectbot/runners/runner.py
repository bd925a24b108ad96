"""What a runner is."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..builds.cache import Kind
from ..builds.recipe import BuildMode
from ..observations import Observation


@dataclass(frozen=True)
class Job:
    commit: str
    builds: BuildMode = "auto"
    timeout: float | None = None
    environment_of: str | None = None  # another commit, whose requirements to use
    cold: str | None = None  # a name for a build made anew, with no help from any cache
    build_only: bool = False
    list_packages: bool = False


@dataclass(frozen=True)
class Errand:
    """Whom a job reports to."""

    search_id: str
    logs: Path  # the start of the logs' names
    cancel: threading.Event
    activity: Callable[[str], None]

    def log(self, kind: str) -> Path:
        return self.logs.with_name(f"{self.logs.name}-{kind}.log")


class Runner(Protocol):
    def hardware(self) -> dict[str, str]:
        """Results are compared only while this stays the same."""

    def ready(self) -> Mapping[Kind, set[str]]:
        """The keys of what is cached."""

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for whatever a build or a probe would find missing."""

    def run(self, job: Job, errand: Errand) -> Observation:
        """Called from several threads. A broken commit is an observation; a broken machine raises."""
