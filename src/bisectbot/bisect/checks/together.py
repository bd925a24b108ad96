"""Give independent trials their first runs side by side."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from ...engine.journal import runs_of
from ...engine.linear_space import Arm
from ...engine.loop import Jobs
from ...engine.trials import RehearsedTrials
from ...model.observations import Observation
from ...model.variants import Job, Purpose
from ...stats.model import Verdict
from .suspect import Suspect

Item = TypeVar("Item")


def in_batches(suspect: Suspect, items: Iterable[tuple[Item, Arm]]) -> Iterator[tuple[Item, Arm, bool]]:
    """Each item once its arm has had a run, with whether it may be testable.

    A batch is as many as can run at once. So with one job, nothing runs that the caller doesn't ask for.
    """
    waiting = iter(items)
    while batch := list(itertools.islice(waiting, suspect.width)):
        # With slots to spare, a lone trial may as well start in full. A rehearsal waits for no run.
        if (len(batch) == 1 and suspect.width > 1) or isinstance(suspect.trials, RehearsedTrials):
            yield from ((item, arm, True) for item, arm in batch)
            continue
        _run_once(suspect, [arm for _, arm in batch])
        for item, arm in batch:
            verdicts = set(map(suspect.trials.judge().verdict, _runs(suspect, arm)))
            yield item, arm, bool(verdicts & {Verdict.PASS, Verdict.FAIL})


def _runs(suspect: Suspect, arm: Arm) -> list[Observation]:
    return runs_of(arm.variant, suspect.evidence.valid(suspect.trials.journal.entries))


def _run_once(suspect: Suspect, arms: Sequence[Arm]) -> None:
    journal = suspect.trials.journal
    purposes = {arm.variant: Purpose(kind="trial", label=arm.label, suspect=suspect.sha) for arm in arms}
    journal.reuse(arms[0].variant.workload, lambda entry: purposes.get(entry.variant))

    def decide(running: Jobs) -> Job | bool | None:
        unrun = [arm for arm in arms if not _runs(suspect, arm)]
        if not unrun:
            return True
        started = [job.variant for job in running]
        arm = next((arm for arm in unrun if arm.variant not in started), None)
        if arm is None:
            return None
        journal.tell(stage=f"checking {suspect.sha[:9]}: {arm.label}", seconds_to_go=None)
        return suspect.evidence.job(arm.variant, purposes[arm.variant])

    suspect.trials.loop.run(decide, suspect.trials.judge)
