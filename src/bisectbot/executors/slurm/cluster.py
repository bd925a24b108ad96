"""What the driver knows of the cluster before its first task."""

import copy
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from ...builds.cache import Cache
from ...builds.recipes import known_project
from ...errors import MachineFault
from ...history.repository import Repository
from ...model.variants import Settings
from ...system.gpus import Gpu
from ...text import digest
from ..executor import MachineSpec
from ..machine import Machine
from .client import Slurm, TryLater
from .jobs import Jobs
from .sizing import Sizing
from .spool import Order, Spool, load, save
from .survey import ASSUMED, survey

_NO_GPU_FOR_VLLM = (
    "nvidia-smi lists no GPU in a Slurm job that was given one. For AMD's GPUs use --image, and to "
    "search on the CPU set `target: cpu`."
)


class SlurmCluster:
    def __init__(
        self,
        spec: MachineSpec,
        repository: Repository,
        commit: str,
        cache: Cache,
        notice: Callable[[str], None],
        cancel: threading.Event,
    ) -> None:
        config = spec.config
        is_vllm = known_project(repository.path, commit) is not None
        builds_vllm = is_vllm and not config.build and not config.image
        needs_a_gpu = is_vllm and (config.target == "cuda" or (config.target == "auto" and spec.native))
        self.slurm = Slurm(spec.sandbox.offered)
        self.sizing = Sizing(spec, self.slurm, needs_a_gpu)
        self.spool = Spool(cache.root)
        self.jobs = Jobs(self.slurm, self.sizing, self.spool, notice)
        self.gpus_each = self.sizing.gpus(spec.experiment)
        self._survey = self.spool.notes / f"gpus-{digest(config.slurm)}"

        # Slurm gives out the GPUs.
        variables = {name: value for name, value in config.env.items() if name != "CUDA_VISIBLE_DEVICES"}
        spec = replace(spec, config=config.model_copy(update={"env": variables}), gpus=())
        self._order = Order("run", 0, 0, _to_send(spec), _without_listener(repository), commit, cache.root)
        self.spool.open()
        if spec.will_run:
            self.try_out()
        if self.gpus_each:
            gpus = self._find_gpus(spec.will_run, notice, cancel)
            if builds_vllm and needs_a_gpu and not gpus:
                self.forget_the_survey()
                raise MachineFault(_NO_GPU_FOR_VLLM)
            spec = replace(spec, gpus=gpus[:1] * self.gpus_each, unlisted_gpus=not gpus)
        self.machine = Machine(spec, repository, commit, cache, notice)
        recipe = digest(self.machine.recipe(Settings()).identity())
        self._order = replace(self._order, spec=_to_send(spec), recipe=recipe)

    def order(self, role: Literal["survey", "build", "run"], gpus: int, minutes: int) -> Order:
        return replace(self._order, role=role, gpus=gpus, minutes=minutes)

    def try_out(self) -> None:
        """Raise now if Slurm would refuse a run."""
        self.slurm.require()
        order = self.order("run", self.gpus_each, self.sizing.minutes("run", 0))
        with suppress(TryLater):
            self.slurm.try_out(self.sizing.words(order))

    def forget_the_survey(self) -> None:
        self._survey.unlink(missing_ok=True)

    def _find_gpus(self, will_run: bool, notice: Callable[[str], None], cancel: threading.Event) -> tuple[Gpu, ...]:
        gpus: tuple[Gpu, ...] | None = load(self._survey)
        if gpus is not None:
            return gpus
        if not will_run:
            notice(f"No job has run with these Slurm options yet, so its GPU is taken to be an {ASSUMED.name}.")
            return (ASSUMED,)
        order = self.order("survey", self.gpus_each, self.sizing.minutes("survey", 0))
        try:
            gpus = survey(self.jobs, order, notice, cancel)
        finally:
            self.jobs.close()
        save(self._survey, gpus)
        return gpus


def _to_send(spec: MachineSpec) -> MachineSpec:
    """The shell's variables travel with the job itself, and are never written to disk by us."""
    return replace(spec, sandbox=replace(spec.sandbox, shell=None))


def _without_listener(repository: Repository) -> Repository:
    sent = copy.copy(repository)
    sent.notice = print
    return sent
