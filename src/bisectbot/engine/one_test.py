"""A run of many tests, as it looks to a search that follows only one of them.

The run log keeps the whole run, so the searches for all of those tests can share it.
"""

from ..model.failures import Rank
from ..model.observations import Observation
from ..model.outcomes import Outcome, Outcomes

_NOT_RUN = "the test didn't run"


def outcome_of(test: str, seen: Observation) -> Outcome:
    """A test fails if its file can't be imported. A file's own id stands for importing it."""
    if seen.tests is None:
        return "not collected"
    file = test.partition("::")[0]
    if seen.tests.outcome(file) == "failed":
        return "failed"
    if test == file and any(one.startswith(f"{file}::") for one in seen.tests.by_test):
        return "passed"
    return seen.tests.outcome(test)


def narrowed(seen: Observation, test: str | None) -> Observation:
    """As in CI, a skipped test is no failure. So a test that starts red is traced to the commit that added it."""
    if test is None or seen.tests is None or not seen.tests.by_test:
        return seen  # pytest didn't get as far as any test, which is the same for all of them
    outcome = outcome_of(test, seen)
    several_failed = len(seen.tests.that("failed")) > 1
    counted: Outcome = "passed" if outcome == "skipped" else outcome
    seen = seen.but(tests=Outcomes.of({test: counted}), skips=int(outcome == "skipped"))
    if counted == "passed":
        return seen.but(status=0, timed_out=False, errors=(), untestable=None, blames_the_machine=False)
    if outcome == "not collected":
        return seen.but(untestable=seen.untestable or f"{_NOT_RUN}: pytest didn't get as far as {test}")
    own = seen.errors_of(test) or seen.errors_of(test.partition("::")[0])
    outside = tuple(error for error in seen.errors if not error.test)
    if not own:  # pytest died or hung in it
        return seen.but(errors=outside)
    if any("fixture '" in error.line and "not found" in error.line for error in own):
        return seen.but(untestable=f"{_NOT_RUN}: a fixture wasn't found")
    # What stands outside its report may be another test's.
    explains_itself = any(error.rank < Rank.AFTERMATH for error in own)
    errors = own if explains_itself else (*outside, *own)
    is_anothers = (seen.untestable or "").startswith(_NOT_RUN) and several_failed
    return seen.but(status=1, timed_out=False, errors=errors, untestable=None if is_anothers else seen.untestable)
