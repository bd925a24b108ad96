"""The whole job, from a request to a result. The command line, the bot and the watch all call this."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..culprit.suspect import CheckResult, Suspect
from ..culprit.verify import verify
from ..engine.commit_space import CommitSpace
from ..engine.journal import Journal, open_journal
from ..engine.loop import Loop
from ..engine.request import Request
from ..engine.searching import search
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..history.ranges import range_between
from ..results import Result
from ..search.model import Ending
from ..text import plural
from .auto_good import Walk
from .older_commits import AUTO, Past
from .origin import remember_origin
from .result import conclude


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
        good = Past(bench.repository, bad).stops()[0] if automatic else bench.commits[0]
        yield CommitSpace(bench, request, range_between(bench.repository, good, bad))


def key_of(space: CommitSpace) -> str:
    return space.bench.key(AUTO if space.request.good == AUTO else space.span.good, space.span.bad)


def bisect(request: Request, context: Context) -> Result:
    with open_space(request, context) as space:
        bench = space.bench
        bench.check([space.span.good, space.span.bad], space.parents)
        title = f"{bench.probe.name}, {request.good} to {request.bad}"
        with open_journal(bench, key_of(space), title, request.command_line(), request.fresh) as journal:
            remember_origin(journal.id, space)
            journal.begin(_question(space, journal))
            return journal.finish(_find(space, Loop(journal, request.max_runs, request.max_time)))


def _find(space: CommitSpace, loop: Loop) -> Result:
    if space.request.good == AUTO:
        walk = Walk(space.request, loop, Past(space.bench.repository, space.span.bad))
        if not (found := walk.run()):
            return walk.never_worked()
        space, evidence, conclusion = found
    else:
        evidence, conclusion = search(space, loop)
    asked, history = space.span, list[CheckResult]()
    while True:
        located = conclusion.ending in (Ending.CULPRIT, Ending.RANGE)
        checks = list(verify(Suspect(loop, space, evidence, conclusion))) if located else []
        if not checks or not (again := checks[-1].search_again):
            break
        history.append(checks[-1])
        space, (evidence, conclusion) = again, search(again, loop)
    result = conclude(loop.journal, space, evidence, conclusion, [*history, *checks])
    ends = loop.journal.commits([asked.good, asked.bad])
    return result.model_copy(update={"good": asked.good, "bad": asked.bad, "commits": ends | result.commits})


def _question(space: CommitSpace, journal: Journal) -> str:
    span, bad = space.span, journal.commit(space.span.bad).label
    if space.request.good == AUTO:
        return f"a good end before {bad}, and then the culprit"
    among = plural(span.size, "commit")
    return f"the {'fix' if span.fix else 'culprit'} among {among}, good {journal.commit(span.good).label}, bad {bad}"
