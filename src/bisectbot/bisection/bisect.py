"""The whole job, from a request to a result. The command line, the bot and the watch all call this."""

from ..history.ranges import range_between
from ..observations import Entry
from ..results import Result
from ..search.model import Ending
from ..system.cancelling import Cancel
from ..text import plural
from .case import Case, Evidence
from .checks import cross_examine
from .concluding import conclude
from .journal import Journal, open_journal
from .loop import Loop
from .request import Request
from .trials import Trials
from .workbench import Context, Workbench


def open_case(request: Request, context: Context, will_run: bool = True) -> Case:
    bench = Workbench(request, context, [request.good, request.bad], will_run)
    return Case(bench, request, range_between(bench.repository, *bench.commits))


def bisect(request: Request, context: Context) -> Result:
    case = open_case(request, context)
    bench, span = case.bench, case.span
    bench.check([span.good, span.bad], case.parents)
    title = f"{bench.probe.name}, {request.good} to {request.bad}"
    with open_journal(bench, case.key, title, request.command_line(), request.fresh) as journal:
        _give_the_ends_another_chance(journal)
        resuming = f", going on after {plural(len(journal.entries), 'run')}" if journal.entries else ""
        context.listener.notice(
            f"Search {journal.id}{resuming}: "
            f"the {'fix' if span.fix else 'culprit'} among {plural(span.size, 'commit')}, "
            f"good {journal.commit(span.good).label}, bad {journal.commit(span.bad).label}; {bench.recipe.name}."
        )
        stop = Cancel(context.cancel, request.max_time)
        conclusion = Loop(case, journal, stop).run()
        evidence = Evidence(case, journal.entries)
        checked = []
        if conclusion.ending is Ending.CULPRIT:
            culprit = case.shas[conclusion.nodes[0]]
            checked = cross_examine(Trials(evidence, journal, culprit, stop), span.parents[culprit])
        return journal.finish(conclude(evidence, journal, conclusion, checked))


def _give_the_ends_another_chance(journal: Journal) -> None:
    """Whoever runs the command again has probably mended what kept an end from being tested."""
    store = journal.bench.store
    earlier = store.search(journal.id).result
    if earlier and earlier.ending == Ending.END_UNTESTABLE:
        stuck = {run.commit for run in earlier.runs if run.verdict in ("other", "untestable")} & {
            earlier.good,
            earlier.bad,
        }

        def unwanted(entry: Entry) -> bool:
            return entry.observation.commit in stuck

        store.drop_entries(journal.id, unwanted)
        journal.entries = store.entries(journal.id)
