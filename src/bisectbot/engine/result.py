"""What every search's result holds, and the endings that any space can have, in words."""

from dataclasses import dataclass
from typing import Any

from ..model.results import Measure, Outcome, Result
from ..stats.model import Conclusion, Ending, Verdict
from ..text import figure
from .journal import Journal
from .other_failures import other_failures
from .space import Evidence

# The model's arithmetic gives more nines, but runs are never as independent as it takes them to be.
_MOST_CONFIDENCE = 0.999
MOST_DESCRIBED = 200  # candidates with their subjects, and changed files
MORE_BUDGET = "The same command goes on, given a larger `--max-runs` or `--max-time`."
QUIET_MACHINE = "The failure may come and go with time or load, or build up slowly. Try `--fresh` on a quiet machine."


@dataclass(frozen=True)
class Explanation:
    outcome: Outcome
    summary: str
    advice: tuple[str, ...] = ()


def result_of(journal: Journal, evidence: Evidence, explanation: Explanation, confidence: float, **more: Any) -> Result:
    """`more` holds the other fields of `Result`."""
    rules, judge, scale = evidence.space.rules, evidence.judge, evidence.search.scale
    good, bad = evidence.space.reference()
    failures = [seen for seen in evidence.at_bad if seen.failed and judge.verdict(seen) is Verdict.FAIL]
    seen = [*(entry.observation for entry in journal.entries), *evidence.at_bad]
    pair = [name for name in (more.get("after"), *more.get("parents", ())) if name in evidence.space.nodes]
    fields: dict[str, Any] = {
        "good": good.source,
        "bad": bad.source,
        "failure": judge.detail(failures[0]) if failures else None,
        "other_failures": other_failures(evidence, journal.entries, pair),
        "metric": scale
        and Measure(name=str(rules.criterion.metric), good=scale.good, bad=scale.bad, noise=scale.noise),
        "machine": next((one.machine for one in reversed(seen) if one.machine), {}),
        "repairs": tuple(dict.fromkeys(repair for one in seen for repair in one.repairs)),
        "logs": str(journal.logs),
        "commits": journal.commits([good.source, bad.source]),
        "runs": tuple(map(judge.run, journal.entries)),
        "confidence": min(confidence, max(_MOST_CONFIDENCE, rules.confidence)),
    }
    return Result(id=journal.id, **vars(explanation), **fields | more)


def explain(journal: Journal, evidence: Evidence, conclusion: Conclusion) -> Explanation:
    """For a search that has found nothing."""
    end, tally, problem = evidence.space.end, evidence.search.tally, evidence.space.problem
    good, bad = (f"fails {tally.fails[node]} of {tally.verdicts[node]}" for node in (problem.good, problem.bad))
    match conclusion.ending:
        case Ending.NOT_REPRODUCED:
            return _not_reproduced(evidence, bad)
        case Ending.END_UNTESTABLE:
            return _end_untestable(journal, evidence, conclusion.nodes[0])
        case Ending.GOOD_FAILS:
            summary = f"The good {end} fails in the same way: it {good}, and the bad {end} {bad}."
            advice = "`bisectbot run --good auto` looks for an older commit that passes."
            other = "If this one once passed, `bisectbot env` finds what else has changed."
            return Explanation("good_fails", summary, (f"{advice} {other}" if end == "end" else advice,))
        case Ending.TOO_RARE:
            summary = f"The failure is too rare to follow: the bad {end} {bad}."
            advice = "Make the probe fail more often: more load, more rounds, or `--sanitize`."
        case Ending.MACHINE_CHANGED:
            summary = f"The good {end} passed at first and fails now, so something changed on this machine."
            advice = "Mend the machine, then start again with `--fresh`."
        case Ending.GRADUAL:
            summary = "The number moved a little at a time: no commit makes even a third of the change."
            advice = "The page of `bisectbot report` plots the values. Search a shorter range for the largest step."
        case Ending.BUDGET:
            summary, advice = "The budget ran out before a cause was proved.", MORE_BUDGET
        case _:
            summary = "The results fit no single change: run again, the likeliest one made no difference."
            advice = QUIET_MACHINE
    return Explanation("inconclusive", summary, (advice,))


def _not_reproduced(evidence: Evidence, at_bad: str) -> Explanation:
    end, rules = evidence.space.end, evidence.space.rules
    advice = ["Use the reporter's settings (`--set`) and hardware."]
    if scale := evidence.search.scale:
        summary = (
            f"The {end}s don't differ by more than noise: {rules.criterion.metric} is {figure(scale.good)} "
            f"at the good {end} and {figure(scale.bad)} at the bad {end}, with a noise of {scale.noise:.2g}."
        )
        advice.append("For a smaller change, make the probe steadier.")
    else:
        summary = (
            f"The bad {end} passes: it {at_bad}, which rules out a failure rate of "
            f"{rules.min_rate * 100:.3g}% at {rules.confidence * 100:.6g}% confidence."
        )
        advice.append("For a rarer failure, lower `--min-rate`.")
    if any(seen.failed for seen in evidence.at_good):
        advice.insert(0, f"The good {end} fails. Are the {end}s swapped? `--bad` is the one that fails, old or new.")
    if any(seen.built_from == "wheel" for seen in evidence.at_bad):
        advice.append("It passed from a wheel. For a source build's bug, try `--builds source` and `bisectbot env`.")
    return Explanation("not_reproduced", summary, tuple(advice))


def _end_untestable(journal: Journal, evidence: Evidence, node: int) -> Explanation:
    space, seen = evidence.space, evidence.at(node)[-1]
    reason = evidence.judge.reason(seen)
    advice = [f"Mend that and run the same command again, or choose another {space.end}."]
    if seen.failed and space.problem.metric:
        reason = f"it fails, and gives no measurement ({reason})"
        if node == space.problem.bad:
            advice.insert(0, "If that failure is the bug, give `--no-metric` and no `--metric`.")
    elif seen.failed and space.rules.criterion.sought_output:
        reason = f"its failure doesn't match {'--expect' if space.rules.criterion.expect else '--bad-if'} ({reason})"
    elif seen.failed:
        reason = f"it fails in another way ({reason})"
        advice.append("If every failure is the bug, add `--any-failure`.")
    which = f"The {'good' if node == space.problem.good else 'bad'} {space.end}"
    which += "" if space.label(node) else f", {journal.commit(space.variant(node).source).label},"
    where = f" Its log: `{journal.logs / log}`" if (log := seen.probe_log or seen.build_log) else ""
    return Explanation("inconclusive", f"{which} can't be tested: {reason}.{where}", tuple(advice))
