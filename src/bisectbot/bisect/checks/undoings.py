"""Try the undoings of a suspect at one commit, until one of them cures it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ...builds.environments import records
from ...engine.linear_space import Arm
from ...engine.trials import TrialResult
from ...history.transplants import Way
from ...model.variants import Variant
from ..undoing import Undoing, undoing, undoings
from .lacking_names import LackingNames
from .suspect import Suspect
from .together import in_batches

_MOST_BUILDS = 2


@dataclass(frozen=True)
class Tried:
    undoing: Undoing
    found: TrialResult
    cures: bool


def try_undoings(suspect: Suspect, at: str, most: int | None = None) -> Tried | None:
    """The first that cures, or else the fullest that can be tested."""
    lacks = LackingNames(suspect)
    candidates = itertools.filterfalse(lacks.would_stop, itertools.islice(_affordable(suspect, at), most))
    trials, cured = suspect.trials, suspect.span.fix
    uncured: list[Undoing] = []
    passed_over: list[Undoing] = []
    # The first nearly always cures, so only the others are worth running side by side.
    for group in (itertools.islice(candidates, 1), candidates):
        for one, arm, is_testable in in_batches(suspect, ((one, _arm(one)) for one in group)):
            if not is_testable and not suspect.evidence.search.tally.flaky:
                passed_over.append(one)
                lacks.note(one)
                continue
            # One run is enough to pass over a part that doesn't cure.
            broken = cured if one.is_complete else trials.seems_broken(arm)
            if broken == cured:
                found = suspect.state_if_undone(arm)
                if found.broken == cured:
                    return Tried(one, found, cures=True)
                broken = found.broken
            if broken is not None and one.way.paths is None:
                uncured.append(one)
    # With nothing else to go on, make sure that the one run of the fullest was no accident.
    fullest = uncured or [one for one in passed_over[:1] if one.way.paths is None]
    for one in sorted(fullest, key=lambda one: (one.way.in_steps, one.made.left_out, one.way.keep_names)):
        if _cures_the_suspect(suspect, one.way) and (found := _settled(suspect, one)).broken is not None:
            return Tried(one, found, cures=found.broken == cured)
    return None


def cures(suspect: Suspect, variant: Variant) -> bool | None:
    """For a change to a later commit that isn't expected to cure it. None if that can't be tested."""
    if not _may_build(suspect, variant):
        return None
    cured = suspect.span.fix
    broken = suspect.trials.state_of(Arm("revert", variant), expected=not cured).broken
    return None if broken is None else broken == cured


def _settled(suspect: Suspect, one: Undoing) -> TrialResult:
    found = suspect.trials.state_of(_arm(one))
    return suspect.state_if_undone(_arm(one)) if found.broken == suspect.span.fix else found


def _arm(one: Undoing) -> Arm:
    return Arm("revert", one.variant)


def _cures_the_suspect(suspect: Suspect, way: Way) -> bool:
    """The bug may lie in the very names that are kept."""
    if not way.keep_names:
        return True
    itself = undoing(suspect.repository, suspect.sha, suspect.parents[0], suspect.variant(suspect.sha), way)
    return suspect.trials.seems_broken(_arm(itself)) == suspect.span.fix


def _may_build(suspect: Suspect, variant: Variant) -> bool:
    """Not if it lacks the wheel that it needs, or `plan --resolve` found that its requirements don't resolve."""
    environment = suspect.builds.keys_of(variant).environment
    return not _lacks_its_wheel(suspect, variant) and environment not in records.known_failures()


def _lacks_its_wheel(suspect: Suspect, variant: Variant) -> bool:
    return variant.builds == "wheels" and not suspect.builds.keys_of(variant).wheel


def _affordable(suspect: Suspect, at: str) -> Iterator[Undoing]:
    builds = set()
    for one in _candidates(suspect, at):
        keys = suspect.builds.keys_of(one.variant)
        if _lacks_its_wheel(suspect, one.variant):
            continue
        # A resumed search must choose the same ones, so this doesn't ask what is cached.
        if suspect.builds_are_slow and keys != suspect.builds.keys_of(suspect.variant(at)):
            builds.add(keys)
            if len(builds) > _MOST_BUILDS:
                continue
        if _may_build(suspect, one.variant):
            yield one


def _candidates(suspect: Suspect, at: str) -> Iterator[Undoing]:
    repository, plain, keys_of = suspect.repository, suspect.variant(at), suspect.builds.keys_of
    pair = suspect.sha, suspect.parents[0]
    changed = repository.changed_files(suspect.parents[0], suspect.sha)
    python = frozenset(path for path in changed if path.endswith(".py"))
    if python and keys_of(suspect.variant(suspect.sha)) != keys_of(suspect.variant(suspect.parents[0])):
        without_a_build = undoing(repository, *pair, plain, Way(paths=python))
        is_free = without_a_build.variant != plain and keys_of(without_a_build.variant) == keys_of(plain)
        if is_free and suspect.builds_are_slow:
            yield without_a_build
    yield from undoings(repository, *pair, plain, changed, _likely_files(suspect, changed))


def _likely_files(suspect: Suspect, changed: list[str]) -> list[str]:
    """Those in the failure's traceback, the innermost first, and then those in which most functions ran."""
    frames = [path for seen in suspect.evidence.at_bad[-1:] for path, _ in reversed(seen.frames)]
    ran = sorted(suspect.ran, key=lambda path: -len(suspect.ran[path]))
    return [path for path in dict.fromkeys([*frames, *ran]) if path in changed]
