"""What the user suspects: the commits that a --suspect names, and the text of a --hint."""

from collections.abc import Mapping
from pathlib import Path

from ...errors import Mistake, did_you_mean
from ...history.git import git_or_none
from ...history.repository import Repository
from ...history.revisions import resolve
from ...history.spellings import merges_pull_request, parse_pull_request
from ...text import read_text
from .weights import Diffs, touching

_LONGEST_HINT = 10_000_000  # bytes


def read_hint(file: str, folder: Path) -> str:
    return read_text(folder / Path(file), "hint", _LONGEST_HINT)


def suspected_commits(repository: Repository, diffs: Diffs, subjects: Mapping[str, str], suspect: str) -> list[str]:
    """Those among `diffs`, which may be none. It is a mistake if the repository has no such revision or path."""
    if number := parse_pull_request(suspect):
        merges = (sha for sha in diffs if merges_pull_request(subjects[sha], number))
        return [part for sha in merges for part in _with_its_branch(repository, sha, diffs)]
    if touched := touching(diffs, suspect):
        return touched
    paths = repository.git("ls-tree", "-r", "-t", "--name-only", list(diffs)[-1]).splitlines()
    if suspect.removeprefix("./").rstrip("/") in paths:
        return []
    try:
        sha = resolve(repository, suspect)
    except Mistake as error:
        advice = did_you_mean(suspect, paths[:20_000])
        raise Mistake(
            f"--suspect '{suspect}' is no revision, pull request or path of {repository.name}.{advice}"
        ) from error
    return _with_its_branch(repository, sha, diffs)


def _with_its_branch(repository: Repository, sha: str, diffs: Diffs) -> list[str]:
    """Whoever suspects a merge means what it brought in."""
    merged = (git_or_none(repository.path, "rev-list", f"{sha}^..{sha}") or sha).split()
    return [one for one in merged if one in diffs]
