"""The interface of a runner, which builds and probes a variant, and the jobs that it is given."""

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ..builds.cache import Kind
from ..builds.environments import name_of
from ..builds.recipe import Outline
from ..config.settings import Config
from ..model.observations import Observation
from ..model.variants import Purpose, Settings, Variant
from ..probe import needs
from ..probe.experiment import Experiment
from ..probe.header import with_defaults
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
    variant: Variant
    purpose: Purpose  # runs for the same suspect share a machine, or a bad machine could pass for a bad commit
    timeout: float | None = None
    build_only: bool = False  # and list the environment's packages
    improvised: bool = False  # we chose these settings, so if they are refused the run is only untestable
    resolve_only: bool = False  # settle its environment's versions, and install nothing


@dataclass(frozen=True)
class Assignment:
    """What a machine must know to test commits."""

    experiment: Experiment
    config: Config
    sandbox: Sandbox
    jobs: int = 1
    will_run: bool = True  # False for a plan, which needs no GPU
    ray: str | None = None
    native: bool = True  # False for `--builds none`

    def varied(self, settings: Settings) -> "Assignment":
        config, probe = self.config, self.experiment.probe
        pinned = set(map(name_of, settings.packages))
        changes: dict[str, object] = {
            "packages": [*(pin for pin in config.packages if name_of(pin) not in pinned), *settings.packages],
            "build_env": config.build_env | settings.build_env,
            "env": config.env | settings.env,
        }
        if settings.build_each_commit and config.build:
            changes["build"] = config.build.model_copy(update={"inputs": []})
        given = {**self.experiment.params, **settings.params}
        params = with_defaults(probe.header, given, probe.name, self.experiment.engine_arguments)
        return replace(
            self, config=config.model_copy(update=changes), experiment=replace(self.experiment, params=params)
        )

    @property
    def gpus_needed(self) -> int:
        """On a CPU, a server's parallel sizes count processes."""
        serve = None if self.config.target == "cpu" else self.experiment.serve
        return needs.gpus_needed(self.experiment.probe, self.experiment.params, serve)

    @property
    def timing(self) -> bool:
        """A number from a probe that declares nothing may well be a time."""
        header = self.experiment.probe.header
        return header.timing if header else self.experiment.metric is not None


@dataclass(frozen=True)
class JobHandle:
    """Where a job puts its logs and says what it is doing, and what stops it."""

    search_id: str
    logs: Path  # the start of the logs' names
    cancel: threading.Event
    activity: Callable[[str], None]

    def log(self, kind: str) -> Path:
        return self.logs.with_name(f"{self.logs.name}-{kind}.log")


class Runner(Protocol):
    @property
    def recipe(self) -> Outline: ...

    def varied(self, settings: Settings) -> "Runner":
        """The same machines, to ask about these settings. `run` takes its settings from the job."""

    def hardware(self) -> dict[str, str]:
        """Results are compared only while this stays the same."""

    def ready(self) -> Mapping[Kind, set[str]]:
        """The keys of what is cached."""

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for whatever a build or a probe would find missing."""

    def run(self, job: Job, handle: JobHandle) -> Observation:
        """Called from several threads. A broken commit is an observation; a broken machine raises."""

    def close(self) -> None: ...
