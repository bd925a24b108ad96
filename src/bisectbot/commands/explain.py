"""The whole of `explain`, from a search's id to a stored analysis. The command line and the bot both call this."""

from contextlib import suppress
from dataclasses import dataclass, field

from ..bisect.checks.pins import pin_moves
from ..engine.loop import OutOfBudgetError
from ..errors import Mistake
from ..explaining.culprit import Culprit
from ..explaining.first_release import first_release
from ..explaining.guilty_hunks import Guilt, HunkSearch
from ..explaining.inside_pins import Inside, search_inside
from ..explaining.reverts import Revert, revert_commit, revert_hunks
from ..history.hunks import diff_of
from ..model.analyses import Analysis, GuiltyHunk
from ..model.results import Check, Result
from ..stats.model import Ending
from ..store.analyses import analyses
from ..store.store import Store, StoredSearch
from ..text import digest
from .parts import Context, open_loop
from .reopening import reopen


@dataclass
class _Findings:
    """Filled in step by step, so that whatever the budget allowed is kept."""

    guilt: Guilt | None = None
    reverts: list[Revert] = field(default_factory=list)
    insides: dict[str, Inside] = field(default_factory=dict)
    complete: bool = False


def explain(
    search_id: str,
    context: Context,
    max_runs: int = 200,
    max_time: float | None = None,
    jobs: int | None = None,
    fresh: bool = False,
) -> tuple[Result, Analysis]:
    """The search's result, and what was found out about its culprit. Its runs go into a journal of their own."""
    store = Store(context.home)
    result = _named(store.search(_named(store.search(search_id)).id))  # the id may be that of an earlier `explain`
    changes = {"max_runs": max_runs, "max_time": max_time} | ({} if jobs is None else {"jobs": jobs})
    with reopen(result.id, context, True, **changes) as (_, parts, space):
        culprit, findings = str(result.culprit), _Findings()
        key, title = digest("explain", result.id, culprit), f"{result.label(culprit)}, the culprit of {result.id}"
        with open_loop(parts, key, title, f"bisectbot explain {result.id}", fresh, max_runs, max_time) as loop:
            journal = loop.journal
            if fresh:
                journal.stop_sharing()
            journal.begin(f"explaining {title}; {parts.builds.recipe.name}")
            journal.follow(result.id)
            with suppress(OutOfBudgetError):
                _find(Culprit(loop, space, result), findings)
            own = [entry.observation for entry in journal.entries if not entry.reused]
            analysis = _analysis(result, findings).but(
                first_release=first_release(parts.repository, culprit),
                runs=sum(bool(seen.probe_log) for seen in own),
                builds=sum("build" in seen.made for seen in own),
                seconds=sum(seen.seconds + sum(seen.made.values()) for seen in own),
                logs=str(journal.logs),
            )
            if analysis.inside:
                analysis = analysis.but(inside=parts.described(analysis.inside))
            analyses(store).put(result.id, analysis)
            ended = result.but(summary=analysis.summary) if analysis.complete else None
            store.update(journal.id, analysis.summary, ended)
    return result, analysis


def _named(search: StoredSearch) -> Result:
    if search.result and search.result.culprit:
        return search.result
    how = "is still running" if search.running else "named no commit"
    raise Mistake(f"Search {search.id} {how}, so there is nothing to explain. See `bisectbot status {search.id}`.")


def _find(culprit: Culprit, findings: _Findings) -> None:
    """The revert comes first: it takes the fewest runs, and is the most urgent."""
    if not culprit.is_fix:
        findings.reverts.append(revert_commit(culprit))
    findings.guilt = guilt = HunkSearch(culprit).run()
    if guilt.out_of_budget:
        return
    if findings.reverts and not findings.reverts[0].patch and guilt.variant:
        for revert in revert_hunks(culprit, guilt.hunks, are_all=len(guilt.hunks) == guilt.in_all):
            findings.reverts.append(revert)
    moved = guilt.variant or culprit.itself
    for move in pin_moves(culprit.repository, culprit.parent.commit, moved.commit):
        findings.insides[move.name] = inside = search_inside(culprit, moved, move)
        if inside.result and inside.result.ending == Ending.BUDGET:
            return
        if inside.result and inside.result.candidates:
            break
    findings.complete = True


def _analysis(result: Result, findings: _Findings) -> Analysis:
    guilt = findings.guilt or Guilt(Check(name="hunks", state="skipped", detail="the budget ran out"))
    revert = next((one for one in findings.reverts if one.patch), None)
    pin, inside = next(
        ((name, one.result) for name, one in reversed(findings.insides.items()) if one.result), (None, None)
    )
    hunks = [
        GuiltyHunk(
            path=hunk.path.encode(errors="surrogateescape").decode(errors="replace"),
            diff=diff_of([hunk]).decode(errors="replace"),
            tied=hunk in guilt.tied,
        )
        for hunk in guilt.hunks
    ]
    return Analysis(
        id=result.id,
        culprit=str(result.culprit),
        summary=_summary(result, guilt, findings.complete),
        complete=findings.complete,
        checks=(
            guilt.check,
            *(one.check for one in findings.reverts),
            *(one.check for one in findings.insides.values()),
        ),
        hunks=tuple(hunks),
        hunks_in_all=guilt.in_all,
        revert=revert.patch if revert else None,
        revert_of=revert.of if revert else None,
        pin=pin,
        inside=inside,
    )


def _summary(result: Result, guilt: Guilt, complete: bool) -> str:
    label, count = result.label(str(result.culprit)), len(guilt.hunks)
    does = "fix it" if result.kind == "fix" else "make its parent fail"
    if guilt.out_of_budget and count:
        said = f"So far, {count:,} of the {guilt.in_all:,} hunks of {label} seem enough to {does}."
    elif count == guilt.in_all > 1 and guilt.tied:
        said = f"No fewer than all {count:,} hunks of {label} could be shown to {does}: smaller sets can't be tested."
    elif count == guilt.in_all > 0:
        said = f"{label} has only one hunk." if count == 1 else f"It takes all {count:,} hunks of {label} to {does}."
    elif count:
        said = f"{count:,} of the {guilt.in_all:,} hunks of {label} {'is' if count == 1 else 'are'} enough to {does}."
    else:
        said = f"The guilty hunks of {label} weren't found."
    return said if complete else f"{said} The budget ran out."
