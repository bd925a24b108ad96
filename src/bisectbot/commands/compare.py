"""Run the battery at both ends, and say what got worse. `--probe auto` then searches for the worst."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import replace

from ..bisect.older_commits import AUTO, OlderCommits
from ..compare.figures import START
from ..compare.records import Start, read_start
from ..compare.schedule import BAD, GOOD, NextStart, Starts, comparison_of, next_start
from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..engine.verdicts import Judge
from ..errors import Mistake
from ..model.comparisons import WORSE, Comparison, Row
from ..model.observations import Observation
from ..model.request import Criterion, Request, Workload, part_of
from ..model.results import Outcome, Reproduction, Result
from ..model.variants import Job, Purpose
from ..probe.catalog import BATTERY
from ..stats.model import Ending
from ..system.logs import read_tail
from ..text import listed, plural
from .parts import Context, Parts, open_loop, open_parts

_ENDS = ("good", "bad")
# Runs with one suspect share a machine, or a slow machine could pass for a slow commit.
_PURPOSES = [Purpose(kind="trial", label=f"the {end} end", series=end, suspect="the ends") for end in _ENDS]
_OLDER_RELEASES = 3  # that `--good auto` compares with
_WHAT_IS_COMPARED = ("good", "bad", "serve", "params", "repo", "timeout", "builds", "image")
_ABOUT_THIS_MACHINE = ("config", "ray", "slurm")
_LONGEST_LOG = 5_000_000
# The part that reads each of these parameters. A line for another part leaves them out.
_READ_BY = {
    **dict.fromkeys(("body", "path"), ("request",)),
    **dict.fromkeys(("input_len", "output_len"), ("own_load",)),
    "concurrency": ("request", "own_load"),
}


def compare(request: Request, context: Context, only_the_worst: bool = False) -> Result:
    """With `--good auto`, the first of a few older releases that is better than the bad end is the good one."""
    if request.serve is None:
        raise Mistake("Comparing needs a server. Give it as --serve 'vllm serve MODEL'.")
    if part_of(request, Criterion) != Criterion():
        raise Mistake(
            f"--probe auto decides by itself what is bad. To follow one figure, use --probe {BATTERY} --set part=PART."
        )
    if request.patch:
        raise Mistake("Comparing takes no --patch. Compare without it, and add it to the `run` line that is printed.")
    request = replace(request, probe=BATTERY)
    if request.good != AUTO:
        return _compare_ends(request, context, only_the_worst)
    with open_parts(request, context, [request.bad], will_run=False) as parts:
        older = OlderCommits(parts.repository, parts.commits[0]).stops()[:_OLDER_RELEASES]
    for good in older:
        started = time.monotonic()
        result = _compare_ends(replace(request, good=good), context, only_the_worst)
        if result.ending in (WORSE, Ending.BUDGET):
            break
        request = with_what_is_left(request, result.probe_runs, time.monotonic() - started)
    return result


def request_for(row: Row, request: Request) -> Request:
    """The search for one difference, with just its part of the battery."""
    if row.name == START:
        return replace(request, probe=None, params={})
    params = {name: text for name, text in request.params.items() if row.part in _READ_BY.get(name, (row.part,))}
    metric = row.name if row.is_figure else None
    return replace(request, probe=BATTERY, params={**params, "part": row.part}, metric=metric)


def with_what_is_left(request: Request, runs: int, seconds: float) -> Request:
    """A budget is for the comparison and the search together."""
    max_time = request.max_time and max(request.max_time - seconds, 0.001)
    return replace(request, max_runs=max(request.max_runs - runs, 1), max_time=max_time)


def _compare_ends(request: Request, context: Context, only_the_worst: bool) -> Result:
    with open_parts(request, context, [request.good, request.bad]) as parts:
        good, bad = parts.commits
        parts.builds.check(parts.variant(bad), [good, bad])
        command = _command_line(request, _WHAT_IS_COMPARED + _ABOUT_THIS_MACHINE)
        key, title = parts.key("compare", good, bad), f"comparing {request.good} with {request.bad}"
        with open_loop(parts, key, title, command, request.fresh, request.max_runs, request.max_time) as loop:
            journal = loop.journal
            labels = [journal.commit(sha).label for sha in (good, bad)]
            journal.listener.notice(f"Comparison {journal.id}: good {labels[GOOD]}, bad {labels[BAD]}.")
            result = parts.described(_Comparer(parts, loop, request, only_the_worst).run()).but(command=command)
            return journal.finish(result.but(reproduction=_reproduction(result, request, parts)))


def _command_line(request: Request, options: Sequence[str]) -> str:
    kept = Request(**{name: getattr(request, name) for name in options})
    return shlex.join(["bisectbot", "compare", *kept.flags()])


def _reproduction(result: Result, request: Request, parts: Parts) -> Reproduction:
    """A line for another machine."""
    repo = None if parts.repository.local else parts.repository.name
    portable = replace(request, good=result.good[:12], bad=result.bad[:12], repo=repo)
    return Reproduction(in_a_clone=repo is None, search=_command_line(portable, _WHAT_IS_COMPARED))


class _Comparer:
    def __init__(self, parts: Parts, loop: Loop, request: Request, only_the_worst: bool) -> None:
        self._parts, self._loop, self._journal, self._request = parts, loop, loop.journal, request
        self._only_the_worst = only_the_worst
        self._judge = Judge.of_single_runs(parts.rules.criterion)

    def run(self) -> Result:
        # Whoever asks again has probably mended what stopped an end. And the figures are in the logs.
        good_never_started = not any(start.plan for start in self._starts()[GOOD])
        self._journal.forget(lambda entry: good_never_started or not self._can_be_read(entry.observation))
        try:
            self._loop.run(self._decide, lambda: self._judge)
        except OutOfBudgetError:
            summary = "The budget ran out before the comparison was done. The same command goes on with a larger one."
            return self._result("inconclusive", Ending.BUDGET, summary)
        return self._conclusion()

    def _decide(self, running: Jobs) -> Job | bool | None:
        if running:  # side by side, the ends would slow each other
            return None
        wanted = None if self._untestable() else next_start(self._starts(), self._only_the_worst)
        return self._job(wanted) if wanted else True

    def _job(self, wanted: NextStart) -> Job:
        variant = self._parts.variant(self._parts.commits[wanted.end])
        if wanted.parts:
            params = {**self._request.params, "part": ",".join(wanted.parts)}
            variant = variant.but(workload=replace(part_of(self._request, Workload), params=params))
        again = f", again for {listed(wanted.parts)}" if self._runs(wanted.end) and wanted.parts else ""
        self._journal.tell(stage=f"asking the {_ENDS[wanted.end]} end{again}")
        # The good end's longest start counts even if a late part killed it.
        ended = [seen.but(status=0) for seen in self._runs(GOOD)] if wanted.end == BAD else []
        return Job(variant, _PURPOSES[wanted.end], self._parts.rules.time_limit(ended))

    def _runs(self, end: int) -> list[Observation]:
        """By purpose, and not by commit: a commit may be compared with itself."""
        return [entry.observation for entry in self._journal.entries if entry.purpose == _PURPOSES[end]]

    def _can_be_read(self, seen: Observation) -> bool:
        return seen.untestable is None and (self._journal.logs / (seen.probe_log or "none")).is_file()

    def _starts(self) -> Starts:
        return self._read(self._runs(GOOD)), self._read(self._runs(BAD))

    def _read(self, runs: Sequence[Observation]) -> list[Start]:
        judge = self._judge.knowing(entry.observation for entry in self._journal.entries)
        return [
            read_start(read_tail(self._journal.logs / str(seen.probe_log), _LONGEST_LOG), judge.reason(seen))
            for seen in runs
            if self._can_be_read(seen)
        ]

    def _untestable(self) -> str | None:
        for end in (GOOD, BAD):
            for seen in self._runs(end):
                if not self._can_be_read(seen):
                    return f"The {_ENDS[end]} end can't be tested: {self._judge.reason(seen)}."
        return None

    def _conclusion(self) -> Result:
        if why := self._untestable():
            return self._result("inconclusive", Ending.END_UNTESTABLE, why)
        starts = self._starts()
        if not any(start.plan for start in starts[GOOD]):
            why = starts[GOOD][-1].parts[START].failure
            return self._result("good_fails", Ending.GOOD_FAILS, f"The server doesn't start at the good end: {why}.")
        comparison = comparison_of(starts)
        if worse := comparison.differences:
            count = f"{plural(len(worse), 'thing')} got worse"
            return self._result("inconclusive", WORSE, f"{count}: {listed(row.name for row in worse)}.")
        return self._result("not_reproduced", Ending.NOT_REPRODUCED, _nothing_is_worse(comparison))

    def _result(self, outcome: Outcome, ending: str, summary: str) -> Result:
        journal, (good, bad) = self._journal, self._parts.commits
        comparison = comparison_of(self._starts())
        rows = [
            row if row.state == "same" else row.but(command=request_for(row, self._request).command_line())
            for row in comparison.rows
        ]
        return Result(
            id=journal.id,
            outcome=outcome,
            ending=ending,
            summary=summary,
            good=good,
            bad=bad,
            commits=journal.commits([good, bad]),
            runs=tuple(map(self._judge.run, journal.entries)),
            logs=str(journal.logs),
            comparison=comparison.but(rows=tuple(rows)),
        )


def _nothing_is_worse(comparison: Comparison) -> str:
    summary = f"Nothing got worse, of {plural(len(comparison.rows), 'thing')} compared."
    if unclear := comparison.unclear:
        return f"{summary} The runs were too noisy to tell for {listed(row.name for row in unclear)}."
    return summary
