"""The whole job, from a request to a result. The command line, the bot and the watch all call this."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..bisect.auto_good import GoodEndSearch
from ..bisect.changes import read_change
from ..bisect.conclude import Settled, settle
from ..bisect.kept_runs import carry_over_runs
from ..bisect.older_commits import AUTO, OlderCommits
from ..bisect.reproduction import reproduction_of
from ..bisect.result import conclude
from ..bisect.space import CommitSpace
from ..bisect.steering import skipped_commits
from ..engine.journal import Journal, open_journal
from ..engine.loop import Loop
from ..engine.request import Request
from ..engine.searching import search
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..history.ranges import range_between
from ..history.revisions import resolve
from ..model.results import Result
from ..store.origin import remember_origin
from ..text import plural


@contextmanager
def open_space(
    request: Request, context: Context, will_run: bool = True, ends: tuple[str, str] | None = None
) -> Iterator[CommitSpace]:
    """With `--good auto`, the range from the first older commit to try. `ends` are the request's, once resolved."""
    automatic = request.good == AUTO and not ends
    revisions = ends or ([request.bad] if automatic else [request.good, request.bad])
    with Workbench(request, context, revisions, will_run) as bench:
        if automatic and bench.metric:
            raise Mistake(
                f"--good auto can't tell whether an older {bench.metric} is better or worse. Name the good end, "
                "or let the probe fail past a limit and add --no-metric."
            )
        bad = bench.commits[-1]
        good = OlderCommits(bench.repository, bad).stops()[0] if automatic else bench.commits[0]
        patches = [read_change(bench.repository, text) for text in request.patch]
        for text in request.skip:
            if ".." not in text and resolve(bench.repository, text) in bench.commits:
                raise Mistake(f"--skip {text} is an end of the search. Give another --good or --bad instead.")
        skipped_commits(bench.repository, request.skip)  # so that a mistake shows before any work
        yield CommitSpace(bench, request, range_between(bench.repository, good, bad), carried=patches)


def key_of(space: CommitSpace) -> str:
    return space.bench.key(*_ends_in_the_key(space))


def _ends_in_the_key(space: CommitSpace) -> tuple[str, str]:
    return AUTO if space.request.good == AUTO else space.span.good, space.span.bad


def bisect(request: Request, context: Context) -> Result:
    with open_space(request, context) as space:
        bench = space.bench
        space.guidance.check(whole_range=request.good != AUTO)
        bench.check([space.span.good, space.span.bad], space.parents)
        title = f"{bench.probe.name}, {request.good} to {request.bad}"
        with open_journal(bench, key_of(space), title, request.command_line(), request.fresh) as journal:
            remember_origin(journal.id, space)
            carry_over_runs(journal, space, _ends_in_the_key(space))
            journal.begin(_question(space, journal))
            result = _find(space, Loop(journal, request.max_runs, request.max_time))
            return journal.finish(result.but(reproduction=reproduction_of(space, result)))


def _find(space: CommitSpace, loop: Loop) -> Result:
    if space.request.good == AUTO:
        walk = GoodEndSearch(space, loop, OlderCommits(space.bench.repository, space.span.bad))
        if not (found := walk.run()):
            return walk.never_worked()
    else:
        found = Settled(space, *search(space, loop))
    asked, settled = found.space.span, settle(found, loop)
    result = conclude(loop.journal, settled.space, settled.evidence, settled.conclusion, settled.checks)
    ends = loop.journal.commits([asked.good, asked.bad])
    return result.but(good=asked.good, bad=asked.bad, commits=ends | result.commits)


def _question(space: CommitSpace, journal: Journal) -> str:
    span, bad = space.span, journal.commit(space.span.bad).label
    if space.request.good == AUTO:
        return f"a good end before {bad}, and then the culprit"
    among = plural(span.size, "commit")
    return f"the {'fix' if span.fix else 'culprit'} among {among}, good {journal.commit(span.good).label}, bad {bad}"
