"""From what a commit requires to the exact version of every package."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from ...errors import Mistake
from ...model.repairs import Repair
from ...model.stored import Stored
from ...text import shorten
from . import pythons
from .lines import applies, name_of, never, option_values, parsed, versions_in, with_specifier
from .repair import NEVER_MOVED, Repairer, Unresolvable
from .resolver import ExtraIndexes, ResolverInput
from .uv_runner import Uv

# A pin can land before its release is uploaded, and releases get yanked, so later dates are tried in turn.
_DAYS_OF_GRACE = (1, 14, 90)
# Each release of these works with one torch only, so a user's pin on torch frees them too.
_FOLLOW_TORCH = ("torchvision", "torchaudio", "torchcodec", "triton", "xformers", "vllm-flash-attn")
_EXTRA_INDEX = "--extra-index-url"


@dataclass(frozen=True)
class Wanted:
    lines: Sequence[str] = ()  # of a requirements file
    constraints: Sequence[str] = ()
    as_of: datetime | None = None
    pythons: Sequence[str] = (pythons.RUNNING,)  # the minor versions that would do, the best first
    pins: Sequence[str] = ()  # the user's: exempt from the date, and put over the lines
    provided: Sequence[str] = ()  # packages that the checkout supplies, and so the index must not
    named_indexes: bool = True  # whether the indexes and URLs that the lines name may be asked


class Resolution(Stored):
    """All that it takes to make the same environment again."""

    python: str
    pins: tuple[str, ...]
    as_of: str | None = None
    repairs: tuple[Repair, ...] = ()
    options: tuple[str, ...] = ()  # the lines of the requirements that aren't packages
    overrides: tuple[str, ...] = ()
    extra_indexes: ExtraIndexes = ()
    held: tuple[str, ...] = ()  # the packages that the user pinned, which no repair may move


def resolve(uv: Uv, wanted: Wanted) -> Resolution:
    """Raises `Unresolvable` if no repair helps."""
    repairer = Repairer(uv, option_values(wanted.lines, _EXTRA_INDEX), wanted.named_indexes)
    wanted, left_out = (wanted, ()) if wanted.named_indexes else _from_our_index_only(wanted)
    question, repairs = _with_the_best_python(uv, repairer, wanted)
    repairs += left_out
    if wanted.pins:
        question = _with_pins(repairer, question, wanted.pins)
        versions, pinned = repairer.solve(question).versions, set(map(name_of, wanted.pins))
        moved = (one.but(used=versions.get(one.name, one.used)) for one in repairs)
        repairs = tuple(one for one in moved if one.name not in pinned)
    return _resolution(repairer, question, repairs).but(held=tuple(map(name_of, wanted.pins)))


def resolve_again(uv: Uv, earlier: Resolution, unbuildable: Mapping[str, str]) -> Resolution:
    """For versions that can't be installed after all. Those that still can are kept, and the rest are repaired."""
    repairer = Repairer(uv, [url for _, url in earlier.extra_indexes], held=earlier.held)
    lines = (*earlier.options, *earlier.pins)
    question = ResolverInput(earlier.python, lines, earlier.overrides, extra_indexes=earlier.extra_indexes)
    repaired = repairer.repair(question, unbuildable)
    repairs = {one.name: one for one in earlier.repairs}
    for one in repaired.repairs:
        repairs[one.name] = one.but(wanted=repairs.get(one.name, one).wanted)
    again = _resolution(repairer, repaired.question, tuple(repairs.values()))
    return again.but(as_of=earlier.as_of, held=earlier.held)


def _from_our_index_only(wanted: Wanted) -> tuple[Wanted, tuple[Repair, ...]]:
    remote = [line for line in wanted.lines if re.search(r"\b(?!file:)\w+://", line)]
    named = filter(None, (parsed(line) for line in remote if applies(line)))
    reason = "`named_indexes` is off"
    repairs = tuple(Repair(name=name_of(one.name), wanted=str(one.url), used=None, reason=reason) for one in named)
    return replace(wanted, lines=[line for line in wanted.lines if line not in remote]), repairs


def _with_the_best_python(uv: Uv, repairer: Repairer, wanted: Wanted) -> tuple[ResolverInput, tuple[Repair, ...]]:
    """Another Python is used only if it is installed, and meets more of the requirements."""

    def installed() -> list[str]:
        found = pythons.installed(uv)
        return [version for version in wanted.pythons if version in found]

    first = wanted.pythons[0] if wanted.pythons[0] == pythons.RUNNING else [*installed(), *wanted.pythons][0]
    best, failure = None, None
    try:
        best = _as_of_its_date(repairer, wanted, first)
    except Unresolvable as error:
        failure = error
    for other in installed() if repairer.blames_python and len(wanted.pythons) > 1 else ():
        if other == first or (best and not best[1]):
            continue
        try:
            found = _as_of_its_date(repairer, wanted, other)
        except Unresolvable:
            continue
        if not best or len(found[1]) < len(best[1]):
            best = found
    if not best:
        raise Unresolvable(failure)
    question, repairs = best
    if question.python != first:
        repairs += (Repair(name="python", wanted=first, used=question.python, reason="a package needs it"),)
    return question, repairs


def _as_of_its_date(repairer: Repairer, wanted: Wanted, python: str) -> tuple[ResolverInput, tuple[Repair, ...]]:
    dates: list[str | None] = [None]
    if wanted.as_of:
        utc = wanted.as_of.astimezone(UTC)
        dates = [(utc + timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%SZ") for days in _DAYS_OF_GRACE]
    lines = tuple(line for line in wanted.lines if not option_values([line], _EXTRA_INDEX))
    written = ResolverInput(python, lines, tuple(map(never, wanted.provided)), tuple(wanted.constraints))
    # A pin may be there to replace a requirement that no longer resolves.
    pinned = set(map(name_of, wanted.pins))
    unpinned = replace(written, lines=tuple(line for line in lines if name_of(line) not in pinned))

    def earliest(*questions: ResolverInput) -> ResolverInput | None:
        dated = (replace(question, as_of=date) for date in dates for question in questions)
        return next((question for question in dated if repairer.solve(question).ok), None)

    if question := earliest(written, unpinned):
        return question, ()
    repaired = repairer.repair(replace(unpinned, as_of=dates[-1]))
    return earliest(repaired.question) or repaired.question, repaired.repairs


def _with_pins(repairer: Repairer, question: ResolverInput, pins: Sequence[str]) -> ResolverInput:
    """Other packages move only as far as the pins need."""
    freed = set(map(name_of, pins))
    freed |= set(_FOLLOW_TORCH if NEVER_MOVED in freed else ())
    beside = replace(
        question,
        lines=(*(with_specifier(line, "") if name_of(line) in freed else line for line in question.lines), *pins),
        overrides=tuple(line for line in question.overrides if name_of(line) not in freed),
        constraints=tuple(line for line in question.constraints if name_of(line) not in freed),
        preferred=repairer.solve(question).pins or (),
        wheels_only=question.wheels_only - freed,
        as_of=None,
    )
    for attempt in (beside, replace(beside, overrides=(*beside.overrides, *pins))):
        if (answer := repairer.solve(attempt)).ok:
            return attempt
    raise Mistake(f"The packages {', '.join(pins)} can't be installed: {shorten(answer.explanation, 500)}")


def _resolution(repairer: Repairer, question: ResolverInput, repairs: tuple[Repair, ...]) -> Resolution:
    pins = repairer.solve(question).pins or ()
    return Resolution(
        python=question.python,
        pins=pins,
        as_of=question.as_of,
        repairs=repairs,
        options=tuple(line for line in question.lines if line.startswith("-")),
        overrides=question.overrides,
        extra_indexes=tuple(pair for pair in question.extra_indexes if pair[0] in versions_in(pins)),
    )
