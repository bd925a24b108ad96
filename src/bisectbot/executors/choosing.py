"""Which executor a request gets."""

import threading
from collections.abc import Callable, Sequence

from ..builds.cache import Cache
from ..config.settings import Config
from ..errors import Mistake
from ..history.repository import Repository
from ..images.templates import reference_for
from ..model.request import Request, Setup
from ..probe.experiment import Experiment
from ..system.gpus import has_amd_gpus
from ..system.sandbox import Sandbox
from .executor import Executor, MachineSpec
from .local import LocalExecutor
from .machine import Machine, examine_machine
from .ray import joining
from .slurm.client import Slurm
from .slurm.cluster import SlurmCluster
from .slurm.executor import SlurmExecutor
from .slurm.options import read_options
from .threads import ThreadExecutor

Notice = Callable[[str], None]
OpenExecutor = Callable[[MachineSpec, Repository, Sequence[str], Cache, Notice, threading.Event], Executor]
_JOBS_ON_SLURM = 4  # the wait in the queue is the cost, and jobs wait side by side


def spec_for(setup: Setup, experiment: Experiment, config: Config, sandbox: Sandbox, will_run: bool) -> MachineSpec:
    """A flag comes before the configuration's key of the same name."""
    slurm = config.slurm if setup.slurm is None and setup.ray is None else setup.slurm
    image = setup.image or config.image
    if image and setup.builds != "auto":
        raise Mistake(f"--builds {setup.builds} can't be used with an image, which holds the build.")
    return MachineSpec(
        experiment,
        config.model_copy(update={"slurm": slurm, "image": image}),
        sandbox,
        jobs=setup.jobs or (1 if slurm is None else _JOBS_ON_SLURM),
        will_run=will_run,
        ray=setup.ray,
        native=setup.builds != "none",
        may_borrow=not (isinstance(setup, Request) and setup.no_borrow),
        unlisted_gpus=bool(image) and slurm is None and setup.ray is None and has_amd_gpus(),
    )


def check_settings(config: Config) -> None:
    if config.image:
        reference_for(config.image, "0" * 40)
    for options in (config.slurm, config.slurm_build):
        read_options(options or "")


def check_machine(spec: MachineSpec, notice: Notice) -> None:
    check_settings(spec.config)
    if spec.ray is not None:
        joining.join(spec.ray)
    elif spec.config.slurm is not None:
        if spec.will_run:
            Slurm(spec.sandbox.offered).require()
    else:
        examine_machine(spec, notice)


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
    if spec.config.slurm is not None:
        return SlurmExecutor(SlurmCluster(spec, repository, commits[-1], cache, notice, cancel), spec, notice)
    return LocalExecutor(Machine(spec, repository, commits[-1], cache, notice), spec)
