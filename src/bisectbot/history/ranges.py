"""The commits between a good and a bad end."""

from dataclasses import dataclass

from ..errors import Mistake
from .git import git_or_none
from .repository import Repository

MAX_COMMITS = 200_000


@dataclass(frozen=True)
class Range:
    good: str
    bad: str
    fix: bool  # bad is an ancestor of good
    parents: dict[str, tuple[str, ...]]  # of every commit that can be tested; none for the old end and the bases
    bases: frozenset[str]  # parents from outside the range, other than the old end
    merge_bases: tuple[str, ...]  # empty unless the good end is on a branch of its own

    @property
    def old(self) -> str:
        return self.bad if self.fix else self.good

    @property
    def new(self) -> str:
        return self.good if self.fix else self.bad

    @property
    def size(self) -> int:
        return len(self.parents) - len(self.bases) - 1


def range_between(repository: Repository, good: str, bad: str, most: int = MAX_COMMITS) -> Range:
    if good == bad:
        raise Mistake(f"--good and --bad are the same commit, {good[:12]}.")
    found = _range(repository, good, bad, most)
    if repository.is_shallow and _is_cut_short(repository, found):
        problems = repository.fetch_upstream()
        found = _range(repository, good, bad, most)
        if repository.is_shallow and _is_cut_short(repository, found):
            advice = f"{repository.name} is a shallow clone that lacks part of the range. Run `git fetch --unshallow`."
            raise Mistake("\n".join([advice, *problems]))
    if found is None:
        raise Mistake(f"{good[:12]} and {bad[:12]} share no history.")
    return found


def _is_cut_short(repository: Repository, found: Range | None) -> bool:
    return found is None or bool(repository.shallow_edge() & (found.parents.keys() - found.bases - {found.old}))


def _range(repository: Repository, good: str, bad: str, most: int) -> Range | None:
    merge_bases = (git_or_none(repository.path, "merge-base", "--all", good, bad) or "").split()
    if not merge_bases:
        return None
    fix = merge_bases == [bad]
    old, new = (bad, good) if fix else (good, bad)
    lines = repository.git("rev-list", "--parents", f"--max-count={most + 1}", new, f"^{old}").splitlines()
    if len(lines) > most:
        raise Mistake(f"The range holds more than the limit of {most:,} commits. Choose closer ends.")
    parents = {sha: tuple(rest) for sha, *rest in map(str.split, lines)}
    bases = {parent for own in parents.values() for parent in own} - parents.keys() - {old}
    parents |= dict.fromkeys((old, *sorted(bases)), ())
    return Range(good, bad, fix, parents, frozenset(bases), tuple(base for base in merge_bases if base in bases))
