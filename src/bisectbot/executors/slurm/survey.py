"""Which GPUs a job gets. The driver must know them to plan builds, so one short job looks."""

import threading
import time
from collections.abc import Callable

from packaging.version import Version

from ...errors import Cancelled, MachineFault
from ...system.gpus import Gpu
from .jobs import Jobs, SlurmJob, never_began
from .spool import DONE, Order

# For a plan, before any job has run.
ASSUMED = Gpu("0", "GPU-assumed", "NVIDIA H100", Version("9.0"), 80.0, "580.65.06")
_MOST_TRIES = 10
_POLL_SECONDS = 0.1


def survey(jobs: Jobs, order: Order, notice: Callable[[str], None], cancel: threading.Event) -> tuple[Gpu, ...]:
    """Empty for GPUs that nvidia-smi doesn't list, such as AMD's."""
    notice("A short Slurm job looks at the cluster's GPUs. The answer is kept for later searches.")
    failures = 0
    for _ in range(_MOST_TRIES):
        job = jobs.start(order, "survey")
        said = _wait_for(job, jobs, notice, cancel)
        gpus: tuple[Gpu, ...] | None = job.folder.read("gpus")
        node = job.folder.read("node")
        failures += job.ending == "FAILED" and not node
        if failures > 1:
            raise never_began(job)
        job.folder.withdraw("survey")
        if gpus is not None:
            return gpus
        if said not in (None, DONE):
            jobs.avoid(node, str(said))
    if jobs.unfit:
        raise jobs.no_node_fits()
    raise MachineFault(f"Slurm ended {_MOST_TRIES} jobs in a row before they had done anything.")


def _wait_for(job: SlurmJob, jobs: Jobs, notice: Callable[[str], None], cancel: threading.Event) -> str | None:
    """What the job said as it left, if it left by itself."""
    reason = "None"
    while not job.ending and job.folder.read("ended") is None:
        if cancel.is_set():
            raise Cancelled("Cancelled.")
        time.sleep(_POLL_SECONDS)
        jobs.refresh()
        if job.waits_for_a_lost_node:
            jobs.dismiss(job)
        elif job.queued and job.is_pending and job.queued.reason != reason:
            reason = job.queued.reason
            notice(f"{job.why_waiting()}.")
    said: str | None = job.folder.read("ended")
    return said
