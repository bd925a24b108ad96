"""The later commits that undo or rewrite a commit's change. If a bug was ever fixed, it was probably by one of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from . import hunks
from .git import git, git_bytes, git_paths
from .repository import Repository

_DIFF = (
    *("-p", "-U1", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"),
    *("--src-prefix=a/", "--dst-prefix=b/"),
)
_WHOLE_FILE = ""  # stands in for the lines of a binary or empty file
# A file that most commits rewrite, such as a version stamp or a change log, counts for this little.
_BOOKKEEPING = 0.05
_MOST_OF_IT = 0.5
_JUST_BEFORE = 0.05  # of the commits that follow


@dataclass(frozen=True)
class Rewrite:
    sha: str
    share: float  # of the change's lines; 0 if it edits only next to them, or rewrites a rewrite
    followed_by: int  # how many commits come after it

    @property
    def undoes(self) -> bool:
        return self.share >= _MOST_OF_IT

    def comes_just_before(self, other: "Rewrite") -> bool:
        """If it fixed the bug, a test at the other would nearly always show that too."""
        return 0 < self.followed_by - other.followed_by < _JUST_BEFORE * self.followed_by


@dataclass
class _Edit:
    """To one file."""

    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    context: set[str] = field(default_factory=set)


def rewrites(repository: Repository, parent: str, commit: str, until: str) -> list[Rewrite]:
    """Those up to `until`, the oldest first. Lines are known by their text, so it doesn't matter where they move."""
    folder, span = repository.path, ("--ancestry-path", f"{commit}..{until}")
    later = git(folder, "rev-list", "--topo-order", "--reverse", *span).split()
    changed = repository.changed_files(parent, commit)
    if not later or not changed:
        return []
    own = _edits(git_bytes(folder, "diff-tree", *_DIFF, parent, commit))
    moves = git_paths(folder, "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", commit, until)
    old_name = {new: old for old, new in zip(moves[1::3], moves[2::3], strict=True) if old in own}
    paths = "".join(f":(literal){path}\n" for path in [*changed, *old_name] if path.isprintable())
    options = "--stdin", "--full-history", "--topo-order", "--reverse", "--no-color", "--format=%H"
    log = git_bytes(folder, "log", *options, *_DIFF, *span, feed=f"--\n{paths}".encode())

    lines_undone: dict[str, Counter[str]] = defaultdict(Counter)
    nearby = {path: edit.added | edit.context for path, edit in own.items()}
    for sha, diff in hunks.by_commit(log).items():
        for name, edit in _edits(diff).items():
            path = old_name.get(name, name)
            if path not in own:
                continue
            undone = len(edit.removed & own[path].added) + len(edit.added & own[path].removed)
            if undone or nearby[path] & (edit.removed | edit.context):
                lines_undone[sha][path] = undone
            if nearby[path] & edit.removed:
                nearby[path] |= edit.added

    edits_of = Counter(path for counts in lines_undone.values() for path in counts)
    weight = {path: _BOOKKEEPING if edits_of[path] > max(1, 0.7 * len(later)) else 1.0 for path in own}
    size = max(1.0, sum(weight[path] * len(edit.added or edit.removed) for path, edit in own.items()))
    shares = {sha: sum(weight[path] * n for path, n in counts.items()) / size for sha, counts in lines_undone.items()}
    shares |= dict.fromkeys(_called_reverts(repository, commit, span), 1.0)
    numbered = enumerate(later, start=1)
    return [Rewrite(sha, min(1.0, shares[sha]), len(later) - number) for number, sha in numbered if sha in shares]


def most_telling_first(found: Sequence[Rewrite]) -> Iterator[Rewrite]:
    """Each next one is where a test would most probably show that the bug was gone, given tests at those before.

    A rewrite is the fix as likely as its share, and the bug may have come back at any later commit. So a test also
    speaks for the rewrites shortly before it, and a large change's tests spread over the history."""
    waiting = {one for one in found if one.followed_by}
    while waiting:
        worth: dict[Rewrite, float] = {}
        stretch: list[tuple[Rewrite, float]] = []  # since the last tested one, each with the sum of those up to it
        for one in [*found, Rewrite("the end", 0, 0)]:
            if one in waiting:
                so_far = stretch[-1][1] if stretch else 0
                stretch.append((one, so_far + one.share / one.followed_by))
            else:
                worth |= {each: weight * (each.followed_by - one.followed_by) for each, weight in stretch}
                stretch = []
        best = max(worth, key=lambda one: (one.undoes, one.share > 0, worth[one]))
        waiting.remove(best)
        yield best


def _called_reverts(repository: Repository, commit: str, span: tuple[str, ...]) -> list[str]:
    """A squashed revert names the pull request, and not the commit."""
    numbers = re.findall(r"\(#(\d+)\)$", repository.git("log", "-1", "--format=%s", commit))
    names = "|".join([commit[:7], *(f"#{number}([^0-9]|$)" for number in numbers)])
    return repository.git("rev-list", "-E", "-i", f"--grep=revert.*({names})", *span).split()


def _edits(diff: bytes) -> dict[str, _Edit]:
    """By path. A file that only moves has none."""
    edits: dict[str, _Edit] = defaultdict(_Edit)
    for hunk in hunks.parse(diff):
        if hunk.body or b"\nsimilarity index 100%" not in hunk.header:
            edit = edits[hunk.path]
            edit.added |= telling(hunk.changed("+"))
            edit.removed |= telling(hunk.changed("-"))
            edit.context |= telling(hunk.context())
    for edit in edits.values():
        if not edit.added and not edit.removed:
            edit.added, edit.removed = {_WHOLE_FILE}, {_WHOLE_FILE}
    return dict(edits)


def telling(lines: dict[int, str]) -> set[str]:
    """A bracket or a blank line could be from anywhere."""
    return {line.strip() for line in lines.values() if re.search(r"\w", line)}
