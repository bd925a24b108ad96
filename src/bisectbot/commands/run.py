"""The whole job, from a request to a result. The command line, the bot and the watch all call this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..bisect.advice import own_requirements, with_advice, with_advice_on_building
from ..bisect.auto_good import GoodEndSearch
from ..bisect.changes import read_change
from ..bisect.conclude import settle
from ..bisect.old_runs import OldRuns
from ..bisect.older_commits import AUTO, OlderCommits
from ..bisect.prior.user_hints import read_hint
from ..bisect.reproduction import reproduction_of
from ..bisect.result import conclude
from ..bisect.space import CommitSpace
from ..bisect.stand_ins import find, offered_stand_ins
from ..engine.journal import Journal
from ..engine.loop import Loop
from ..engine.marks import skipped_commits
from ..engine.searching import ProbeNotStarted
from ..errors import Mistake
from ..history.ranges import range_between
from ..history.revisions import resolve
from ..model.comparisons import WORSE, Comparison
from ..model.request import Request
from ..model.results import Result
from ..model.shrinking import Shrunk
from ..probe.catalog import is_auto
from ..text import plural
from .compare import compare, request_for, with_what_is_left
from .kept_runs import carry_over_runs
from .origin import origin_of, origins
from .parts import Context, Parts, open_loop, open_parts
from .shrinking_first import shrink_first, shrunk_stand_ins, with_what_was_shrunk


@contextmanager
def open_space(
    request: Request, context: Context, will_run: bool = True, ends: tuple[str, str] | None = None
) -> Iterator[tuple[Parts, CommitSpace]]:
    """With `--good auto`, the range from the first older commit to try. `ends` are those of a reopened search."""
    automatic = request.good == AUTO and not ends
    revisions = ends or ([request.bad] if automatic else [request.good, request.bad])
    for file in request.hint:
        with suppress(*([Mistake] if ends else [])):  # a search may be reopened long after its hint has gone
            request = replace(request, hint_texts=(*request.hint_texts, read_hint(file, context.folder)))
    with open_parts(request, context, revisions, will_run) as parts:
        repository, metric = parts.repository, parts.rules.criterion.metric
        if automatic and metric:
            raise Mistake(
                f"--good auto can't tell whether an older {metric} is better or worse. Name the good end, "
                "or let the probe fail past a limit and add --no-metric."
            )
        bad = parts.commits[-1]
        good = OlderCommits(repository, bad).stops()[0] if automatic else parts.commits[0]
        patches = [read_change(repository, text, context.folder) for text in request.patch]
        for text in request.skip:
            if ".." not in text and resolve(repository, text) in parts.commits:
                raise Mistake(f"--skip {text} is an end of the search. Give another --good or --bad instead.")
        skipped_commits(repository, request.skip)  # so that a mistake shows before any work
        span = range_between(repository, good, bad)
        experiment = parts.workloads.own
        yield parts, CommitSpace(request, parts.rules, repository, parts.builds, experiment, span, carried=patches)


def key_of(parts: Parts, space: CommitSpace) -> str:
    ends = AUTO if space.request.good == AUTO else space.span.good, space.span.bad
    key = parts.key(*ends)
    parts.released.adopt(key, *ends)
    return key


def bisect(request: Request, context: Context) -> Result:
    if not is_auto(request.probe, context.config.probe_dirs):
        return _bisect(request, context)
    started = time.monotonic()
    compared = compare(request, context, only_the_worst=True)
    if compared.ending != WORSE or not compared.comparison:
        return compared.but(command=request.command_line())
    worst = compared.comparison.differences[0]
    context.listener.notice(f"{compared.summary} The search is for the worst, `{worst.name}`.")
    if request.good == AUTO:
        request = replace(request, good=compared.good)
    left = with_what_is_left(request, compared.probe_runs, time.monotonic() - started)
    return _bisect(request_for(worst, request), context, compared.comparison, left)


def _bisect(
    request: Request, context: Context, comparison: Comparison | None = None, left: Request | None = None
) -> Result:
    """`left` has the budget, if a comparison has spent some of it."""
    command = request.command_line()
    request, shrunk = shrink_first(request, context) if request.shrink else (request, None)
    with open_space(request, context) as (parts, space):
        span, probe = space.span, parts.workloads.own.probe
        space.guidance.check_suspects(context.listener.notice)
        parts.builds.check(space.base, [span.good, span.bad], space.parents)
        title = f"{probe.name}, {request.good} to {request.bad}"
        budget = (left or request).max_runs, (left or request).max_time
        with open_loop(parts, key_of(parts, space), title, command, request.fresh, *budget) as loop:
            journal, origin = loop.journal, origin_of(request, parts, span.good, span.bad)
            origins(parts.store).put(journal.id, origin)
            if request.fresh:
                journal.stop_sharing()
            carry_over_runs(journal, space, origin)
            journal.begin(f"{_question(space, journal)}; {parts.builds.recipe.name}")
            result = parts.described(with_what_was_shrunk(_find(space, loop, shrunk), shrunk)).but(command=command)
            result = result.but(comparison=comparison)
            return journal.finish(result.but(reproduction=reproduction_of(space, result, context.sandbox.inherited())))


def _find(space: CommitSpace, loop: Loop, shrunk: Shrunk | None, check_old_runs: bool = True) -> Result:
    journal, old_runs = loop.journal, OldRuns(loop)
    try:
        if space.request.good == AUTO:
            walk = GoodEndSearch(space, loop, OlderCommits(space.repository, space.span.bad))
            found = walk.run()
            if not found:
                return walk.never_worked()
            asked, settled = found.space.span, settle(found, loop)
        else:
            stand_ins = [*shrunk_stand_ins(shrunk, space, loop), *offered_stand_ins(space, loop)]
            asked, settled = space.span, find(space, stand_ins, loop)
    except ProbeNotStarted as error:  # what wasn't found may be one of the project's own scripts
        advice = own_requirements(space.repository, space.builds, space.span.bad)
        raise Mistake(f"{error}\n{advice}" if advice else str(error)) from error
    checked = old_runs.confirmed(settled) if check_old_runs else settled
    if checked is None:
        old_runs.drop()
        return _find(space, loop, shrunk, check_old_runs=False)
    settled = checked
    result = conclude(journal, settled)
    result = with_advice(result, settled.evidence, space.repository, space.builds)
    result = with_advice_on_building(result, settled.evidence, space)
    ends = journal.commits([asked.good, asked.bad])
    return result.but(good=asked.good, bad=asked.bad, commits=ends | result.commits)


def _question(space: CommitSpace, journal: Journal) -> str:
    span, bad = space.span, journal.commit(space.span.bad).label
    if space.request.good == AUTO:
        return f"a good end before {bad}, and then the culprit"
    among = plural(span.size, "commit")
    return f"the {'fix' if span.fix else 'culprit'} among {among}, good {journal.commit(span.good).label}, bad {bad}"
