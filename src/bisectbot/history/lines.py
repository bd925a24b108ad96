"""One line of commits through a history that may have merges."""

from .repository import Repository


def descendants(repository: Repository, old: str, new: str) -> dict[str, list[str]]:
    """The commits after `old`, up to `new`, that have it as an ancestor. Each comes with its parents."""
    rows = repository.git("rev-list", "--ancestry-path", "--parents", f"{old}..{new}").splitlines()
    return {sha: parents for sha, *parents in map(str.split, rows)}


def line_between(repository: Repository, old: str, new: str) -> list[str]:
    """From `old` to `new`, each the parent of the next. Only `new`, if `old` is no ancestor of it."""
    parents, line = descendants(repository, old, new), [new]
    while line[-1] in parents:
        line.append(next(sha for sha in parents[line[-1]] if sha in parents or sha == old))
    return line[::-1]
