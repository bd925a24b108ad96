"""Which executor a request gets."""

import threading
from collections.abc import Callable, Sequence

from ..builds.cache import Cache
from ..history.repository import Repository
from .executor import Executor, MachineSpec
from .local import LocalExecutor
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
    return LocalExecutor(Machine(spec, repository, commits[-1], cache, notice), spec)
