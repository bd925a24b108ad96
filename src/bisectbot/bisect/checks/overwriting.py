"""An undoing that overwrites later edits may cure only because those hold a second cause."""

from collections.abc import Sequence

from ...engine.linear_space import Arm
from ...text import listed
from ..undoing import Undoing, control_of
from .gaps import writers_of
from .later_causes import find_the_later_edit
from .suspect import CheckResult, Suspect
from .undoings import cures_alone, may_build

_MOST_EDITS = 4  # that are undone one by one, at a run each


def check_overwritten_edits(suspect: Suspect, name: str, cure: Undoing, where: str) -> CheckResult | None:
    """None if the cure is the suspect's own. `where` is what to call the commit that it cures."""
    if not cure.made.overwritten:
        return None
    control_cures = _control_cures(suspect, cure)
    if control_cures:
        return find_the_later_edit(suspect, name, where)
    if not suspect.is_named:
        return None
    wrote, beside = writers_of(suspect, cure)
    edits = sorted(wrote & suspect.later.keys(), key=suspect.space.nodes.__getitem__)
    if edits and cure.made.replaced == cure.made.overwritten:
        why = "later commits replaced all that it wrote there, and may have mended its bug and brought another"
        return _cannot_tell(name, why, edits)
    # Taking all the edits away takes a fix among them away too. A lone edit has had its test in the control.
    if control_cures is False and len(edits) < 2:
        return None
    alone: dict[str, bool | None] = {}
    for sha in edits[:_MOST_EDITS]:
        alone[sha] = cures_alone(suspect, sha, cure.variant.source)
        if alone[sha]:
            return _cannot_tell(name, f"undoing {sha[:9]} alone cures {where} too", [sha])
    untested = [sha for sha in edits if alone.get(sha) is None]
    if control_cures is None and (untested or not edits):
        doubtful = untested or sorted(beside & suspect.later.keys(), key=suspect.space.nodes.__getitem__)
        return _cannot_tell(name, "its undoing also takes away later edits, which can't be tested alone", doubtful)
    return None


def _control_cures(suspect: Suspect, cure: Undoing) -> bool | None:
    """Whether it is enough to take away the later edits. None if that can't be tested."""
    plain, cured = suspect.variant(cure.variant.source), suspect.span.fix
    control = control_of(suspect.repository, suspect.sha, suspect.parents[0], plain, cure.way)
    # With the very files of the suspect, the control is already known not to cure.
    is_the_suspect = not suspect.repository.changed_files(suspect.variant(suspect.sha).commit, control.commit)
    if control == plain or is_the_suspect:
        return False
    if not may_build(suspect, control):
        return None
    broken = suspect.trials.state_of(Arm("revert", control), expected=not cured).broken
    return None if broken is None else broken == cured


def _cannot_tell(name: str, why: str, others: Sequence[str]) -> CheckResult:
    return CheckResult(
        name,
        "contradicted",
        why,
        acquits=True,
        advice=(f"Read it beside {listed(sha[:9] for sha in others) or 'the later edits of its lines'}.",),
        other_candidates=tuple(others),
    )
