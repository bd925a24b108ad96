"""Run git through GitPython, with errors that name their cause."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import MachineFault
from ..system import faults
from ..system.sandbox import REPOSITORY_VARIABLES

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.autocrlf=false", "core.quotePath=false"),
    *("gc.auto=0", "maintenance.auto=false", "log.showSignature=false", "safe.bareRepository=all"),
)
# The user's repository is only ever read, so git must not refresh its index or fetch into it either.
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


class GitFailed(MachineFault):
    pass


def git_bytes(folder: Path, *words: str | Path, feed: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    try:
        from git import Git, GitCommandNotFound  # it looks for the program on import
    except ImportError as error:
        raise MachineFault("git isn't installed. Install it, for example with `apt-get install git`.") from error

    for name in REPOSITORY_VARIABLES:
        os.environ.pop(name, None)
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    command = ["git", *settings, "-C", str(folder.absolute()), *map(str, words)]
    with tempfile.TemporaryFile() as stdin:
        stdin.write(feed)
        stdin.seek(0)
        try:
            status, output, complaint = Git("/").execute(
                command,
                istream=stdin,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                env={**_VARIABLES, **(variables or {})},
            )
        except GitCommandNotFound as error:
            raise MachineFault(f"git can't be run: {error}") from error
    if status:
        faults.raise_if_faulty(complaint, (faults.DISK, faults.NETWORK))
        raise GitFailed(f"git {words[0]} failed: {complaint.strip()}")
    return bytes(output)


def git(folder: Path, *words: str | Path, feed: str = "", variables: Mapping[str, str] | None = None) -> str:
    return git_bytes(folder, *words, feed=feed.encode(), variables=variables).decode(errors="replace").rstrip("\n")


def git_or_none(folder: Path, *words: str | Path) -> str | None:
    try:
        return git(folder, *words)
    except GitFailed:
        return None


def git_paths(folder: Path, *words: str | Path) -> list[str]:
    """For commands given -z."""
    return [os.fsdecode(path) for path in git_bytes(folder, *words).split(b"\0") if path]
