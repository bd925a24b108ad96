"""The whole job, from a request to a result. The command line, the bot and the watch all call this."""

from ..culprit.verify import cross_examine
from ..engine.case import Case, Evidence
from ..engine.journal import Journal, open_journal
from ..engine.loop import Loop
from ..engine.request import Request
from ..engine.trials import CulpritTrials
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..history.ranges import range_between
from ..results import Result
from ..search.model import Ending
from ..system.cancelling import Cancel
from ..text import plural
from .auto_good import Settled, Walk
from .older_commits import AUTO, Past
from .result import conclude


def open_case(request: Request, context: Context, will_run: bool = True) -> Case:
    """With `--good auto`, the case of the walk's first stop."""
    automatic = request.good == AUTO
    bench = Workbench(request, context, [request.bad] if automatic else [request.good, request.bad], will_run)
    if automatic and bench.metric:
        raise Mistake(
            f"--good auto can't tell whether an older {bench.metric} is better or worse. Name the good end, "
            "or let the probe fail past a limit and add --no-metric."
        )
    bad = bench.commits[-1]
    good = Past(bench.repository, bad).stops()[0] if automatic else bench.commits[0]
    return Case(bench, request, range_between(bench.repository, good, bad))


def key_of(case: Case) -> str:
    return case.bench.key(AUTO, case.span.bad) if case.request.good == AUTO else case.key


def bisect(request: Request, context: Context) -> Result:
    case = open_case(request, context)
    bench = case.bench
    bench.check([case.span.good, case.span.bad], case.parents)
    title = f"{bench.probe.name}, {request.good} to {request.bad}"
    with open_journal(bench, key_of(case), title, request.command_line(), request.fresh) as journal:
        give_the_ends_another_chance(journal)
        context.listener.notice(opening(journal, f"{_question(case, journal)}; {bench.recipe.name}."))
        stop = Cancel(context.cancel, request.max_time)
        if request.good == AUTO:
            ended = Walk(request, journal, Past(bench.repository, case.span.bad), stop).run()
        else:
            ended = Settled(case, Loop(case, journal, stop).run())
        return journal.finish(ended if isinstance(ended, Result) else _checked_result(ended, journal, stop))


def opening(journal: Journal, question: str) -> str:
    resuming = f", going on after {plural(len(journal.entries), 'run')}" if journal.entries else ""
    return f"Search {journal.id}{resuming}: {question}"


def _question(case: Case, journal: Journal) -> str:
    span, bad = case.span, journal.commit(case.span.bad).label
    if case.request.good == AUTO:
        return f"a good end before {bad}, and then the culprit"
    among = plural(span.size, "commit")
    return f"the {'fix' if span.fix else 'culprit'} among {among}, good {journal.commit(span.good).label}, bad {bad}"


def _checked_result(ended: Settled, journal: Journal, stop: Cancel) -> Result:
    case, conclusion = ended.case, ended.conclusion
    evidence, checked = Evidence(case, journal.entries), []
    if conclusion.ending is Ending.CULPRIT:
        culprit = case.shas[conclusion.nodes[0]]
        checked = list(cross_examine(CulpritTrials(evidence, journal, culprit, stop), case.span.parents[culprit]))
    return conclude(evidence, journal, conclusion, checked)


def give_the_ends_another_chance(journal: Journal) -> None:
    """Whoever runs the command again has probably mended what kept an end from being tested."""
    store = journal.bench.store
    earlier = store.search(journal.id).result
    if earlier and earlier.ending == Ending.END_UNTESTABLE:
        tried = {run.commit for run in earlier.runs if run.verdict in ("other", "untestable")}
        stuck = tried & {earlier.good, earlier.bad}
        store.drop_entries(journal.id, lambda entry: entry.observation.commit in stuck)
        journal.entries = store.entries(journal.id)
