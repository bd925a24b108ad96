"""Carry an undoing along the history, so that it finds lines which were both moved and rewritten.

Seen from the end, such lines have simply gone. But each commit on the way did only one of the two.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .lines import line_between
from .repository import Repository
from .transplants import Transplant, Way, transplant

_MOST_STEPS = 4


def in_steps(repository: Repository, old: str, new: str, onto: str, subject: str, way: Way) -> Transplant:
    """Like `transplant`, but it stops at each commit that rewrites the change, and goes on from its lines there."""
    careful = replace(way, overwrite=False)
    overwritten = replaced = left_out = 0

    def fits(sha: str) -> bool:
        made = transplant(repository, old, new, sha, subject, careful)
        return not made.left_out and not made.needless

    for _ in range(_MOST_STEPS):
        line = line_between(repository, old, onto)
        if len(line) < 3 or fits(onto):
            break
        last = last_where(line, fits)
        there = transplant(repository, old, new, line[last], subject, careful)
        # The change now holds only the wanted files' lines, which may have moved to others.
        way, careful = replace(way, paths=None), replace(careful, paths=None)
        step = transplant(repository, line[last], there.commit, line[last + 1], subject, way)
        old, new = line[last + 1], step.commit
        overwritten += step.overwritten
        replaced += step.replaced
        left_out += step.left_out
    made = transplant(repository, old, new, onto, subject, way)
    return replace(
        made,
        left_out=made.left_out + left_out,
        overwritten=made.overwritten + overwritten,
        replaced=made.replaced + replaced,
    )


def last_where(line: Sequence[str], holds: Callable[[str], bool]) -> int:
    """The place of a commit where it holds, and doesn't at the next. It holds at the first, and not at the last."""
    does, does_not = 0, len(line) - 1
    while does_not - does > 1:
        middle = (does + does_not) // 2
        if holds(line[middle]):
            does = middle
        else:
            does_not = middle
    return does
