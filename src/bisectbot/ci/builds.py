"""From a red build to its failing tests, and the last build in which each of them passed."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..errors import Mistake
from ..model.ci import SetAside
from ..text import plural
from .download import Gone, TooLarge
from .logs import JobLog, RedTest, plain_text, read_log
from .services import Build, CiJob, Service

MOST_BUILDS = 30  # earlier ones to look at
MOST_JOBS = 200  # failed ones whose logs are read


@dataclass(frozen=True)
class RedJob:
    name: str
    log: JobLog
    step_key: str | None = None
    bad: str | None = None
    good: str | None = None  # for all of its tests
    last_green: Mapping[str, Build] = field(default_factory=dict)  # by test


@dataclass
class RedRun:
    """What the sources say, before anything is run."""

    jobs: list[RedJob] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    is_vllms: bool = False

    def add(self, other: "RedRun") -> None:
        self.jobs += other.jobs
        self.set_aside += other.set_aside
        self.is_vllms |= other.is_vllms


class BuildReader:
    def __init__(self, service: Service, notice: Callable[[str], None]) -> None:
        self._service = service
        self._notice = notice
        self._jobs: dict[int, list[CiJob]] = {}
        self._logs: dict[str, JobLog] = {}

    def read(self, number: int, part: str | None, wanted: Callable[[str], bool], look_back: bool) -> RedRun:
        """`part` is the id of one job or step. Tests that aren't `wanted` are left out without a word."""
        build = self._service.build(number)
        jobs = self._jobs_of(build)
        chosen = [job for job in jobs if part in (None, job.id, job.step_id)]
        if part and not chosen:
            raise Mistake(f"{build.url} has no job or step {part}.")
        slots = {job.slot or job.id for job in chosen}
        failed = [job for job in jobs if job.state == "failed" and (job.slot or job.id) in slots]
        if len(failed) > MOST_JOBS:
            raise Mistake(f"{len(failed):,} jobs failed in {build.url}, and the limit is {MOST_JOBS}. Link to some.")
        self._notice(f"Reading {plural(len(failed), 'failed job')} of {build.url}.")
        run = RedRun()
        for job in failed:
            later = [one for one in jobs if job.was_retried and one.slot == job.slot and not one.was_retried]
            if job.may_fail and not part:
                run.set_aside.append(SetAside(test=job.name, reason="The job is allowed to fail.", job=job.name))
            else:
                self._add(run, build, job, later[0] if later else None, wanted)
        if look_back:
            # Each job gets its own iterator, and the service is asked only once.
            earlier = itertools.islice(self._service.earlier(build), MOST_BUILDS)
            pairs = zip(run.jobs, itertools.tee(earlier, len(run.jobs)), strict=True)
            known = (self._with_history(job, builds, run.set_aside) for job, builds in pairs)
            run.jobs = [job for job in known if job]
        return run

    def _add(self, run: RedRun, build: Build, job: CiJob, retry: CiJob | None, wanted: Callable[[str], bool]) -> None:
        try:
            log = self._log_of(build, job)
        except (Gone, TooLarge) as error:
            run.set_aside.append(SetAside(test=job.name, reason=f"Its log can't be read. {error}", job=job.name))
            return
        if job.lost_its_machine and not log.failed:
            log = replace(log, machine_fault="The agent was lost")
        had_tests = bool(log.failed)
        log = replace(log, failed=tuple(test for test in log.failed if wanted(test.id)))
        if not retry or retry.state == "other":
            if log.failed or not had_tests:
                run.jobs.append(RedJob(job.name, log, job.step_key or log.step_key, build.commit or log.commit))
            return
        if retry.state == "passed":
            flaky = [test.id for test in log.failed] if had_tests else [job.name]
        else:  # what failed again comes with the last attempt
            logs = self._readable_logs(build, [retry])
            again = {test.id for test in logs[0].failed}
            flaky = [test.id for test in log.failed if test.id not in again and _passed(test, [retry], logs)]
        reason = "Flaky: it passed when the job was retried."
        run.set_aside += [SetAside(test=name, reason=reason, job=job.name) for name in flaky]

    def _with_history(self, job: RedJob, earlier: Iterable[Build], set_aside: list[SetAside]) -> RedJob | None:
        """Tests that failed in every earlier build are set aside. None if that leaves no test."""
        waiting = [test for test in job.log.failed if not test.machine_fault]
        green: dict[str, Build] = {}
        red: dict[str, list[Build]] = {}
        for build in earlier if waiting else ():
            own = [one for one in self._jobs_of(build) if _is_of_the_step(one, job)] if build.commit else []
            logs = self._readable_logs(build, [one for one in own if one.state == "failed"])
            for test in waiting:
                if any(one.id == test.id and not one.machine_fault for log in logs for one in log.failed):
                    red.setdefault(test.id, []).append(build)
                elif _passed(test, own, logs):
                    green[test.id] = build
            waiting = [test for test in waiting if test.id not in green]
            if not waiting:
                break
        gone = set()
        for test in job.log.failed:
            if test.id in red and test.id not in green:
                since = f"it has failed since {red[test.id][-1].url}, and no build before that shows it pass"
                reason = f"Red before: {since}. `--good REV` searches it all the same."
            elif test.id in green and green[test.id].commit == job.bad:
                reason = f"Flaky, or broken from outside: it passed at the same commit in {green[test.id].url}."
            else:
                continue
            gone.add(test.id)
            set_aside.append(SetAside(test=test.id, reason=reason, job=job.name))
        kept = tuple(test for test in job.log.failed if test.id not in gone)
        if gone and not kept:
            return None
        return replace(job, log=replace(job.log, failed=kept), last_green=green)

    def _jobs_of(self, build: Build) -> list[CiJob]:
        if build.number not in self._jobs:
            self._jobs[build.number] = self._service.jobs(build)
        return self._jobs[build.number]

    def _log_of(self, build: Build, job: CiJob) -> JobLog:
        if job.id not in self._logs:
            self._logs[job.id] = read_log(plain_text(self._service.log(build, job)))
        return self._logs[job.id]

    def _readable_logs(self, build: Build, jobs: Sequence[CiJob]) -> list[JobLog]:
        logs = []
        for job in jobs:
            try:
                logs.append(self._log_of(build, job))
            except (Gone, TooLarge):
                logs.append(JobLog())
        return logs


def _is_of_the_step(job: CiJob, red: RedJob) -> bool:
    """All shards count, since a test may move between them."""
    is_same = job.step_key == red.step_key if job.step_key and red.step_key else job.name == red.name
    return is_same and not job.was_retried


def _passed(test: RedTest, jobs: Sequence[CiJob], logs: Sequence[JobLog]) -> bool:
    """It may be wrong where a log lists only its failures. The search tests its good end anyway."""
    if any(test.id in log.passed for log in logs):
        return True
    if not jobs or any(job.state == "other" for job in jobs):
        return False
    if not all(log.ran_tests and not any(one.machine_fault for one in log.failed) for log in logs):
        return False
    return len(logs) < len(jobs) or not any(log.passed for log in logs)
