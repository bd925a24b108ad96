"""Put a finished search's result together."""

from collections.abc import Sequence

import numpy as np

from ..culprit.checked import Checked
from ..culprit.pins import moved_pins
from ..engine.case import Evidence
from ..engine.journal import Journal
from ..results import Check, Measure, Result, Stretch
from ..search.model import Conclusion, Ending, Verdict
from ..search.proof import proof_counts
from .endings import Explainer, Explanation

_MOST_DESCRIBED = 200  # candidates with their subjects, and changed files
# The model's arithmetic gives more nines, but runs are never as independent as it takes them to be.
MOST_CONFIDENCE = 0.999
_WITH_CANDIDATES = (Ending.CULPRIT, Ending.RANGE, Ending.BUDGET, Ending.UNPROVEN)


def conclude(evidence: Evidence, journal: Journal, conclusion: Conclusion, checked: Sequence[Checked]) -> Result:
    case, scale = evidence.case, evidence.search.scale
    bench, span = case.bench, case.span
    explanation = _after_checks(Explainer(evidence, journal, conclusion).explain(), checked)
    listed = conclusion.ending in _WITH_CANDIDATES and explanation.outcome != "environment"
    candidates = [case.shas[node] for node in conclusion.nodes if listed]
    culprit = candidates[0] if explanation.outcome == "culprit" else None
    parents = [case.shas[node] for node in conclusion.before]
    seen = [entry.observation for entry in journal.entries]
    described = journal.commits([span.good, span.bad, *(one.commit for one in seen), *candidates[:_MOST_DESCRIBED]])
    failures = [one for one in evidence.at(span.bad) if one.failed and evidence.judge.verdict(one) is Verdict.FAIL]
    machines = [one.machine for one in (*seen, *evidence.at(culprit or span.bad)) if one.machine]
    chances = evidence.search.belief.culprit
    likeliest = np.argsort(-chances, kind="stable")[:2000]
    acquitted = any(one.acquits for one in checked)
    confidence = (
        case.request.confidence if explanation.outcome == "environment" else 0.0 if acquitted else conclusion.confidence
    )
    return Result(
        id=journal.id,
        outcome=explanation.outcome,
        kind="fix" if span.fix else "regression",
        culprit=culprit,
        candidates=tuple(candidates),
        confidence=min(confidence, max(MOST_CONFIDENCE, case.request.confidence)),
        causes=tuple(cause for one in checked for cause in one.causes),
        summary=" ".join([explanation.summary, *(one.summary for one in checked if one.summary)]),
        advice=(*explanation.advice, *(line for one in checked for line in one.advice)),
        ending="acquitted" if acquitted else conclusion.ending,
        repository=bench.repository.name,
        good=span.good,
        bad=span.bad,
        probe=bench.probe.name,
        params=bench.params,
        command=case.request.command_line(),
        failure=evidence.judge.detail(failures[0]) if failures else None,
        metric=Measure(name=str(bench.metric), good=scale.good, bad=scale.bad, noise=scale.noise) if scale else None,
        after=None if conclusion.after is None else case.shas[conclusion.after],
        parents=tuple(parents),
        checks=(*_proof(evidence, conclusion), *(one.check for one in checked)),
        pins=tuple(moved_pins(bench.repository, parents[0], culprit)) if culprit else (),
        changed_files=tuple(_printable_paths(bench.repository.changed_files(parents[0], culprit))) if culprit else (),
        machine=machines[-1] if machines else bench.runner.hardware(),
        logs=str(journal.logs),
        size=span.size,
        commits={sha: info.model_copy(update={"position": case.node.get(sha)}) for sha, info in described.items()},
        runs=tuple(map(evidence.judge.run, journal.entries)),
        stretches=tuple(_stretches(evidence)),
        belief={int(node): round(float(chances[node]), 6) for node in sorted(likeliest) if chances[node] >= 1e-5},
    )


def _after_checks(explanation: Explanation, checked: Sequence[Checked]) -> Explanation:
    if not (acquittal := next((one for one in checked if one.acquits), None)):
        return explanation
    detail = acquittal.check.detail.replace("`", "'")
    if acquittal.causes:
        return Explanation("environment", f"The way it was built is to blame, and no commit: {detail}.")
    return Explanation("inconclusive", f"The likeliest commit didn't stand up to a check: {detail}.")


def _proof(evidence: Evidence, conclusion: Conclusion) -> list[Check]:
    if conclusion.after is None or not conclusion.before:
        return []
    shas, named = evidence.case.shas, conclusion.ending is Ending.CULPRIT
    parts = []
    for node in (conclusion.after, *conclusion.before):
        counts = proof_counts(evidence.search.samples, conclusion.after, node)
        if node == conclusion.after:
            parts.append(f"{'' if named else shas[node][:9] + ' '}fails {counts.fails} of {counts.runs}")
        else:
            name = "parent" if named and len(conclusion.before) == 1 else f"{'parent ' * named}{shas[node][:9]}"
            parts.append(f"{name} {counts.fails} of {counts.runs}")
    state = "contradicted" if conclusion.ending is Ending.UNPROVEN else "confirmed"
    return [Check(name="interleaved runs", state=state, detail="; ".join(parts))]


def _stretches(evidence: Evidence) -> list[Stretch]:
    tally, shown = evidence.search.tally, evidence.untestable()
    stretches: list[Stretch] = []
    for position in np.flatnonzero(tally.given_up).tolist():
        sha, previous = evidence.case.shas[position], stretches[-1] if stretches else None
        adjoins = previous is not None and previous.last == position - 1
        if seen := shown.get(sha):
            sha, reason = seen.commit, "a different failure: " * seen.failed + evidence.judge.detail(seen)
        elif previous and adjoins and not tally.excluded[position]:
            reason = previous.reason  # untried, between two that can't be tested
        else:
            reason = "set aside: it comes before the bug's last coming, or lies on a branch that never had it"
        if previous and adjoins and previous.reason == reason:
            stretches[-1] = previous.model_copy(update={"last": position})
        else:
            stretches.append(Stretch(first=position, last=position, commit=sha, reason=reason))
    return stretches


def _printable_paths(paths: Sequence[str]) -> list[str]:
    return [path.encode(errors="surrogateescape").decode(errors="replace") for path in paths[:_MOST_DESCRIBED]]
