"""What each job asks Slurm for."""

import math
import shlex
import sys
from collections.abc import Collection, Iterable
from functools import cached_property

from ...builds.cache import Kind
from ...probe.experiment import Experiment
from ..executor import Durations, MachineSpec
from .client import Partition, Slurm
from .options import SlurmOptions, read_options
from .spool import JobFolder, Order

RUNS_IN_A_PROOFS_JOB = 12  # a steady failure's proof and checks, and a few to spare
_SPARE_SECONDS = 300  # to start, check out and clean up
_UNKNOWN_RUN_SECONDS = 3600
_TIMES_A_TYPICAL_BUILD = 3
_LEAST_BUILD_SECONDS = 900
_CPUS_OF_A_BUILD = 16
_CPUS_BESIDE_THE_WORKERS = 2  # vLLM's front end and its engine


class Sizing:
    def __init__(self, spec: MachineSpec, slurm: Slurm, needs_a_gpu: bool) -> None:
        """`needs_a_gpu`: even a probe that declares nothing takes one."""
        self._spec, self._slurm, self._needs_a_gpu = spec, slurm, needs_a_gpu
        self._for_runs = read_options(spec.config.slurm or "")
        of_builds = spec.config.slurm_build
        self._for_builds = self._for_runs if of_builds is None else read_options(of_builds)

    def gpus(self, experiment: Experiment) -> int:
        return max(self._spec.gpus_needed(experiment), self._for_runs.gpus, int(self._needs_a_gpu))

    def build_seconds(self, kinds: Iterable[Kind], durations: Durations | None) -> float:
        typical = sum(map(durations.of_making, kinds)) if durations else 0.0
        return max(_LEAST_BUILD_SECONDS, _TIMES_A_TYPICAL_BUILD * typical)

    def run_seconds(self, timeout: float | None, runs: int, durations: Durations | None) -> float:
        """The last run may be a hang, which only our own limit can show."""
        typical = durations.of_a_run() if durations else 0.0
        return (runs - 1) * typical + (timeout or _UNKNOWN_RUN_SECONDS)

    def minutes(self, role: str, seconds: float, times_cut_short: int = 0) -> int:
        options = self._options(role)
        if options.minutes is not None and options.minutes < math.inf:
            return math.ceil(options.minutes)
        wanted = math.ceil((seconds + _SPARE_SECONDS) * 2**times_cut_short / 60)
        return int(min(wanted, self._partition(role).most_minutes))

    def words(self, order: Order, avoiding: Collection[str] = ()) -> list[str]:
        options = self._options(order.role)
        words = [*options.words, "--nodes=1", f"--time={order.minutes}"]
        if order.gpus:
            words += options.gpu_words
        if resources := options.gres(order.gpus):
            words.append(f"--gres={resources}")
        if not any(word.startswith(("--cpus-per-task", "--cpus-per-gpu")) for word in words):
            words.append(f"--cpus-per-task={self._cpus(order)}")
        if order.node or options.nodes:
            words.append(f"--nodelist={order.node or options.nodes}")
        if options.excluded or avoiding:
            words.append(f"--exclude={','.join(filter(None, [options.excluded, *avoiding]))}")
        return words

    def submit(self, order: Order, folder: JobFolder, avoiding: Collection[str] = ()) -> None:
        output = str(folder.output).replace("%", "%%")
        own = [
            f"--job-name={folder.name}",
            f"--output={output}",
            "--open-mode=append",
            "--export=ALL",
        ]
        worker = [sys.executable, "-P", "-m", f"{__package__}.worker", str(folder.path)]
        self._slurm.submit([*self.words(order, avoiding), *own], f"#!/bin/sh\nexec {shlex.join(worker)}\n")

    def _cpus(self, order: Order) -> int:
        """Slurm's own default, one, would starve a compiler or a server."""
        wanted = _CPUS_OF_A_BUILD if order.role == "build" else _CPUS_BESIDE_THE_WORKERS + order.gpus
        return min(wanted, self._partition(order.role).cpus)

    def _options(self, role: str) -> SlurmOptions:
        return self._for_builds if role == "build" else self._for_runs

    def _partition(self, role: str) -> Partition:
        return self._partitions[role == "build"]

    @cached_property
    def _partitions(self) -> list[Partition]:
        return [self._slurm.partition(one.partition) for one in (self._for_runs, self._for_builds)]
