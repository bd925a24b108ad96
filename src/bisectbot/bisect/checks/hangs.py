"""Does the suspect hang, or is it only slower than the time limit?"""

from collections.abc import Iterator
from dataclasses import replace

from ...engine.journal import runs_of
from ...engine.loop import Jobs
from ...engine.rules import LONGER_LIMIT
from ...model.observations import Observation
from ...model.variants import Job, Purpose
from ...stats.one_sample import MOST_RUNS
from ...text import duration
from .suspect import CheckResult, Suspect

_TIMES_THE_LIMIT = 5


def check_longer_limit(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    evidence, failing = suspect.evidence, suspect.parents[0] if suspect.span.fix else suspect.sha
    failures = [seen for seen in evidence.at(suspect.space.nodes[failing]) if evidence.judge.verdict(seen) == "fail"]
    if not failures or not all(seen.timed_out for seen in failures):
        return
    own = _run_to_the_limit(suspect, failing)
    if own.timed_out:
        yield CheckResult(name, "confirmed", f"{failing[:9]} still hadn't ended after {duration(own.seconds)}")
        return
    detail = f"{failing[:9]} doesn't hang: it ends after {duration(own.seconds)}"
    if (at_bad := _run_to_the_limit(suspect, suspect.span.bad)).timed_out and own.seconds > evidence.timeout:
        yield CheckResult(name, "noted", f"{detail}, so the limit was raised", search_again=suspect.space)
    elif suspect.space.request.timeout and own.seconds > evidence.timeout:
        yield CheckResult(name, "noted", f"{detail}, and the bad end after {duration(at_bad.seconds)}")
    else:
        advice = "To find what made it slow, give the limit with `--timeout`, or follow a `--metric`."
        yield CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,))


def _run_to_the_limit(suspect: Suspect, sha: str) -> Observation:
    """A run under a much longer limit that gets past the usual one. A hang that comes and goes takes several tries."""
    evidence, variant, loop = suspect.evidence, suspect.variant(sha), suspect.trials.loop
    limit = _TIMES_THE_LIMIT * evidence.timeout
    purpose = Purpose(kind="trial", label=LONGER_LIMIT, series=LONGER_LIMIT, suspect=suspect.sha)

    def decide(running: Jobs) -> Job | Observation | None:
        runs = runs_of(variant, loop.journal.entries, LONGER_LIMIT)
        # The limit moves a little with the good end's times, and that isn't worth another wait.
        telling = [seen for seen in runs if seen.seconds > (limit / 2 if seen.timed_out else evidence.timeout)]
        if telling or len(runs) >= MOST_RUNS or any(seen.untestable for seen in runs):
            return (telling or runs)[-1]
        loop.journal.tell(stage=f"checking {sha[:9]}: does it end within {duration(limit)}?", seconds_to_go=None)
        return None if running else replace(evidence.job(variant, purpose), timeout=limit)

    return loop.run(decide, suspect.trials.judge)
