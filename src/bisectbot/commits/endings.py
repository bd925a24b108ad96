"""Each way that a search can end, in words: what it means, and what to try next."""

from dataclasses import dataclass, replace

from ..engine.case import Evidence
from ..engine.journal import Journal
from ..results import Outcome
from ..search.model import Conclusion, Ending
from ..text import plural


@dataclass(frozen=True)
class Explanation:
    outcome: Outcome
    summary: str
    advice: tuple[str, ...] = ()


# Below this share of a metric's change, other commits matter too.
_NEARLY_ALL = 0.75
_WORDS: dict[Ending, tuple[Outcome, str, str]] = {
    Ending.RANGE: (
        "range",
        "Untestable commits hide the {sought}: it is one of {count}.",
        "Read these commits, or make the probe or the build cope with them.",
    ),
    Ending.GOOD_FAILS: (
        "good_fails",
        "The good end fails in the same way: it {at_good}, and the bad end {at_bad}.",
        "Try an older good end, or `--good auto`. If it once passed, `bisectbot env` finds what else has changed.",
    ),
    Ending.TOO_RARE: (
        "inconclusive",
        "The failure is too rare to follow: the bad end {at_bad}.",
        "Make the probe fail more often: more load, more rounds, or `--sanitize`.",
    ),
    Ending.MACHINE_CHANGED: (
        "inconclusive",
        "The good end passed at first and fails now, so something changed on this machine. No commit is named.",
        "Mend the machine, then start again with `--fresh`.",
    ),
    Ending.BUDGET: (
        "inconclusive",
        "The budget ran out with {count} left.",
        "The same command goes on, given a larger `--max-runs` or `--max-time`.",
    ),
    Ending.GRADUAL: (
        "inconclusive",
        "The number moved a little at a time: no commit makes even a third of the change.",
        "The page of `bisectbot report` plots the values. Search a shorter range for the largest step in it.",
    ),
    Ending.UNPROVEN: (
        "inconclusive",
        "The results fit no single change: run again, the likeliest commit didn't differ from its parent.",
        "The failure may come and go with time or load, or build up slowly. Try `--fresh` on a quiet machine.",
    ),
}


class Explainer:
    def __init__(self, evidence: Evidence, journal: Journal, conclusion: Conclusion) -> None:
        self._evidence, self._journal, self._conclusion = evidence, journal, conclusion
        self._case, self._request, self._span = evidence.case, evidence.case.request, evidence.case.span
        self._shas = [self._case.shas[node] for node in conclusion.nodes]

    def explain(self) -> Explanation:
        match self._conclusion.ending:
            case Ending.CULPRIT:
                return self._culprit()
            case Ending.NOT_REPRODUCED:
                return self._not_reproduced()
            case Ending.END_UNTESTABLE:
                return self._end_untestable()
            case Ending.BEFORE_RANGE:
                return self._before_range()
        outcome, summary, advice = _WORDS[self._conclusion.ending]
        facts = {"sought": "fix" if self._span.fix else "culprit", "count": plural(len(self._shas), "commit")}
        facts |= {"at_good": self._counts(self._span.good), "at_bad": self._counts(self._span.bad)}
        return Explanation(outcome, summary.format(**facts), (advice,))

    def _culprit(self) -> Explanation:
        label, share = self._label(self._shas[0]), self._conclusion.share
        if share is not None and share < _NEARLY_ALL:
            advice = "Other commits make the rest. Search the ranges before and after this one to find them."
            return Explanation("culprit", f"{label} makes about {share:.0%} of the change.", (advice,))
        return Explanation("culprit", f"{label} {'fixed it' if self._span.fix else 'is the first bad commit'}.")

    def _not_reproduced(self) -> Explanation:
        request, evidence = self._request, self._evidence
        advice = ["Use the reporter's settings (`--set`) and hardware."]
        if evidence.search.scale:
            summary = f"The ends' {self._case.bench.metric} doesn't differ by more than its noise."
            advice.append("For a smaller change, make the probe steadier.")
        else:
            summary = (
                f"The bad end passes: it {self._counts(self._span.bad)}, which rules out a failure rate of "
                f"{request.min_rate * 100:.3g}% at {request.confidence * 100:.6g}% confidence."
            )
            advice.append("For a rarer failure, lower `--min-rate`.")
        if any(seen.failed for seen in evidence.at(self._span.good)):
            advice.insert(0, "The good end fails. Are the ends swapped? `--bad` is the one that fails, old or new.")
        if any(seen.built_from == "wheel" for seen in evidence.at(self._span.bad)):
            advice.append(
                "It passed from a wheel. For a source build's bug, try `--builds source` and `bisectbot env`."
            )
        return Explanation("not_reproduced", summary, tuple(advice))

    def _end_untestable(self) -> Explanation:
        sha = self._shas[0]
        seen, which = self._evidence.at(sha)[-1], "good" if sha == self._span.good else "bad"
        reason = self._evidence.judge.detail(seen).replace("`", "'").rstrip(".")
        advice = ["Mend that and run the same command again, or choose another end."]
        config = self._case.bench.context.config
        if not (config.build or config.python) and any(error.kind == "ModuleNotFoundError" for error in seen.errors):
            advice.append("To install what it lacks, list it in bisectbot.yaml: `packages: [NAME]`.")
        if seen.failed and self._case.problem.metric:
            reason = f"it fails, and gives no measurement ({reason})"
        elif seen.failed and self._request.expect:
            reason = f"its failure doesn't match --expect ({reason})"
        elif seen.failed:
            reason = f"it fails in another way ({reason})"
            advice.append("If every failure is the bug, add `--any-failure`.")
        log = seen.probe_log or seen.build_log
        where = f" Its log: `{self._journal.logs / log}`" if log else ""
        summary = f"The {which} end, {self._label(sha)}, can't be tested: {reason}.{where}"
        return Explanation("inconclusive", summary, tuple(advice))

    def _before_range(self) -> Explanation:
        base = next(sha for sha in self._shas if sha in self._span.bases)
        label = self._label(base)
        if self._span.fix:
            summary = f"{label}, which is older than the bad end, passes, and a merge brought its behaviour back."
            advice = f"To find what broke it: `{replace(self._request, good=base).command_line()}`"
        else:
            what = "The merge base" if base in self._span.merge_bases else "An ancestor of the good end"
            summary = f"{what}, {label}, is bad already, so the good end's branch holds a fix that the bad end lacks."
            advice = f"To find the fix: `{replace(self._request, bad=base).command_line()}`"
        return Explanation("inconclusive", summary, (advice,))

    def _counts(self, sha: str) -> str:
        tally, node = self._evidence.search.tally, self._case.node[sha]
        return f"fails {tally.fails[node]} of {tally.verdicts[node]}"

    def _label(self, sha: str) -> str:
        return self._journal.commit(sha).label
