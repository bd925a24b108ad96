"""What a runner is."""

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..builds.cache import Kind
from ..builds.recipe import BuildMode, Outline
from ..config.settings import Config
from ..observations import Observation
from ..probing.running import Experiment
from ..system.sandbox import SECRET_NAME, Sandbox

# The shell's variables that change what vLLM does, and so what a verdict means.
_SHAPES_A_RUN = re.compile(r"(VLLM|TORCH|PYTORCH|TRITON|NCCL)_\w+|CUDA_LAUNCH_BLOCKING")


def shell_settings() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if _SHAPES_A_RUN.fullmatch(name) and not SECRET_NAME.search(name)
    }


@dataclass(frozen=True)
class Job:
    commit: str
    builds: BuildMode = "auto"
    timeout: float | None = None
    environment_of: str | None = None  # another commit, whose requirements to use
    cold: str | None = None  # a name for a build made anew, with no help from any cache
    build_only: bool = False
    list_packages: bool = False
    compared_for: str | None = None  # jobs for the same suspect share a machine, or a bad one could pass for it


@dataclass(frozen=True)
class Assignment:
    """What a machine must know to test commits."""

    experiment: Experiment
    config: Config
    sandbox: Sandbox
    jobs: int = 1
    will_run: bool = True  # False for a plan, which needs no GPU

    @property
    def timing(self) -> bool:
        """A number from a probe that declares nothing may well be a time."""
        header = self.experiment.probe.header
        return header.timing if header else self.experiment.metric is not None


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
    @property
    def recipe(self) -> Outline: ...

    def hardware(self) -> dict[str, str]:
        """Results are compared only while this stays the same."""

    def ready(self) -> Mapping[Kind, set[str]]:
        """The keys of what is cached."""

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for whatever a build or a probe would find missing."""

    def run(self, job: Job, errand: Errand) -> Observation:
        """Called from several threads. A broken commit is an observation; a broken machine raises."""
