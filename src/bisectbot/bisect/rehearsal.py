"""Which runs a suspect's checks will want, so that they can go in the same wave as its proof."""

from contextlib import suppress

from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..engine.searching import BreakOff, search
from ..engine.space import Evidence
from ..engine.trials import RehearsedTrials
from ..stats.model import Conclusion
from .checks.suspect import Suspect
from .checks.verify import verify
from .costs import DOWNLOADS
from .space import CommitSpace


def search_with_checks_ahead(
    space: CommitSpace, loop: Loop, break_off: BreakOff | None = None
) -> tuple[Evidence, Conclusion]:
    def runs_of_the_checks(evidence: Evidence, conclusion: Conclusion) -> Jobs:
        """The checks themselves say, so this needs no change when they do. Nothing is built on a guess."""
        assert conclusion.after is not None
        suspect = Suspect(loop, space, evidence, conclusion)
        suspect.trials = rehearsed = RehearsedTrials(loop, evidence, conclusion.after)
        with suppress(OutOfBudgetError):
            list(verify(suspect))
        return [job for job in rehearsed.jobs if space.builds.unmade(job.variant) <= set(DOWNLOADS)]

    return search(space, loop, runs_of_the_checks, break_off)
