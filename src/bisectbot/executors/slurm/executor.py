"""Take each task through Slurm: a job without GPUs to build, and then a job for the run.

The runs for one suspect form a lane. They share a job, which waits a little for each next run. If
that job ends, the next one is held to the same node.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...builds.cache import Kind
from ...builds.recipe import unmade_layers
from ...errors import BisectbotError, Cancelled, MachineFault
from ...model.observations import Observation
from ...model.variants import Variant
from ...system import logs
from ...text import digest
from ..executor import Executor, JobState, MachineSpec, Submission
from .client import TryLater
from .cluster import SlurmCluster
from .jobs import SlurmJob, never_began
from .sizing import RUNS_IN_A_PROOFS_JOB
from .spool import DONE, ELSEWHERE, OUT_OF_MEMORY, Task, load, save

_MOST_SETBACKS = 12  # of one task
_MOST_AT_A_LIMIT = 3
_MOST_UNFIT_NODES = 8
_RETRY_SECONDS = 20  # after sbatch has said "later"
_IDLE_SECONDS = 3  # for which a lane's job may keep GPUs that another of our jobs waits for
_LIMITS = {
    "TIMEOUT": "Slurm's time limit is too short (give --slurm a longer --time): it outlasted",
    OUT_OF_MEMORY: "A job has too little memory (give --slurm a --mem): it ran out of memory in",
}


@dataclass(eq=False)
class _Pending:
    ticket: str
    task: Task
    job: SlurmJob | None = None
    unmade: set[tuple[Kind, str]] = field(default_factory=set)  # what its build job makes
    setbacks: Counter[str] = field(default_factory=Counter)
    not_before: float = 0.0
    held_up: str = "waiting for Slurm"


class SlurmExecutor(Executor):
    def __init__(self, cluster: SlurmCluster, spec: MachineSpec, notice: Callable[[str], None]) -> None:
        super().__init__(cluster.machine, spec.jobs)
        self.cluster = cluster
        self._spool, self._slurm_jobs, self._sizing = cluster.spool, cluster.jobs, cluster.sizing
        self._measures = spec.experiment.is_timing
        self._notice = notice
        self._pending: dict[str, _Pending] = {}
        self._said: set[str] = set()

    def capacity(self, variant: Variant) -> int:
        return 1 if self._measures else self.jobs

    def submit(self, submission: Submission) -> str:
        """Slurm hears of it at the first poll, by when the loop has stored the ticket."""
        logs.note(submission.log("slurm"), f"submitted at {time.strftime('%F %T')}")
        return self._spool.new_task(Task(submission))

    def poll(self, ticket: str) -> JobState:
        pending = self._find(ticket)
        if pending is None:
            raise Cancelled("The task was cancelled, or is no longer known.")
        try:
            self._slurm_jobs.refresh()
            self._free_idle_gpus()
            state = self._look(pending) if pending.job else self._place(pending)
        except BisectbotError as error:
            self.cancel(ticket)
            if isinstance(error, MachineFault) and self._slurm_jobs.unfit:
                self.cluster.forget_the_survey()  # it may be out of date, as after a new driver
            raise
        if state.observation:
            self._forget(pending)
        return state

    def cancel(self, ticket: str) -> None:
        pending = self._find(ticket)
        if pending is None:
            return
        job = pending.job
        self._forget(pending)
        if job and not job.order.lane:
            self._slurm_jobs.dismiss(job)

    def close(self) -> None:
        for pending in list(self._pending.values()):
            self._forget(pending)
        self._slurm_jobs.close()

    def _find(self, ticket: str) -> _Pending | None:
        """Also a task of an earlier process."""
        if ticket not in self._pending:
            task = load(self._spool.tasks / ticket)
            if task is None:
                return None
            folder = self._spool.job_of(ticket)
            job = self._slurm_jobs.adopt(folder) if folder else None
            self._pending[ticket] = _Pending(ticket, task, job)
        return self._pending[ticket]

    def _forget(self, pending: _Pending) -> None:
        self._take_back(pending)
        (self._spool.tasks / pending.ticket).unlink(missing_ok=True)
        del self._pending[pending.ticket]

    def _take_back(self, pending: _Pending) -> None:
        if pending.job:
            pending.job.folder.withdraw(pending.ticket)
            pending.job.used_at = time.monotonic()
        pending.job, pending.unmade = None, set()

    def _place(self, pending: _Pending) -> JobState:
        if time.monotonic() < pending.not_before:
            return JobState(pending.held_up)
        job = pending.task.submission.job
        unmade = set() if pending.task.built else self._unmade(job.variant)
        if any(unmade & other.unmade for other in self._pending.values()):
            return JobState("waiting for another job's build")
        try:
            if unmade or job.build_only or job.resolve_only:
                self._start_build(pending, unmade)
            else:
                self._start_run(pending)
        except TryLater as error:
            pending.not_before = time.monotonic() + _RETRY_SECONDS
            pending.held_up = f"sbatch will be tried again: {error}"
        return self._look(pending) if pending.job else JobState(pending.held_up)

    def _unmade(self, variant: Variant) -> set[tuple[Kind, str]]:
        recipe = self.machines.recipe(variant.settings)
        of_packages, of_native = (
            variant.environment or variant.commit,
            variant.native or variant.commit,
        )
        keys = recipe.keys(dict.fromkeys([of_packages, of_native], ()))
        needed = replace(keys[of_native], environment=keys[of_packages].environment)
        if variant.cold and needed.build:
            return {(Kind.BUILD, f"{needed.build}-{variant.cold}")}
        return set(unmade_layers(needed, variant.builds, self.machines.ready()))

    def _start_build(self, pending: _Pending, unmade: set[tuple[Kind, str]]) -> None:
        seconds = self._sizing.build_seconds((kind for kind, _ in unmade), self.durations)
        minutes = self._sizing.minutes("build", seconds, pending.setbacks["TIMEOUT"])
        pending.job = self._slurm_jobs.start(self.cluster.order("build", 0, minutes), pending.ticket)
        pending.unmade = unmade

    def _start_run(self, pending: _Pending) -> None:
        submission = pending.task.submission
        gpus = self._sizing.gpus(submission.experiment.with_params(submission.job.variant.settings.params))
        lane = self._lane(submission)
        if job := self._job_of(lane):
            if job.order.gpus == gpus:
                job.folder.give(pending.ticket)
                pending.job = job
                return
            if job.folder.wanted():
                pending.held_up = "waiting for the suspect's other runs"
                return
            self._slurm_jobs.dismiss(job)
        runs = RUNS_IN_A_PROOFS_JOB if lane else 1
        seconds = self._sizing.run_seconds(submission.job.timeout, runs, self.durations)
        minutes = self._sizing.minutes("run", seconds, pending.setbacks["TIMEOUT"])
        node = load(self._spool.notes / f"node-{lane}") or ""
        order = replace(self.cluster.order("run", gpus, minutes), lane=lane, node=node)
        pending.job = self._slurm_jobs.start(order, pending.ticket)

    def _lane(self, submission: Submission) -> str:
        """Times from two nodes can't be compared, so a timing search is one lane."""
        shared = "times" if submission.experiment.is_timing else submission.job.purpose.suspect
        return digest(submission.search_id, shared) if shared else ""

    def _job_of(self, lane: str) -> SlurmJob | None:
        for job in self._slurm_jobs.all.values():
            is_leaving = job.ending or job.dismissed
            if lane and job.order.lane == lane and not is_leaving and job.folder.read("ended") is None:
                return job
        return None

    def _free_idle_gpus(self) -> None:
        jobs = list(self._slurm_jobs.all.values())
        if not any(job.is_pending and not job.dismissed for job in jobs):
            return
        for job in jobs:
            is_old = time.monotonic() > job.used_at + _IDLE_SECONDS
            if job.order.lane and is_old and not job.folder.wanted():
                self._slurm_jobs.dismiss(job)

    def _look(self, pending: _Pending) -> JobState:
        job = pending.job
        assert job
        said = job.folder.read("ended")  # before the outcome, which the job writes earlier
        outcome = job.folder.read(f"{pending.ticket}.outcome")
        node = job.folder.read("node")
        if outcome == OUT_OF_MEMORY:
            self._slurm_jobs.dismiss(job)
            return self._set_back(pending, OUT_OF_MEMORY)
        if outcome is not None:
            return self._finish(pending, job, outcome)
        if said in (DONE, ELSEWHERE):  # it left just as the task came, or has no time for it
            if not job.order.lane:
                return self._set_back(pending, "LEFT_UNDONE")
            self._take_back(pending)
            return JobState(pending.held_up)
        if said is not None:
            return self._avoid(pending, job, node, said)
        if job.waits_for_a_lost_node or job.ending in ("NODE_FAIL", "BOOT_FAIL"):
            self._slurm_jobs.dismiss(job)
            self._leave_the_node(job)
            return self._set_back(pending, "NODE_FAIL")
        if job.ending == "FAILED" and not node:
            if pending.setbacks["UNSTARTED"]:
                raise never_began(job)
            return self._set_back(pending, "UNSTARTED")
        if job.ending:
            return self._set_back(pending, job.ending)
        doing = job.folder.read(f"{pending.ticket}.doing")
        if job.queued and job.queued.state != "RUNNING":
            return JobState(job.why_waiting())
        if doing:
            return JobState(f"{doing} on {node}")
        return JobState(f"waiting for its turn on {node}" if node else job.why_waiting())

    def _finish(self, pending: _Pending, job: SlurmJob, outcome: Observation | BisectbotError) -> JobState:
        for text in job.folder.read("notices") or ():
            if text not in self._said:
                self._said.add(text)
                self._notice(text)
        if isinstance(outcome, BisectbotError):
            raise outcome
        task, node = pending.task, job.folder.read("node")
        number = f" {job.queued.number}" if job.queued else ""
        logs.note(task.submission.log("slurm"), f"the {job.order.role} job{number} finished on {node}")
        if job.order.lane:
            save(self._spool.notes / f"node-{job.order.lane}", node)
        if job.order.role == "run":
            made = (task.built.made if task.built else {}) | outcome.made
            return JobState(observation=outcome.but(made=made))
        asked = task.submission.job
        if asked.build_only or asked.resolve_only or outcome.untestable is not None:
            return JobState(observation=outcome)
        pending.task = replace(task, built=outcome)
        save(self._spool.tasks / pending.ticket, pending.task)
        self._take_back(pending)
        pending.setbacks.clear()
        return self._place(pending)

    def _avoid(self, pending: _Pending, job: SlurmJob, node: str, why: str) -> JobState:
        self._slurm_jobs.avoid(node, why)
        self._leave_the_node(job)
        if len(self._slurm_jobs.unfit) >= _MOST_UNFIT_NODES:
            raise self._slurm_jobs.no_node_fits()
        return self._set_back(pending, "UNFIT")

    def _leave_the_node(self, job: SlurmJob) -> None:
        note = self._spool.notes / f"node-{job.order.lane}"
        if node := load(note):
            note.unlink()
            self._notice(f"The node {node} is out of use, so its comparison goes on elsewhere.")

    def _set_back(self, pending: _Pending, how: str) -> JobState:
        """The task starts again. Whatever Slurm did to it is no verdict."""
        job, submission = pending.job, pending.task.submission
        assert job
        has_begun = job.folder.read(f"{pending.ticket}.doing") is not None
        if how == "TIMEOUT" and not has_begun:  # the lane's earlier runs took the time
            how = "LATE"
        pending.setbacks[how] += 1
        words = how.lower().replace("_", " ")
        said = job.last_words()
        logs.note(submission.log("slurm"), f"the job ended without a result ({words}). {said}".strip())
        self._take_back(pending)
        if how in _LIMITS and pending.setbacks[how] >= _MOST_AT_A_LIMIT:
            # The loop runs a commit that has worked, to tell whether this one alone needs so much.
            claim = f"{_LIMITS[how]} {_MOST_AT_A_LIMIT} Slurm jobs"
            commit = submission.job.variant.commit
            return JobState(observation=Observation(commit=commit, untestable=claim, blames_the_machine=True))
        if pending.setbacks.total() >= _MOST_SETBACKS:
            raise MachineFault(
                f"Slurm has ended {_MOST_SETBACKS} jobs in a row for one run. The log: {submission.log('slurm')}"
            )
        return JobState(f"starting again, since its Slurm job ended ({words})")
