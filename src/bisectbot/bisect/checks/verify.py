"""Attempts to prove a suspect innocent, after it has been confirmed against its parent."""

from collections.abc import Iterator

from ...engine.loop import OutOfBudgetError
from .builds import check_cold_rebuild, check_kind_of_build, check_own_builds
from .hangs import check_longer_limit
from .later_commits import check_revert, check_rewrites
from .packages import check_environment
from .patches import check_same_patches
from .repairs import check_repairs
from .suspect import CheckResult, Suspect

# These can show that the search looked in the wrong place, which matters for a range too.
_OF_THE_PLACE = {
    "same patches": check_same_patches,
    "a longer limit": check_longer_limit,
    "own builds": check_own_builds,
    "later commits": check_rewrites,
}
_OF_A_NAME = {
    "same kind of build": check_kind_of_build,
    "cold rebuild": check_cold_rebuild,
    "repairs": check_repairs,
    "its environment": check_environment,
    "revert": check_revert,
}


def verify(suspect: Suspect) -> Iterator[CheckResult]:
    """It stops after a check that acquits the suspect, or that calls for another search."""
    checks = _OF_THE_PLACE | (_OF_A_NAME if suspect.is_named else {})
    if any(map(suspect.mark_on, (suspect.sha, *suspect.parents))):  # the other checks would run a marked commit
        checks = {name: check for name, check in checks.items() if check in (check_rewrites, check_revert)}
    for name, check in checks.items():
        try:
            for found in check(suspect, name):
                yield found
                if found.acquits or found.search_again:
                    return
        except OutOfBudgetError:
            # Without the same patches there was no proof to begin with.
            yield CheckResult(name, "skipped", "the budget ran out", acquits=check is check_same_patches)
            if check is check_same_patches:
                return
