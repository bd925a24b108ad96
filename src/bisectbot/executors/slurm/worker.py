"""What a Slurm job runs: `python -m bisectbot.executors.slurm.worker JOB_FOLDER`."""

import os
import platform
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from ...builds.cache import Cache
from ...errors import BisectbotError, MachineFault
from ...model.observations import Observation
from ...model.variants import Settings
from ...system.cancelling import Cancel
from ...system.gpus import driver_fault, has_amd_gpus, visible_gpus
from ...system.processes import why_no_sandbox
from ...text import digest, plural
from ..executor import JobHandle, MachineSpec, Submission
from ..machine import Machine
from .client import Slurm
from .interference import Interference
from .spool import DONE, ELSEWHERE, OUT_OF_MEMORY, JobFolder, Order, Spool, Task, load

_LINGER_SECONDS = 60  # for the next run of a proof
_POLL_SECONDS = 0.1
_SPARE_SECONDS = 30
_KILLED = (-9, -15, 137, 143)  # exit statuses
_OTHER_TOOLS = (
    "The node {node} has other compilers, Python or build settings than the driver. Its builds are "
    "sound, but can't be foreseen, so each run waits for a build job first."
)


class Worker:
    def __init__(self, folder: JobFolder, order: Order) -> None:
        self._folder, self._order = folder, order
        self._node = os.environ.get("SLURMD_NODENAME") or platform.node()
        self._interference = Interference(Slurm(os.environ), folder.name)
        self._deadline = time.monotonic() + 60 * order.minutes
        self._machines: dict[str, Machine] = {}
        self._notices: list[str] = []

    def work(self) -> None:
        folder, order = self._folder, self._order
        if order.node and order.node != self._node:  # it was requeued
            folder.write("ended", ELSEWHERE)
            return
        if order.lane:
            folder.write("order", replace(order, node=self._node))
        folder.write("node", self._node)
        _keep_to_our_gpus(order)
        os.environ.pop("SLURM_JWT", None)  # with it, tested code could submit jobs as the user
        if problem := self._unfit():
            folder.write("ended", problem)
            return
        if order.role == "survey":
            folder.write("gpus", tuple(visible_gpus()))
        else:
            self._do_tasks()
        if not self._interference.stopping.is_set():
            folder.write("ended", DONE)

    def _unfit(self) -> str | None:
        order = self._order
        if order.spec.sandbox.confine and (problem := why_no_sandbox()):
            return f"it can't keep secrets from tested code, since its sandbox doesn't work: {problem}"
        if not order.gpus:
            return None
        if fault := driver_fault():
            return f"nvidia-smi fails: {fault}"
        if not order.spec.gpus:
            return None
        own, expected = visible_gpus(), order.spec.gpus[0]
        if len(own) < order.gpus:
            return f"the job sees {plural(len(own), 'GPU')}, and asked for {order.gpus}"
        for gpu in own:
            if (gpu.name, gpu.driver) != (expected.name, expected.driver):
                return (
                    f"it has {gpu.name} with driver {gpu.driver}, "
                    f"and this search runs on {expected.name} with driver {expected.driver}"
                )
        return None

    def _do_tasks(self) -> None:
        longest, idle_since = 0.0, time.monotonic()
        linger = _LINGER_SECONDS if self._order.lane else 0
        while not self._interference.stopping.is_set():
            tickets, now = self._folder.undone(), time.monotonic()
            if longest and now + 2 * longest + _SPARE_SECONDS > self._deadline:
                return  # the driver gives the rest to a new job on this node
            if tickets:
                self._do(tickets[0])
                idle_since = time.monotonic()
                longest = max(longest, idle_since - now)
            elif now >= idle_since + linger:
                return
            else:
                time.sleep(_POLL_SECONDS)

    def _do(self, ticket: str) -> None:
        interference, cancel = self._interference, Cancel(self._interference.stopping)
        task: Task | None = load(Spool(self._order.cache).tasks / ticket)
        if task is None:
            self._folder.withdraw(ticket)
            return
        interference.begin()
        handle = JobHandle(cancel, lambda doing: self._folder.write(f"{ticket}.doing", doing))
        handle.activity("checking out")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self._run, task.submission, handle)
            while not wait([running], _POLL_SECONDS).done:
                if ticket not in self._folder.wanted():
                    cancel.set()
        outcome = running.result()
        if cancel.is_set():
            return
        was_killed = isinstance(outcome, Observation) and outcome.status in _KILLED and not outcome.timed_out
        if interference.is_ending(was_killed):
            interference.stopping.set()
        elif interference.killed_for_memory():
            self._folder.write(f"{ticket}.outcome", OUT_OF_MEMORY)
        elif not interference.was_suspended:  # or else its times are wrong, so it is made again
            self._folder.write("notices", self._notices)
            self._folder.write(f"{ticket}.outcome", outcome)

    def _run(self, submission: Submission, handle: JobHandle) -> Observation | BisectbotError:
        job = submission.job
        if self._order.role == "build" and not job.resolve_only:
            submission = replace(submission, job=replace(job, build_only=True))
        try:
            for kind in ("probe", "server"):  # of an attempt that Slurm ended
                submission.log(kind).unlink(missing_ok=True)
            seen = self._machine(submission).run(submission, handle)
        except BisectbotError as error:
            return MachineFault(f"On {self._node}: {error}") if isinstance(error, MachineFault) else error
        except OSError as error:
            return MachineFault(f"On {self._node}: {error}")
        except Exception:
            return MachineFault(f"bisectbot itself failed on {self._node}:\n{traceback.format_exc()}")
        return seen.but(machine=seen.machine and seen.machine | {"node": self._node})

    def _machine(self, submission: Submission) -> Machine:
        order, key = self._order, submission.experiment.digest
        if key not in self._machines:
            spec = self._spec(submission)
            machine = Machine(spec, order.repository, order.commit, Cache(order.cache), self._notices.append)
            if digest(machine.recipe(Settings()).identity()) != order.recipe:
                self._notices.append(_OTHER_TOOLS.format(node=self._node))
            self._machines[key] = machine
        return self._machines[key]

    def _spec(self, submission: Submission) -> MachineSpec:
        """A build is for the GPUs that the survey found, and a run has its own."""
        spec = replace(self._order.spec, experiment=submission.experiment, jobs=1, node=self._node)
        return replace(spec, will_run=False) if self._order.role == "build" else replace(spec, gpus=None)


def _keep_to_our_gpus(order: Order) -> None:
    """Without cgroups a job sees every GPU. With GPUs, Slurm sets each maker's variable."""
    if not order.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif has_amd_gpus():  # AMD's libraries would apply both, one after the other
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    else:  # Ray refuses to start with it
        os.environ.pop("ROCR_VISIBLE_DEVICES", None)


if __name__ == "__main__":
    job_folder = JobFolder(Path(sys.argv[1]))
    given = job_folder.read("order")
    if given is None:
        sys.exit(f"{job_folder.path} isn't here. The nodes must share the driver's BISECTBOT_HOME.")
    Worker(job_folder, given).work()
