"""How likely a failure is to come and go, by its kind. An import error is not a race."""

import re

from ...model.failures import Error, Rank
from ...model.observations import Observation
from ...stats.model import FLAKY_IF_A_REFUSAL, FLAKY_IF_IN_THE_CODE, FLAKY_IF_NEWLY_WORDED, FLAKY_IF_UNKNOWN

# The code looked at its input, and refused it. Statuses such as 408 and 429 depend on timing.
_A_REFUSAL = re.compile(
    r"^[\w.]*(?:Value|Validation|BadRequest)Error\b|\b(?:HTTP|status|code)\D{0,10}(?:400|404|405|422)\b"
)
_ABOUT_THE_MACHINE = re.compile(r"memory|\bnan\b|timed? ?out|in use|connect|cuda|nccl", re.I)


def share_of_flaky_bugs(failure: Observation, cause: Error, is_newly_worded: bool = False) -> float:
    """Of the bugs that fail in this way. `is_newly_worded`: a commit of the range added the message."""
    if failure.timed_out or cause.caught or any(error.rank is Rank.GPU_FAULT for error in failure.errors):
        return FLAKY_IF_UNKNOWN
    if cause.is_in_the_code:
        return FLAKY_IF_IN_THE_CODE
    if _A_REFUSAL.search(cause.line) and not _ABOUT_THE_MACHINE.search(cause.line):
        return FLAKY_IF_A_REFUSAL
    return FLAKY_IF_NEWLY_WORDED if is_newly_worded else FLAKY_IF_UNKNOWN
