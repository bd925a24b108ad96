"""An undoing that overwrites later edits may cure only because those hold a second cause."""

from collections.abc import Sequence

from ...history.later_edits import bare_hunks
from ...text import listed
from ..undoing import WHOLE, Undoing, control_of, undoing
from .gaps import TAKEN_OVER, editors_of_its_files, writers_of
from .later_causes import find_the_later_edit
from .suspect import CheckResult, Suspect, in_doubt
from .undoings import cures

_MOST_EDITS = 4  # that are undone one by one, at a run each
# Later work nearly always edits some of a large commit's hunks, which casts little doubt on it.
_HUNKS_OF_A_LARGE_COMMIT = 6


def check_overwritten_edits(suspect: Suspect, name: str, cure: Undoing, where: str) -> CheckResult | None:
    """None if the cure is the suspect's own. `where` is what to call the commit that it cures."""
    if not cure.made.overwritten:
        return None
    control_cures = _control_cures(suspect, cure)
    if control_cures:
        return find_the_later_edit(suspect, name, where, editors_of_its_files(suspect, cure))
    if _mostly_stands(suspect, cure):
        return None if control_cures is False else _with_a_doubt(name, where, cure)
    edits = _in_order(suspect, writers_of(suspect, cure)[0])
    if suspect.is_named and edits and cure.made.replaced == cure.made.overwritten:
        why = "later commits replaced all that it wrote there, and may have mended its bug and brought another"
        return _cannot_tell(suspect, name, why, edits)
    # Taking all the edits away takes a fix among them away too. A lone edit has had its test in the control.
    if control_cures is False and len(edits) < 2:
        return None
    alone: dict[str, bool | None] = {}
    for sha in edits[:_MOST_EDITS]:
        alone[sha] = _cures_alone(suspect, sha, cure.variant.source)
        if alone[sha]:
            return _cannot_tell(suspect, name, f"undoing {sha[:9]} alone cures {where} too", [sha])
    untested = [sha for sha in edits if alone.get(sha) is None]
    if control_cures is None and (untested or not edits):
        doubtful = untested or editors_of_its_files(suspect, cure)
        return _cannot_tell(
            suspect, name, "its undoing also takes away later edits, which can't be tested alone", doubtful
        )
    return None


def _mostly_stands(suspect: Suspect, cure: Undoing) -> bool:
    hunks = len(bare_hunks(suspect.repository.path, suspect.parents[0], suspect.sha))
    return hunks >= _HUNKS_OF_A_LARGE_COMMIT and 2 * cure.made.overwritten <= hunks


def _with_a_doubt(name: str, where: str, cure: Undoing) -> CheckResult:
    detail = (
        f"without {cure}, {where} is cured. That also takes away later edits which can't be tested alone, "
        "so a second cause among them may have been missed, as the confidence allows"
    )
    return CheckResult(name, "confirmed", detail, at_most=1 - TAKEN_OVER)


def _in_order(suspect: Suspect, shas: set[str]) -> list[str]:
    return sorted(shas & suspect.later.keys(), key=suspect.space.nodes.__getitem__)


def _control_cures(suspect: Suspect, cure: Undoing) -> bool | None:
    """Whether it is enough to take away the later edits. None if that can't be tested."""
    plain = suspect.variant(cure.variant.source)
    control = control_of(suspect.repository, suspect.sha, suspect.parents[0], plain, cure.way)
    if control is None:
        return None
    # With the very files of the suspect, the control is already known not to cure.
    is_the_suspect = not suspect.repository.changed_files(suspect.variant(suspect.sha).commit, control.commit)
    if control == plain or is_the_suspect:
        return False
    return cures(suspect, control)


def _cures_alone(suspect: Suspect, later: str, at: str) -> bool | None:
    plain = suspect.variant(at)
    one = undoing(suspect.repository, later, suspect.later[later][0], plain, WHOLE)
    if one.variant == plain:
        return None
    found = cures(suspect, one.variant)
    return found if found or one.is_exact else None


def _cannot_tell(suspect: Suspect, name: str, why: str, others: Sequence[str]) -> CheckResult:
    return in_doubt(
        suspect,
        name,
        why,
        advice=(f"Read it beside {listed(sha[:9] for sha in others) or 'the later edits of its lines'}.",),
        other_candidates=tuple(others),
    )
