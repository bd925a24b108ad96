"""From what a user typed to a commit in our copy."""

import re
from datetime import datetime

from packaging.version import Version

from ..errors import Mistake, did_you_mean
from .git import git_or_none
from .repository import Repository, commit_id
from .spellings import (
    Spelling,
    image_tag,
    merges_pull_request,
    parse_date,
    parse_pull_request,
    parse_spelling,
    release_of,
)


def resolve(repository: Repository, text: str) -> str:
    """The full hash for a git revision, a version as reports spell it, a pull request or a date."""
    if sha := _find(repository, text):
        return sha
    spelling = parse_spelling(text)
    if spelling and not spelling.release and not spelling.commit:
        raise Mistake(f"'{text}' is a development version with no hash, so it names no commit. Give a hash or a date.")
    if not spelling and image_tag(text):
        raise Mistake(f"The tag of '{text}' holds no release or hash. Give the version that its log prints.")
    problems = repository.fetch_upstream()
    if sha := _find(repository, text):
        return sha
    if parse_date(text):
        raise Mistake(f"{repository.name} has no commit as old as {text}.")
    message = f"There is no revision '{text}' in {repository.name}.{_advice(repository, text, spelling)}"
    if repository.is_shallow:
        message += " The clone is shallow: `git fetch --unshallow --tags` gets the rest."
    elif problems:
        message += " If it is new, `git fetch --tags` gets it."
    raise Mistake("\n".join([message, *problems]))


def releases(repository: Repository) -> dict[Version, str]:
    """The tag of each version, oldest first."""
    found = {version: tag for tag in sorted(repository.tags()) if (version := release_of(tag))}
    return dict(sorted(found.items()))


def _advice(repository: Repository, text: str, spelling: Spelling | None) -> str:
    if number := parse_pull_request(text):
        return f" No commit's subject ends in (#{number}): it may be an issue, or not merged yet."
    if not spelling:
        return did_you_mean(text, [*repository.tags(), *repository.branches()])
    if not spelling.release:
        return f" Its commit, {spelling.commit}, may be on a fork."
    # Any two versions are spelled much alike, so only another edition of the same release is suggested.
    base = Version(spelling.release.base_version)
    editions = [tag for version, tag in releases(repository).items() if Version(version.base_version) == base]
    return f" Did you mean '{editions[-1]}'?" if editions else ""


def _find(repository: Repository, text: str) -> str | None:
    if sha := _revision(repository, text):
        return sha
    if number := parse_pull_request(text):
        return _merged(repository, number)
    spelling = parse_spelling(text)
    # 2024.11.5 is a release if there is such a tag, and otherwise a date.
    if spelling and (sha := _spelled(repository, spelling)):
        return sha
    moment = parse_date(text)
    return _last_before(repository, moment) if moment else None


def main_line(repository: Repository) -> str:
    names = ("origin/HEAD", "main", "master", "HEAD")
    return next(filter(None, (_revision(repository, name) for name in names)), "HEAD")


def _merged(repository: Repository, number: int) -> str | None:
    """The commit that merged a pull request. A release's branch may hold a copy of it, so the main line comes first."""
    for where in ([main_line(repository)], ["--exclude=refs/fetched/*", "--all"]):
        lines = git_or_none(repository.path, "log", "--reverse", "--format=%H %s", f"--grep=#{number}", *where) or ""
        for sha, _, text in (line.partition(" ") for line in lines.split("\n")):
            if merges_pull_request(text, number):
                return sha
    return None


def _last_before(repository: Repository, moment: datetime) -> str | None:
    """Where the main line stood then. A merged branch's commits weren't on it until their merge."""
    # In seconds: git reads a date that it can't parse as now.
    limit = f"--min-age={max(int(moment.timestamp()), 0)}"
    return git_or_none(repository.path, "rev-list", "-1", "--first-parent", limit, main_line(repository)) or None


def _spelled(repository: Repository, spelling: Spelling) -> str | None:
    # In `0.5.4@<hash>` the hash is exact where we have it. If we don't, the release stands in.
    if spelling.commit and (sha := _revision(repository, spelling.commit)):
        return sha
    tag = releases(repository).get(spelling.release) if spelling.release else None
    return _revision(repository, tag) if tag else None


def _revision(repository: Repository, text: str) -> str | None:
    if repository.local and (sha := commit_id(repository.local, text)):
        repository.keep(sha)
        return sha
    name, steps = re.fullmatch(r"([^~^]*)(.*)", text, re.S).groups()  # type: ignore[union-attr]
    if steps:  # a shallow clone knows HEAD but not HEAD~50
        start = _revision(repository, name)
        return repository.commit_id(start + steps) if start else None
    if text == "HEAD" and repository.local:
        return None
    names = [
        text,
        *(f"refs/upstream/{n}/{kind}/{text}" for n in range(len(repository.remotes)) for kind in ("tags", "heads")),
    ]
    return next(filter(None, map(repository.commit_id, names)), None)
