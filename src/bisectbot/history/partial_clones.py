"""Copy from a partial clone, which can't serve a fetch: it lacks the files of commits that it never checked out."""

from collections.abc import Sequence
from pathlib import Path

from .git import git, git_bytes, git_or_none


def promisor_remote(clone: Path) -> str | None:
    """The name of the remote that has what a partial clone left out. None for a full clone."""
    found = git_or_none(clone, "config", "--type=bool", "--get-regexp", r"^remote\..*\.promisor$") or ""
    keys = (line.removesuffix(" true") for line in found.splitlines() if line.endswith(" true"))
    return next((key.removeprefix("remote.").removesuffix(".promisor") for key in keys), None)


def reading_from(repository: Path) -> dict[str, str]:
    """The variable that lets git and Git LFS read another repository's objects, without writing to it."""
    objects = git(repository, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    quoted = objects.replace("\\", "\\\\").replace('"', '\\"')
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"' if ":" in objects else objects}


def copy_objects(clone: Path, remote_url: str, copy: Path, tips: Sequence[str]) -> None:
    """Give `copy` everything that `tips` reach: from the clone what it has, and from its remote the rest."""
    variables, known = reading_from(clone), git(copy, "for-each-ref", "--format=^%(objectname)").split()
    wanted = "".join(f"{line}\n" for line in (*tips, *known))
    listing = git(copy, "rev-list", "--objects", "--missing=print", "--stdin", feed=wanted, variables=variables)
    if missing := "".join(f"{line[1:]}\n" for line in listing.splitlines() if line.startswith("?")):
        words = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--stdin", "--", remote_url]
        git_bytes(copy, *words, feed=missing.encode(), settings=["fetch.negotiationAlgorithm=noop"])
    if listing:
        git(copy, "pack-objects", "--quiet", "--revs", "objects/pack/pack", feed=wanted, variables=variables)
