"""Working trees of our copy, with their submodules and Git LFS files."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ..errors import MachineFault
from ..system.untrusted import remove_tree
from .git import GitFailed, git, git_bytes
from .partial_clones import reading_from
from .repository import MissingObject, Repository, without_credentials

# Our copy has no remote for the user's LFS filter to download from, so a checkout leaves pointers to fill in.
_LFS_OFF = [*(f"filter.lfs.{name}=" for name in ("process", "smudge", "clean")), "filter.lfs.required=false"]
_LFS_ON = ["filter.lfs.process=git-lfs filter-process", "filter.lfs.clean=git-lfs clean -- %f"]
_NO_ACCESS = re.compile(r"Authentication|Authorization|credentials|dial tcp|rate limit|quota|budget|Server error", re.I)
Choice = TypeVar("Choice")


class IncompleteCheckout(Exception):
    """A file, a submodule or a Git LFS file of this commit is nowhere to be had."""


def check_out(repository: Repository, folder: Path, sha: str) -> None:
    """Leave exactly the commit's files in `folder`, whatever the last build or probe did there."""
    try:
        _switch(repository, folder, sha)
    except (GitFailed, FileNotFoundError):  # new, or damaged by a kill or a probe
        try:
            _start_over_or_repair(repository, folder, sha)
        except MissingObject as error:
            raise IncompleteCheckout(str(error)) from error
    if (folder / ".gitmodules").is_file():
        _fill_submodules(repository, folder, sha)
    if _uses_lfs(folder, sha):
        _fill_lfs_files(repository, folder)


def _start_over_or_repair(repository: Repository, folder: Path, sha: str) -> None:
    try:
        _start_over(repository, folder, sha)
    except GitFailed as error:
        repository.repair(str(error))
        _start_over(repository, folder, sha)


def _start_over(repository: Repository, folder: Path, sha: str) -> None:
    remove_tree(folder)
    with repository.lock():
        repository.git("worktree", "add", "--quiet", "--force", "--force", "--detach", "--no-checkout", folder, sha)
    _switch(repository, folder, sha)


def _switch(repository: Repository, folder: Path, sha: str) -> None:
    # Unless the two links lead to each other, git would work on another checkout's state, or on the user's repository.
    link = folder / ".git"
    state = _target(link)
    if state.parent != (repository.path / "worktrees").resolve() or _target(state / "gitdir") != link.resolve():
        raise FileNotFoundError(link)
    same_commit = (state / "HEAD").read_text(errors="replace").strip() == sha
    git_bytes(folder, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", sha, settings=_LFS_OFF)
    # Python trusts a .pyc by its source's size and time in seconds, so they are kept only for the same commit.
    git(folder, "clean", "-qffdx", *(["--exclude=__pycache__"] if same_commit else []))


def _target(link: Path) -> Path:
    text = os.fsdecode(link.read_bytes().replace(b"\0", b"")) if link.is_file() else ""
    return (link.parent / text.removeprefix("gitdir: ").rstrip("\n")).resolve()


def _fill_submodules(repository: Repository, folder: Path, sha: str) -> None:
    """git remembers a submodule's first address. Next we try this commit's, then the newest: an old one may be gone."""
    origin = [f"remote.origin.url={without_credentials(repository.addresses[0])}"]  # relative addresses start here

    def update(addresses_of: str | None) -> None:
        if addresses_of or _has_a_foreign_repository(repository, folder):
            _start_over(repository, folder, sha)
        with repository.lock():  # every checkout shares the remembered addresses
            if addresses_of:
                git(folder, "checkout", "--quiet", addresses_of, "--", ".gitmodules")
                git_bytes(folder, "submodule", "--quiet", "sync", settings=origin)
                git(folder, "checkout", "--quiet", sha, "--", ".gitmodules")
            git_bytes(folder, "submodule", "--quiet", "update", "--init", "--recursive", "--force", settings=origin)
        git(folder, "submodule", "--quiet", "foreach", "--recursive", "git clean -qffdx")

    if errors := _until_one_works(update, (None, sha, "main-worktree/HEAD")):
        raise _lacking("its submodules can't be checked out", errors[1])


def _has_a_foreign_repository(repository: Repository, folder: Path) -> bool:
    """A build may have put its own in a submodule's place, and git runs the programs that its settings name."""
    ours = repository.path.resolve()
    return not all(_target(link).is_relative_to(ours) for link in folder.rglob(".git"))


@functools.lru_cache(maxsize=1024)
def _uses_lfs(folder: Path, _sha: str) -> bool:
    """The commit is only the cache's key."""
    return bool(git(folder, "ls-files", ":(attr:filter=lfs)"))


def _fill_lfs_files(repository: Repository, folder: Path) -> None:
    """From the user's own repository where it has them, and otherwise from its remotes."""
    if os.environ.get("GIT_LFS_SKIP_SMUDGE", "").lower() in ("1", "true", "yes", "on"):
        return
    if not shutil.which("git-lfs"):
        _notice_once(repository, "git-lfs isn't installed, so builds and probes see pointers in place of LFS files.")
        return
    variables = reading_from(repository.local) if repository.local else {}

    def pull(address: str) -> None:
        url = Path(address).as_uri() if address.startswith("/") else address
        git_bytes(folder, "lfs", "pull", "origin", variables=variables, settings=[*_LFS_ON, f"remote.origin.url={url}"])

    if errors := _until_one_works(pull, repository.addresses):
        if _NO_ACCESS.search(message := without_credentials(str(errors[0]))):
            raise MachineFault(f"The Git LFS files can't be fetched: {message}")
        raise _lacking("its Git LFS files can't be fetched", errors[0])


def _until_one_works(attempt: Callable[[Choice], None], choices: Iterable[Choice]) -> list[MachineFault]:
    """Returns each attempt's error if all fail, and otherwise none."""
    errors = []
    for choice in choices:
        try:
            attempt(choice)
            return []
        except MachineFault as error:
            errors.append(error)
    return errors


def _lacking(what: str, error: MachineFault) -> Exception:
    """A fault of the disk or the network stays the machine's."""
    return IncompleteCheckout(without_credentials(f"{what}: {error}")) if isinstance(error, GitFailed) else error


@functools.lru_cache(maxsize=8)
def _notice_once(repository: Repository, text: str) -> None:
    repository.notice(text)
