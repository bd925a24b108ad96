"""The part of a plan that is about Slurm's jobs and about images."""

from collections import Counter
from dataclasses import dataclass

from ..bisect.costs import Estimate
from ..bisect.space import CommitSpace
from ..builds.cache import Kind
from ..executors.machine import Machine
from ..executors.slurm.executor import SlurmExecutor
from ..images.recipe import ImageRecipe
from ..model.variants import Settings
from .parts import Parts

_RUNS_IN_THE_PROOFS_JOB = 9  # the proof and its checks, for a steady failure


@dataclass(frozen=True)
class SlurmPlan:
    run_jobs: int
    build_jobs: int
    gpus_each: int
    gpu_hours: float


@dataclass(frozen=True)
class ImagePlan:
    own: int  # counts of commits, the ends among them
    borrowed: int
    untestable: int
    download_bytes: float


def slurm_plan(parts: Parts, estimate: Estimate, seconds_a_run: float) -> SlurmPlan | None:
    if not isinstance(parts.executor, SlurmExecutor):
        return None
    gpus = parts.executor.cluster.gpus_each
    alone = max(0.0, estimate.runs - _RUNS_IN_THE_PROOFS_JOB)
    run_jobs = 1 if parts.workloads.own.is_timing else round(alone) + 1
    # One job makes both a commit's environment and its build.
    environments = estimate.entries[Kind.ENVIRONMENT]
    build_jobs = max(environments, sum(estimate.entries.values()) - environments)
    return SlurmPlan(run_jobs, round(build_jobs), gpus, gpus * estimate.runs * seconds_a_run / 3600)


def image_plan(parts: Parts, space: CommitSpace, estimate: Estimate) -> ImagePlan | None:
    machine = parts.executor.machines
    recipe = machine.recipe(Settings())
    if not (isinstance(machine, Machine) and isinstance(recipe, ImageRecipe)):
        return None
    kinds = Counter(recipe.how_each_runs(space.parents).values())
    first, each_other = recipe.download_bytes([space.span.old, space.span.new])
    pulls = estimate.entries[Kind.IMAGE]
    download = pulls * each_other
    if not parts.builds.ready()[Kind.IMAGE]:
        download += first - each_other
    return ImagePlan(kinds["own"], kinds["borrowed"], kinds["untestable"], max(0.0, download))
