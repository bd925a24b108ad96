"""In words: the ways in which two sides turn out not to differ as they were said to."""

from ..commits.endings import Explanation
from ..search.decide import Search
from ..search.model import Conclusion, Ending
from .trials import SideTrials

OUT_OF_BUDGET = Explanation(
    "inconclusive",
    "The budget ran out before a cause was proved.",
    ("The same command goes on, given a larger `--max-runs` or `--max-time`.",),
)


def explain(trials: SideTrials, conclusion: Conclusion, search: Search) -> Explanation:
    request, tally, scale = trials.request, search.tally, search.scale
    good, bad = (f"fails {tally.fails[node]} of {tally.verdicts[node]}" for node in (0, 1))
    match conclusion.ending:
        case Ending.NOT_REPRODUCED if scale:
            summary = (
                f"The sides don't differ by more than noise: {trials.journal.bench.metric} is {scale.good:.6g} "
                f"on the good side and {scale.bad:.6g} on the bad side, with a noise of {scale.noise:.2g}."
            )
            return Explanation("not_reproduced", summary, ("Make the probe steadier.",))
        case Ending.NOT_REPRODUCED:
            summary = (
                f"The bad side passes: it {bad}, which rules out a failure rate of {request.min_rate * 100:.3g}% "
                f"at {request.confidence * 100:.6g}% confidence."
            )
            swapped = ["The good side fails. Are the files swapped?"] * any(
                one.failed for one in trials.seen(trials.good)
            )
            advice = "The cause may lie in what the files don't hold. For a rarer failure, lower `--min-rate`."
            return Explanation("not_reproduced", summary, (*swapped, advice))
        case Ending.GOOD_FAILS:
            summary = f"The good side fails in the same way: it {good}, and the bad side {bad}."
            advice = "If an older commit passes, `bisectbot run --good auto` finds the change."
            return Explanation("good_fails", summary, (advice,))
        case Ending.TOO_RARE:
            summary = f"The failure is too rare to follow: the bad side {bad}."
            return Explanation("inconclusive", summary, ("Make the probe fail more often.",))
        case Ending.END_UNTESTABLE:
            return _untestable(trials, conclusion.nodes[0])
        case Ending.BUDGET:
            return OUT_OF_BUDGET
    summary = f"The results fit no difference between the sides: the good side {good}, and the bad side {bad}."
    advice = "The failure may come and go with time or load. Try `--fresh` on a quiet machine."
    return Explanation("inconclusive", summary, (advice,))


def _untestable(trials: SideTrials, node: int) -> Explanation:
    arm = (trials.good, trials.bad)[node]
    seen = trials.seen(arm)[-1]
    reason = trials.judge().detail(seen).replace("`", "'").rstrip(".")
    advice = ["Mend that and run the same command again."]
    if seen.failed:
        reason = f"it fails in another way ({reason})"
    if arm.job.list_packages and not trials.mixer.is_vllm:
        advice.append("Each side runs in a new environment, with only its own packages and the configuration's.")
    log = seen.probe_log or seen.build_log
    where = f" Its log: `{trials.journal.logs / log}`" if log else ""
    return Explanation("inconclusive", f"{arm.name.capitalize()} can't be tested: {reason}.{where}", tuple(advice))
