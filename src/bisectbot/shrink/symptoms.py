"""What kind of failure is being kept, which decides the steps that are worth trying."""

from enum import Enum, auto

from ..executors.gpu_faults import OUT_OF_MEMORY
from ..logparse.causes import Failure
from ..model.failures import Rank
from ..model.observations import Observation

_A_REFUSAL = "refused a request"  # unlike another status than was expected, it quotes its reason


class Symptom(Enum):
    ERROR = auto()  # a crash, a hang or an error reply, which no weights are needed for
    MEMORY = auto()  # a smaller cache or fewer GPUs give it too
    WRONG_ANSWER = auto()  # or a score: dummy weights and another prompt give it too


def symptom_of(failure: Failure, seen: Observation, has_a_plain_client: bool) -> Symptom:
    """A plain client asserts nothing, so any exception in its run is the server's."""
    cause = failure.cause
    if OUT_OF_MEMORY.search(cause.line):
        return Symptom.MEMORY
    if cause.kind == "--bad-if":
        return Symptom.WRONG_ANSWER if "answer" in seen.matched_in and not seen.own_status else Symptom.ERROR
    if cause.rank is Rank.VERDICT:
        return Symptom.ERROR if _A_REFUSAL in cause.line else Symptom.WRONG_ANSWER
    if cause.kind == "--good-if":
        return Symptom.WRONG_ANSWER
    # If the server answered every request, the client must have disliked an answer.
    answered_all = bool(seen.replies) and all(status.startswith("2") for status in seen.replies or ())
    is_a_check = cause.kind in ("AssertionError", "(exit)") or answered_all
    is_the_servers = cause.logged or failure.underlying or has_a_plain_client or seen.timed_out
    return Symptom.WRONG_ANSWER if is_a_check and not is_the_servers else Symptom.ERROR
