"""The whole of `ci`, from a red run to a culprit for each test. The command line, the bot and the watch call this."""

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from ..bisect.older_commits import AUTO
from ..ci.batches import Batch, Gpus, Target, sort_into_batches
from ..ci.builds import RedJob, RedRun
from ..ci.placing import workload_of
from ..config.settings import Config
from ..engine.journal import runs_of
from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..engine.verdicts import Judge
from ..errors import MachineFault, Mistake
from ..executors.machine import gpus_in_sight
from ..history.repository import Repository
from ..history.revisions import resolve
from ..model.ci import CiResult, Group, SetAside
from ..model.observations import JournalEntry, Observation
from ..model.request import Criterion, Request, Workload
from ..model.results import Result
from ..model.variants import Job, Purpose
from ..reports.ci_phrases import summary_of
from ..stats.model import Ending
from ..store.ci_results import ci_results
from ..system.gpus import has_amd_gpus
from ..text import plural, shorten
from .check import is_ancestor
from .ci_search import BatchSearch
from .forks import guarded
from .parts import Context, Parts, choose_repository, open_loop, open_parts
from .run import bisect

_A_LOOK = Purpose(kind="check", label="with the other tests")


@dataclass(frozen=True)
class CiRequest:
    sources: tuple[str, ...]
    good: str | None = None
    bad: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # fields of `Request`, for every search

    @property
    def template(self) -> Request:
        """Making it checks the options."""
        return Request(good="GOOD", bad="BAD", probe="PROBE", **self.options)

    def command_line(self) -> str:
        ends = [word for flag, end in (("--good", self.good), ("--bad", self.bad)) if end for word in (flag, end)]
        others = self.template.flags()[4:]
        del others[others.index("--probe") : others.index("--probe") + 2]
        return shlex.join(["bisectbot", "ci", *self.sources, *ends, *others])


def find_culprits(
    request: CiRequest, red: RedRun, context: Context, vet: Callable[[Repository, str], object] | None = None
) -> CiResult:
    """`vet` is given each end, and raises for a commit that may not be run."""
    template = request.template
    if not red.jobs and not red.set_aside:
        raise Mistake("No job has failed there, so there is nothing to search.")
    repository = choose_repository(template.repo, red.is_vllms, context)
    if not template.repo and not repository.local:
        template = replace(template, repo=repository.name)
    repository.sync()
    gpus = _gpus_here(template, context.config)
    batches, set_aside = sort_into_batches(red.jobs, repository, gpus, _ends(request, repository, context, vet))
    if not (template.image or context.config.image):  # never by ourselves: nothing that a log names is run
        for image in dict.fromkeys(job.log.image for job in red.jobs if job.log.image):
            context.listener.notice(f"If you trust CI's images, `--image {image}` uses them, and builds nothing.")
    result = CiResult(
        id="", sources=request.sources, set_aside=(*red.set_aside, *set_aside), command=request.command_line()
    )
    if not batches:
        return result.but(summary=summary_of(result))
    first = workload_of(batches[0].setting, [test.selector for test in batches[0].tests])
    setup = replace(template, probe=None, command=first.command, jobs=1)
    with guarded(context, setup) as own, open_parts(setup, own, [batches[0].bad]) as parts:
        key = parts.key("ci", [(one.setting, one.bad, [(test.id, test.good) for test in one.tests]) for one in batches])
        count = plural(sum(len(batch.tests) for batch in batches), "failing test")
        title = f"{count} of {shorten(', '.join(request.sources), 100)}"
        with open_loop(parts, key, title, result.command, template.fresh, template.max_runs, template.max_time) as loop:
            journal = loop.journal
            journal.begin(f"a culprit for each of {count}; {parts.builds.recipe.name}")
            result = _search(result.but(id=journal.id), batches, _Runs(template, parts, loop))
            ci_results(parts.store).put(journal.id, result)
            journal.count_time()
            parts.store.update(journal.id, result.summary)
            return result


def _gpus_here(request: Request, config: Config) -> Gpus | None:
    """None if they are a cluster's, or of a kind that we can't count."""
    on_a_cluster = request.ray is not None or request.slurm is not None or config.slurm is not None
    if on_a_cluster or ((request.image or config.image) and has_amd_gpus()):
        return None
    return Gpus(len(gpus_in_sight(config)), request.builds == "none" or config.target == "cpu")


def _ends(
    request: CiRequest, repository: Repository, context: Context, vet: Callable[[Repository, str], object] | None
) -> Callable[[RedJob, str], tuple[str, str]]:
    say_once = cache(context.listener.notice)

    @cache
    def commit(text: str) -> str:
        sha = resolve(repository, text)
        if vet:
            vet(repository, sha)
        return sha

    def ends(job: RedJob, test: str) -> tuple[str, str]:
        if not (request.bad or job.bad):
            say_once(f"{job.name} names no commit, so HEAD is taken for the red one. `--bad REV` gives another.")
        try:
            bad = commit(request.bad or job.bad or "HEAD")
        except Mistake as error:
            if request.bad:
                raise
            advice = "If CI ran a pull request, and main fails too, give main as the bad end."
            raise Mistake(f"{job.name} failed at a commit that can't be used. {error} {advice}") from error
        green = job.last_green[test].commit if test in job.last_green else None
        if green and not is_ancestor(repository, green, bad):  # its branch has been rewritten since
            green = None
        good = request.good or green or job.good
        if not good:
            say_once(f"No green run is known for {job.name}, so older commits are tried. `--good REV` saves that.")
        if good and good != AUTO and commit(good) != bad and is_ancestor(repository, bad, commit(good)):
            raise Mistake(f"The good end, {good}, is newer than the red commit, {bad[:9]}.")
        return AUTO if good in (None, AUTO) else commit(good), bad

    return ends


class _Runs:
    """Makes the runs and the searches of one `ci`, within one budget."""

    def __init__(self, template: Request, parts: Parts, loop: Loop) -> None:
        self._template = template
        self._parts = parts
        self._loop = loop
        self._deadline = time.monotonic() + template.max_time if template.max_time else None
        self._of_searches: dict[str, int] = {}
        self._started_afresh: set[Workload] = set()
        # Whoever asks again has probably mended what kept a commit from being built.
        loop.journal.forget(lambda entry: not entry.observation.probe_log)

    @property
    def count(self) -> int:
        return self._loop.journal.runs_made + sum(self._of_searches.values())

    def look(self, workload: Workload, commit: str, count: int) -> list[Observation]:
        journal, variant = self._loop.journal, self._parts.variant(commit).but(workload=workload)
        self._forget_old_runs(workload)
        journal.reuse(workload, lambda entry: _A_LOOK if entry.variant == variant else None)

        def decide(running: Jobs) -> Job | list[Observation] | None:
            seen = runs_of(variant, journal.entries)
            if len(seen) >= count:
                return seen[:count]
            if running:
                return None
            if self.count >= self._template.max_runs:
                raise OutOfBudgetError
            self._parts.builds.check(variant, [commit])
            journal.tell(stage=f"trying the tests at {commit[:9]}")
            return Job(variant, _A_LOOK, self._parts.rules.time_limit([]))

        return self._loop.run(decide, lambda: Judge.of_single_runs(Criterion()))

    def search(self, batch: Batch, workload: Workload, leader: Target) -> tuple[Result, list[JournalEntry]]:
        template, store = self._template, self._parts.store
        self._forget_old_runs(workload)
        changes: dict[str, Any] = {"probe": None, "command": workload.command, "test_from": workload.test_from}
        if self._deadline:
            changes["max_time"] = max(0.001, self._deadline - time.monotonic())
        if template.max_runs != Request.max_runs:  # the default is each search's own
            changes["max_runs"] = template.max_runs - self.count
            if changes["max_runs"] <= 0:
                raise OutOfBudgetError
        if batch.setting.gpus > 1:  # a lone job gets all of the GPUs
            changes["jobs"] = 1
        request = replace(template, good=leader.good, bad=batch.bad, follow_test=leader.id, fresh=False, **changes)
        self._parts.context.listener.notice(f"Following {leader.name}.")
        result = bisect(request, replace(self._parts.context, within=self._loop.journal.id))
        self._of_searches[result.id] = result.probe_runs
        if result.ending == Ending.BUDGET:
            raise OutOfBudgetError
        return result, store.runs.entries(result.id)

    def _forget_old_runs(self, workload: Workload) -> None:
        """Once, so that the searches of this `ci` still share theirs."""
        if self._template.fresh and workload not in self._started_afresh:
            self._started_afresh.add(workload)
            if scope := self._parts.scopes.of(workload):
                self._parts.store.runs.retire(scope)


def _search(result: CiResult, batches: Sequence[Batch], runs: _Runs) -> CiResult:
    search, faults, complete = BatchSearch(runs.look, runs.search), [], True
    for batch in batches:
        search.waiting = list(batch.tests)
        same = [test for test in batch.tests if test.good == batch.bad]
        search.put_aside(same, "Flaky, or broken from outside: the good and the red commit are the same.")
        try:
            search.settle(batch.of(search.waiting))
        except OutOfBudgetError:
            complete = False
            search.put_aside(search.waiting, "The budget ran out. The same command goes on, given a larger one.")
        except MachineFault as error:  # another batch may need less of this machine
            faults.append(error)
            search.put_aside(search.waiting, f"It can't be tested here: {error}")
    if faults and not search.groups:
        raise faults[0]
    set_aside: tuple[SetAside, ...] = (*result.set_aside, *search.set_aside)
    result = result.but(groups=_merged(search.groups), set_aside=set_aside, runs=runs.count, complete=complete)
    return result.but(summary=summary_of(result))


def _merged(groups: Sequence[Group]) -> tuple[Group, ...]:
    """One for each culprit. Those that name a commit come first, and the largest first among them."""
    merged: dict[str, Group] = {}
    for group in groups:
        key = group.result.culprit or group.result.id
        first = merged.setdefault(key, group)
        together = {name: (*getattr(first, name), *getattr(group, name)) for name in ("tests", "jobs", "notes")}
        merged[key] = first.but(**{name: tuple(dict.fromkeys(values)) for name, values in together.items()})
    return tuple(sorted(merged.values(), key=lambda group: (not group.result.culprit, -len(group.tests))))
