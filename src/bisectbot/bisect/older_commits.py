"""Where `--good auto` looks: the stops on the way back, and then around the place where a feature arrived."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ..errors import Mistake
from ..history.git import git_or_none
from ..history.ranges import MAX_COMMITS
from ..history.repository import Repository
from ..history.revisions import releases

AUTO = "auto"
_Item = TypeVar("_Item")
# With no releases to go by. Going four times too far costs the search two more tests; doubling would cost more stops.
_GROWTH_IN_COMMITS = 4
# An untestable commit may be merely broken. The longest broken stretch that we know of in vLLM has 47 commits.
_LOOKS_BEHIND = (2, 4, 8, 16, 32, 64)


class OlderCommits:
    """What lies before a bad commit."""

    def __init__(self, repository: Repository, bad: str) -> None:
        self._repository = repository
        if repository.is_shallow:
            repository.fetch_upstream()
        # The main line, newest first: a commit's place in it is its age.
        self.line = repository.git("rev-list", "--first-parent", f"--max-count={MAX_COMMITS}", bad).split()
        self._age = {sha: age for age, sha in enumerate(self.line)}
        self.cut_short = len(self.line) == MAX_COMMITS or self.line[-1] in repository.shallow_edge()
        if len(self.line) == 1:
            advice = " The clone is shallow: `git fetch --unshallow --tags` gets the rest." * self.cut_short
            raise Mistake(f"--good auto: nothing is older than {bad[:12]}.{advice}")

    def stops(self) -> list[str]:
        """The last release, the 2nd last, the 4th, the 8th and so on to the first; then commits, to the first."""
        tagged = _growing(self._releases(), 2, first=1)
        ages = {sha: self.age_of(sha) for sha in tagged}
        start = max((age for age in ages.values() if age is not None), default=0)
        commits = _growing(self.line[start + 1 :], _GROWTH_IN_COMMITS, first=16 if start else _GROWTH_IN_COMMITS)
        return list(dict.fromkeys([*(sha for sha in tagged if ages[sha] is not None), *commits]))

    def age_of(self, sha: str) -> int | None:
        """Its place on the main line or, for a release cut on a branch, the place where that left."""
        if sha not in self._age:
            base = git_or_none(self._repository.path, "merge-base", sha, self.line[0])
            older = self._repository.git("rev-list", "--first-parent", base).split() if base else []
            return next((self._age[one] for one in older if one in self._age), None)
        return self._age[sha]

    def _releases(self) -> list[str]:
        """Newest first. They need not be ancestors: later vLLM releases are cut on branches."""
        repository, bad = self._repository, self.line[0]
        tags = repository.tags()
        versions = {version: tags[tag] for version, tag in releases(repository).items()}
        commits = repository.commits([bad, *versions.values()])
        own = min((version for version, sha in versions.items() if sha == bad), default=None)
        after_it = repository.git("rev-list", "--ancestry-path", f"^{bad}", "--stdin", feed="\n".join(commits))
        later = set(after_it.split())
        older = {
            version: sha
            for version, sha in versions.items()
            if sha != bad
            and sha not in later
            and (sha in self._age or (commits[sha].time <= commits[bad].time and (own is None or version < own)))
        }
        final = [sha for version, sha in older.items() if not version.is_prerelease]
        return list(dict.fromkeys(reversed(final or list(older.values()))))


def next_look(testable: Mapping[int, bool], length: int) -> int | None:
    """The age to test next, to find the oldest testable commit of a line. None once that is the oldest known."""
    oldest = max(age for age, can in testable.items() if can)
    beyond = min((age for age in testable if age > oldest), default=length)
    if beyond - oldest > 1:
        return (oldest + beyond) // 2
    for distance in _LOOKS_BEHIND:
        window = range(oldest + distance, min(oldest + 2 * distance, length))
        if window and not any(age in testable for age in window):
            return window[0]
    return None


def _growing(items: Sequence[_Item], factor: int, first: int) -> list[_Item]:
    counts = (first * factor**power for power in range(len(items).bit_length()))
    return [*(items[count - 1] for count in counts if count < len(items)), *items[-1:]]
