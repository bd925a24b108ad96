"""Each way that a search can end, in words: what it means, and what to try next."""

from dataclasses import dataclass, replace

from ..results import Outcome
from ..search.model import Conclusion, Ending
from ..text import plural
from .case import Evidence
from .journal import Journal


@dataclass(frozen=True)
class Explanation:
    outcome: Outcome
    summary: str
    advice: tuple[str, ...] = ()


class Explainer:
    def __init__(self, evidence: Evidence, journal: Journal, conclusion: Conclusion) -> None:
        self._evidence, self._journal, self._conclusion = evidence, journal, conclusion
        self._case, self._request, self._span = evidence.case, evidence.case.request, evidence.case.span
        self._shas = [self._case.shas[node] for node in conclusion.nodes]

    def explain(self) -> Explanation:
        count = plural(len(self._shas), "commit")
        match self._conclusion.ending:
            case Ending.CULPRIT:
                which = "fixed it" if self._span.fix else "is the first bad commit"
                return Explanation("culprit", f"{self._label(self._shas[0])} {which}.")
            case Ending.RANGE:
                what = "fix" if self._span.fix else "culprit"
                where = (
                    f"one of {count}" if len(self._shas) > 1 else f"{self._label(self._shas[0])} or hidden in a parent"
                )
                summary = f"The {what} is {where}, and untestable commits hide which."
                return Explanation(
                    "range", summary, ("Read these commits, or make the probe or the build cope with them.",)
                )
            case Ending.NOT_REPRODUCED:
                return self._not_reproduced()
            case Ending.GOOD_FAILS:
                summary = (
                    f"The good end fails in the same way: it {self._counts(self._span.good)}, "
                    f"and the bad end {self._counts(self._span.bad)}."
                )
                advice = (
                    "Try an older good end, or `--good auto`. If it once passed, the set-up has changed: "
                    "`bisectbot env` finds how."
                )
                return Explanation("good_fails", summary, (advice,))
            case Ending.TOO_RARE:
                summary = f"The failure is too rare to follow: the bad end {self._counts(self._span.bad)}."
                return Explanation(
                    "inconclusive",
                    summary,
                    ("Make the probe fail more often: more load, more rounds, or `--sanitize`.",),
                )
            case Ending.END_UNTESTABLE:
                return self._end_untestable()
            case Ending.BEFORE_RANGE:
                return self._before_range()
            case Ending.MACHINE_CHANGED:
                summary = (
                    "The good end passed at first and fails now, so something changed on this machine. "
                    "No commit is named."
                )
                return Explanation("inconclusive", summary, ("Mend the machine, then start again with `--fresh`.",))
            case Ending.BUDGET:
                summary = f"The budget ran out with {count} left."
                return Explanation(
                    "inconclusive", summary, ("The same command goes on, given a larger `--max-runs` or `--max-time`.",)
                )
            case _:
                summary = (
                    "The results fit no single change: "
                    "the likeliest commit didn't differ from its parent when both were run again."
                )
                advice = (
                    "The failure may come and go with time or load, or build up over many commits. "
                    "Try `--fresh` on a quiet machine."
                )
                return Explanation("inconclusive", summary, (advice,))

    def _not_reproduced(self) -> Explanation:
        request, at_bad, scale = self._request, self._evidence.at(self._span.bad), self._evidence.search.scale
        if scale:
            summary = (
                "The ends don't differ by more than noise: "
                f"{self._case.bench.metric} is {scale.good:.6g} at the good end "
                f"and {scale.bad:.6g} at the bad end, with a noise of {scale.noise:.2g}."
            )
            advice = ["Make the probe steadier, or use the reporter's settings (`--set`)."]
        else:
            summary = (
                f"The bad end passes: it {self._counts(self._span.bad)}, which rules out a failure rate of "
                f"{request.min_rate * 100:.3g}% at {request.confidence * 100:.6g}% confidence."
            )
            advice = ["Use the reporter's settings (`--set`) and hardware. For a rarer failure, lower `--min-rate`."]
        if any(seen.failed for seen in self._evidence.at(self._span.good)):
            advice.insert(
                0, "The good end fails. Are the ends swapped? `--bad` is the one that fails, whichever is older."
            )
        if any(seen.built_from == "wheel" for seen in at_bad):
            advice.append(
                "It passed from a wheel. If the report is of a source build, try `--builds source`, "
                "and `bisectbot env`."
            )
        return Explanation("not_reproduced", summary, tuple(advice))

    def _end_untestable(self) -> Explanation:
        sha = self._shas[0]
        seen, which = self._evidence.at(sha)[-1], "good" if sha == self._span.good else "bad"
        reason = self._evidence.judge.detail(seen).replace("`", "'").rstrip(".")
        advice = ["Mend that and run the same command again, or choose another end."]
        if seen.failed:
            wanted = (
                "gives no measurement"
                if self._case.problem.metric
                else "doesn't match --expect"
                if self._request.expect
                else None
            )
            reason = f"its failure {wanted} ({reason})" if wanted else f"it fails in another way ({reason})"
            advice += [] if wanted else ["If every failure is the bug, add `--any-failure`."]
        log = seen.probe_log or seen.build_log
        where = f" Its log: `{self._journal.logs / log}`" if log else ""
        return Explanation(
            "inconclusive", f"The {which} end, {self._label(sha)}, can't be tested: {reason}.{where}", tuple(advice)
        )

    def _before_range(self) -> Explanation:
        base = next(sha for sha in self._shas if sha in self._span.bases)
        if self._span.fix:
            summary = (
                f"{self._label(base)}, which is older than the bad end, passes, and a merge brought its behaviour back."
            )
            again = replace(self._request, good=base)
            return Explanation("inconclusive", summary, (f"To find what broke it: `{again.command_line()}`",))
        what = "The merge base" if base in self._span.merge_bases else "An ancestor of the good end"
        summary = (
            f"{what}, {self._label(base)}, is bad already, so the good end's branch holds a fix that the bad end lacks."
        )
        return Explanation(
            "inconclusive", summary, (f"To find the fix: `{replace(self._request, bad=base).command_line()}`",)
        )

    def _counts(self, sha: str) -> str:
        tally, node = self._evidence.search.tally, self._case.node[sha]
        return f"fails {tally.fails[node]} of {tally.verdicts[node]}"

    def _label(self, sha: str) -> str:
        return self._journal.commit(sha).label
