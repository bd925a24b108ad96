"""The later commits that wrote the lines which an undoing changes. One of them may have brought a bug back."""

import re
from collections import defaultdict

from .git import git_or_none
from .later_edits import bare_hunks, edit_of, snapshot
from .repository import Repository

_HASH = re.compile(r"^[0-9a-f]{40,64}$", re.M)
_FEW, _MOST_OF_THEM = 4, 0.7


def writers(
    repository: Repository, since: str, onto: str, undone: str, paths: frozenset[str] | None = None
) -> tuple[set[str], set[str]]:
    """Those that wrote a line which `undone` removes from `onto`, and those that edited where it only adds lines."""
    files = snapshot(repository.path, onto)
    removed: dict[str, list[range]] = defaultdict(list)
    beside: dict[str, list[range]] = defaultdict(list)
    for hunk in bare_hunks(repository.path, onto, undone):
        path, edit = hunk.old_path, edit_of(hunk)
        if paths is not None and path not in paths:
            continue
        if not edit or not files.is_file(path) or not files.lines(path):
            removed[path] = []
        elif edit.old:
            removed[path].append(edit.old)
        else:
            at = edit.old.start
            beside[path].append(range(max(at - 1, 0), min(at + 1, len(files.lines(path)))))
    span = f"{since}..{onto}"
    # Lines that most commits rewrite, such as a version stamp, would hide the few writers that matter.
    many = max(_FEW, _MOST_OF_THEM * int(repository.git("rev-list", "--count", span)))
    wrote: set[str] = set()
    near: set[str] = set()
    for path, ranges in removed.items():
        editors = _editors(repository, span, path, ranges)
        (near if len(editors) > many else wrote).update(editors)
    for path, ranges in beside.items():
        near.update(_editors(repository, span, path, ranges))
    return wrote, near


def _editors(repository: Repository, span: str, path: str, ranges: list[range]) -> set[str]:
    """Of the whole file, if there are no ranges."""
    of_the_file = repository.git("rev-list", span, "--", f":(literal){path}")
    options = [f"-L{own.start + 1},{own.stop}:{path}" for own in ranges]
    log = None
    if options and of_the_file:
        log = git_or_none(repository.path, "log", "--no-color", "--format=%H", *options, span)
    return set(_HASH.findall(of_the_file if log is None else log))
