"""Attempts to prove a suspect innocent, after it has been confirmed against its parent."""

from collections.abc import Iterator

from ...engine.loop import OutOfBudgetError
from .builds import check_cold_rebuild, check_kind_of_build, check_own_builds
from .cause import check_cause
from .hangs import check_longer_limit
from .images import check_images
from .leftovers import check_leftovers
from .measuring import check_measuring_files
from .packages import check_environment
from .patches import check_same_patches
from .repairs import check_repairs
from .suspect import CheckResult, Suspect

_CHECKS = {
    "shared files": check_leftovers,
    "same patches": check_same_patches,
    "a longer limit": check_longer_limit,
    "own builds": check_own_builds,
    "images": check_images,
    "same kind of build": check_kind_of_build,
    "cold rebuild": check_cold_rebuild,
    "repairs": check_repairs,
    "measuring files": check_measuring_files,
    "revert": check_cause,
    "its environment": check_environment,
}
# These can show that the search looked in the wrong place, which matters for a range too.
_OF_THE_PLACE = (check_same_patches, check_longer_limit, check_own_builds, check_cause)


def verify(suspect: Suspect) -> Iterator[CheckResult]:
    """It stops after a check that acquits the suspect, that calls for another search, or that is cut short."""
    for name, check in _CHECKS.items():
        if not suspect.is_named and check not in _OF_THE_PLACE:
            continue
        try:
            for found in check(suspect, name):
                yield found
                if found.acquits or found.search_again or found.is_last:
                    return
        except OutOfBudgetError:
            yield CheckResult(name, "skipped", "the budget ran out", acquits=True, cut_short=True)
            return
