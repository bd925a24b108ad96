"""Which executor a request gets."""

import threading
from collections.abc import Callable, Sequence

from ..builds.cache import Cache
from ..history.repository import Repository
from .executor import Executor, MachineSpec
from .machine import Machine, examine_machine
from .ray import joining
from .threads import ThreadExecutor

Notice = Callable[[str], None]
OpenExecutor = Callable[[MachineSpec, Repository, Sequence[str], Cache, Notice, threading.Event], Executor]


def check_machine(spec: MachineSpec, notice: Notice) -> None:
    if spec.ray is None:
        examine_machine(spec, notice)
    else:
        joining.join(spec.ray)


def open_executor(
    spec: MachineSpec,
    repository: Repository,
    commits: Sequence[str],
    cache: Cache,
    notice: Notice,
    cancel: threading.Event,
) -> Executor:
    """The last of `commits` decides the recipe."""
    if spec.ray is not None:
        from .ray.cluster import Cluster  # it imports Ray

        cluster = Cluster(spec, repository, commits, notice, cancel)
        return ThreadExecutor(cluster, spec.jobs, cluster.run, cluster.close)
    machine = Machine(spec, repository, commits[-1], cache, notice)
    executor = ThreadExecutor(machine, spec.jobs, machine.run)
    # A number may be a time, which a compile beside it would change.
    measures = spec.experiment.criterion.metric or spec.experiment.is_timing
    executor.builds_while_probing = spec.jobs == 1 and "gpu" in machine.hardware() and not measures
    return executor
