"""Put the result of a search of commits together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..engine.journal import Journal
from ..engine.marks import marks_in
from ..engine.result import MORE_BUDGET, MOST_DESCRIBED, Explanation, explain, result_of
from ..engine.space import Evidence
from ..model.results import Check, Result, Stretch
from ..reports.charts import close_up_ends
from ..stats.model import Conclusion, Ending
from ..text import listed, plural
from .checks.pins import moved_pins
from .checks.suspect import CheckResult
from .conclude import Settled
from .older_commits import AUTO
from .space import CommitSpace

_WITH_CANDIDATES = (Ending.CULPRIT, Ending.RANGE, Ending.BUDGET, Ending.UNPROVEN)
_NEARLY_ALL = 0.75  # below this share of a metric's change, other commits matter too


def conclude(journal: Journal, settled: Settled) -> Result:
    space, evidence, conclusion, checks = settled.space, settled.evidence, settled.conclusion, settled.checks
    span, repository = space.span, space.repository
    acquittal = next((one for one in checks if one.acquits), None)
    explanation = _explain(journal, space, evidence, conclusion)
    if acquittal:
        explanation = _cut_short(journal, settled) if acquittal.cut_short else _acquitted(acquittal)
    explanation = replace(
        explanation,
        summary=" ".join([explanation.summary, *_remarks(checks)]),
        advice=(
            *explanation.advice,
            *(line for one in checks for line in one.advice),
            *_about_inputs(space, conclusion),
        ),
    )
    has_candidates = conclusion.ending in _WITH_CANDIDATES and explanation.outcome != "environment"
    candidates = [space.names[node] for node in conclusion.nodes if has_candidates]
    candidates = list(dict.fromkeys([*candidates, *(sha for one in checks for sha in one.other_candidates)]))
    culprit = candidates[0] if explanation.outcome == "culprit" else None
    parents = [space.names[node] for node in conclusion.before]
    tested = (entry.variant.source for entry in journal.entries)
    chances = evidence.search.belief.culprit
    likeliest = np.argsort(-chances, kind="stable")[:2000]
    belief = {int(node): round(float(chances[node]), 6) for node in sorted(likeliest) if chances[node] >= 1e-5}
    on_the_axis = (space.names[node] for node in close_up_ends(belief, len(space.names) - 1))
    mentioned = [*candidates[:MOST_DESCRIBED], *(one.commit for one in settled.earlier)]
    described = journal.commits([span.good, span.bad, *tested, *mentioned, *on_the_axis])
    confidence = min([conclusion.confidence, *(one.at_most for one in checks)])
    ending: str = conclusion.ending
    if acquittal:
        confidence, ending = acquittal.confidence, Ending.BUDGET if acquittal.cut_short else "acquitted"
    result = result_of(
        journal,
        evidence,
        explanation,
        confidence,
        kind="fix" if span.fix else "regression",
        culprit=culprit,
        candidates=candidates,
        causes=[cause for one in checks for cause in one.causes],
        ending=ending,
        earlier=settled.earlier,
        after=None if conclusion.after is None else space.names[conclusion.after],
        parents=parents,
        checks=[*proof_checks(evidence, conclusion), *(one.check for one in checks), *_marks(journal)],
        size=span.size,
        commits={sha: info.but(position=space.nodes.get(sha)) for sha, info in described.items()},
        stretches=stretches_of(evidence),
        belief=belief,
    )
    if not culprit:
        return result
    paths = repository.changed_files(parents[0], culprit)[:MOST_DESCRIBED]
    carried = tuple(patch.name for patch in space.variant(conclusion.nodes[0]).patches)
    machines = [seen.machine for seen in evidence.at(conclusion.nodes[0]) if seen.machine]
    return result.but(
        pins=tuple(moved_pins(repository, parents[0], culprit)),
        changed_files=tuple(path.encode(errors="surrogateescape").decode(errors="replace") for path in paths),
        machine=machines[-1] if machines else result.machine,
        patches=next((one.patches for one in checks if one.patches is not None), carried),
    )


def _remarks(checks: Sequence[CheckResult]) -> list[str]:
    """Without those that cleared a commit which has become a candidate again."""
    candidates = {sha for one in checks for sha in one.other_candidates}
    standing = (one for one in checks if candidates.isdisjoint(change.commit for change in one.earlier))
    return [one.summary for one in standing if one.summary]


def _explain(journal: Journal, space: CommitSpace, evidence: Evidence, conclusion: Conclusion) -> Explanation:
    span, shas = space.span, [space.names[node] for node in conclusion.nodes]
    count = plural(len(shas), "commit")
    match conclusion.ending:
        case Ending.CULPRIT if conclusion.share is not None and conclusion.share < _NEARLY_ALL:
            summary = f"{journal.commit(shas[0]).label} makes about {conclusion.share:.0%} of the change."
            advice = "Other commits make the rest. Search the ranges before and after this one to find them."
            return Explanation("culprit", summary, (advice,))
        case Ending.CULPRIT:
            did = "fixed it" if span.fix else "is the first bad commit"
            return Explanation("culprit", f"{journal.commit(shas[0]).label} {did}.")
        case Ending.RANGE:
            summary = f"Untestable commits hide the {'fix' if span.fix else 'culprit'}: it is one of {count}."
            if len(shas) == 1:
                summary = f"Only {journal.commit(shas[0]).label} is left, but it can't be tested beside its parent."
            advice = "Read them, make them testable with `--patch`, or give your own verdicts with `bisectbot mark`."
            return Explanation("range", summary, (advice,))
        case Ending.BUDGET:
            return Explanation("inconclusive", f"The budget ran out with {count} left.", (MORE_BUDGET,))
        case Ending.BEFORE_RANGE:
            return _before_the_range(journal, space, next(sha for sha in shas if sha in span.bases))
    return explain(journal, evidence, conclusion)


def _before_the_range(journal: Journal, space: CommitSpace, base: str) -> Explanation:
    label = journal.commit(base).label
    if space.span.fix:
        summary = f"{label}, which is older than the bad end, passes, and a merge brought its behaviour back."
        advice = f"To find what broke it: `{replace(space.request, good=base).command_line()}`"
    else:
        what = "The merge base" if base in space.span.merge_bases else "An ancestor of the good end"
        summary = f"{what}, {label}, is bad already, so the good end's branch holds a fix that the bad end lacks."
        advice = f"To find the fix: `{replace(space.request, bad=base).command_line()}`"
        cause = f"To find what broke it: `{replace(space.request, good=AUTO, bad=base).command_line()}`"
        if space.problem.metric:
            cause = f"To find what broke it, search from an older `--good` to `--bad {base}`."
        return Explanation("inconclusive", summary, (cause, advice))
    return Explanation("inconclusive", summary, (advice,))


def _marks(journal: Journal) -> list[Check]:
    said = listed((f"{sha[:9]} {mark}" for sha, mark in marks_in(journal.entries).items()), 12)
    return [Check(name="marks", state="noted", detail=f"a person, and no run, called {said}")] if said else []


def _about_inputs(space: CommitSpace, conclusion: Conclusion) -> list[str]:
    """Advice, if the builds that commits shared misled the search."""
    if not space.base.settings.build_each_commit:
        return []
    ends = (conclusion.before[0], conclusion.after) if conclusion.after else (space.problem.old, space.problem.new)
    files = space.repository.changed_files(*(space.names[node] for node in ends))
    return [f"`build.inputs` lacks a file that the build reads. It may be {listed(files, 12)}."]


def _cut_short(journal: Journal, settled: Settled) -> Explanation:
    shas = [settled.space.names[node] for node in settled.conclusion.nodes]
    what = journal.commit(shas[0]).label if len(shas) == 1 else f"a range of {plural(len(shas), 'commit')}"
    summary = f"The budget ran out while {what} was being checked. It is likely, but unconfirmed."
    return Explanation("inconclusive", summary, (MORE_BUDGET,))


def _acquitted(acquittal: CheckResult) -> Explanation:
    detail = acquittal.detail.replace("`", "'")
    if any(cause.kind == "packages" for cause in acquittal.causes):
        return Explanation("environment", f"A repair makes the difference, so no commit is named: {detail}.")
    if acquittal.causes:
        return Explanation("environment", f"The way it was built is to blame, and no commit: {detail}.")
    return Explanation("inconclusive", f"The likeliest commit didn't stand up to a check: {detail}.")


def proof_checks(evidence: Evidence, conclusion: Conclusion) -> list[Check]:
    if conclusion.after is None or not conclusion.before:
        return []
    shas, named = evidence.space.names, conclusion.ending is Ending.CULPRIT
    parts = []
    for node in (conclusion.after, *conclusion.before):
        tally = evidence.proof(conclusion.after, node)
        if node == conclusion.after:
            parts.append(f"{'' if named else shas[node][:9] + ' '}{tally}")
        else:
            name = "parent" if named and len(conclusion.before) == 1 else f"{'parent ' * named}{shas[node][:9]}"
            parts.append(f"{name} {tally.removeprefix('fails ')}")
    state = "contradicted" if conclusion.ending is Ending.UNPROVEN else "confirmed"
    return [Check(name="interleaved runs", state=state, detail="; ".join(parts))]


def stretches_of(evidence: Evidence) -> list[Stretch]:
    tally, shown = evidence.search.tally, evidence.untestable()
    stretches: list[Stretch] = []
    for position in np.flatnonzero(tally.given_up).tolist():
        sha, previous = evidence.space.names[position], stretches[-1] if stretches else None
        adjoins = previous is not None and previous.last == position - 1
        if seen := shown.get(position):
            sha, reason = seen.commit, "a different failure: " * seen.failed + evidence.judge.detail(seen)
        elif previous and adjoins and not tally.excluded[position]:
            reason = previous.reason  # untried, between two that can't be tested
        else:
            reason = "left out: the bug was introduced again after it, or it lies on a branch that never had the bug"
        if previous and adjoins and previous.reason == reason:
            stretches[-1] = previous.but(last=position)
        else:
            stretches.append(Stretch(first=position, last=position, commit=sha, reason=reason))
    return stretches
