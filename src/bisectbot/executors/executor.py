"""What the loop needs from wherever jobs run: to submit one, to ask after it, and to cancel it."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ..builds.cache import Kind
from ..builds.environments import name_of
from ..builds.recipe import RecipeInfo
from ..config.settings import Config
from ..model.observations import Observation
from ..model.variants import Job, Settings, Variant
from ..probe import needs
from ..probe.experiment import Experiment
from ..system.gpus import Gpu
from ..system.sandbox import Sandbox


@dataclass(frozen=True)
class MachineSpec:
    """What a machine must know before it gets its first job."""

    experiment: Experiment  # the request's own, which says what hardware is needed
    config: Config
    sandbox: Sandbox
    jobs: int = 1
    will_run: bool = True  # False for a plan, which needs no GPU
    ray: str | None = None
    native: bool = True  # False for `--builds none`
    may_borrow: bool = True  # False for `--no-borrow`
    gpus: tuple[Gpu, ...] | None = None  # another machine's, to plan and build for
    unlisted_gpus: bool = False  # runs get GPUs that nvidia-smi doesn't list, so we lend none
    node: str = ""  # its name, where several machines share the cache

    def varied(self, settings: Settings) -> "MachineSpec":
        config = self.config
        pinned = set(map(name_of, settings.packages))
        changes: dict[str, object] = {
            "packages": [*(pin for pin in config.packages if name_of(pin) not in pinned), *settings.packages],
            "build_env": config.build_env | settings.build_env,
            "env": config.env | settings.env,
        }
        if settings.build_each_commit and config.build:
            changes["build"] = config.build.model_copy(update={"inputs": []})
        experiment = self.experiment.with_params(settings.params)
        return replace(self, config=config.model_copy(update=changes), experiment=experiment)

    def gpus_needed(self, experiment: Experiment) -> int:
        """On a CPU, a server's parallel sizes count processes."""
        if self.unlisted_gpus:
            return 0
        serve = None if self.config.target == "cpu" else experiment.serve
        return needs.gpus_needed(experiment.probe, experiment.params, serve)


@dataclass(frozen=True)
class Submission:
    """A job with all that it takes to run it. It can be pickled."""

    job: Job
    experiment: Experiment  # the variant's workload, with its files read
    search_id: str
    logs: Path  # the start of its logs' names

    def log(self, kind: str) -> Path:
        return self.logs.with_name(f"{self.logs.name}-{kind}.log")


@dataclass(frozen=True)
class JobHandle:
    """How a running job says what it is doing, and learns that it should stop."""

    cancel: threading.Event
    activity: Callable[[str], None]


@dataclass(frozen=True)
class JobState:
    doing: str = ""  # as shown in the progress
    observation: Observation | None = None  # once the job has ended


class Machines(Protocol):
    """What a search must know of the machines behind an executor, to plan its runs."""

    def recipe(self, settings: Settings) -> RecipeInfo: ...

    def hardware(self) -> dict[str, str]:
        """Results are compared only while this stays the same."""

    def ready(self) -> Mapping[Kind, set[str]]:
        """The keys of what is cached."""

    def check(self, settings: Settings, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for whatever a build or a probe would find missing."""


class Durations(Protocol):
    """Typical seconds, as measured so far."""

    def of_making(self, kind: Kind) -> float: ...

    def of_a_run(self) -> float: ...


class Executor(ABC):
    """Only the loop's thread calls it."""

    durations: Durations | None = None
    builds_while_probing = False  # one job at a time has a GPU, which leaves the processors free for a build

    def __init__(self, machines: Machines, jobs: int) -> None:
        self.machines = machines
        self.jobs = jobs

    def capacity(self, variant: Variant) -> int:
        """How many runs like this one may be under way at once."""
        return self.jobs

    def shortcuts(self) -> Sequence[tuple[str, ...]] | None:
        """Its cheaper ways to run the request's workload, as a variant's `shortcuts`. The cheapest comes first.

        None if it can't tell until a run has downloaded the model.
        """
        return ()

    @abstractmethod
    def submit(self, submission: Submission) -> str:
        """Start the job, and return its ticket. The ticket is stored, so a later process may ask after it."""

    @abstractmethod
    def poll(self, ticket: str) -> JobState:
        """A broken commit gives an observation, and a broken machine raises `MachineFault`.

        It raises `Cancelled` for a job that was cancelled or lost, and for a ticket that it doesn't know.
        The loop then submits the job again if it still matters.
        """

    @abstractmethod
    def cancel(self, ticket: str) -> None:
        """The loop goes on polling until the job has ended."""

    def clock(self) -> float:
        """Seconds since any fixed moment. A simulation has a time of its own."""
        return time.monotonic()

    def wait(self, seconds: float) -> None:
        """Pause between two rounds of polls. It may return early when there is news."""
        time.sleep(seconds)

    def close(self) -> None:  # noqa: B027 (most executors hold nothing)
        pass
