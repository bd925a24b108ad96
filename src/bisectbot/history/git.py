"""Run git through GitPython. It gets secrets only to reach a remote, and its errors name their cause."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..errors import MachineFault
from ..system import faults
from ..system.sandbox import REPOSITORY_VARIABLES, Sandbox

_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.autocrlf=false", "core.quotePath=false"),
    *("gc.auto=0", "maintenance.auto=false", "log.showSignature=false", "safe.bareRepository=all"),
    # Either would make our copy unreadable to an older git, such as one in the tested environment.
    *("worktree.useRelativePaths=false", "init.defaultRefFormat=files"),
)
# The user's repository is only ever read, so git must not refresh its index or fetch into it either.
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
_USES_A_REMOTE = ("clone", "fetch", "push", "ls-remote", "submodule", "lfs")
# Reads the token from a variable, so that it is in no file and on no command line.
# Once the server has refused it, it isn't offered again: git-lfs would retry for ever.
_HELPER = (
    '!f() { if [ "$1" = erase ]; then : > "$BISECTBOT_REFUSED"; elif [ ! -e "$BISECTBOT_REFUSED" ]; then '
    'echo username=x-access-token; echo "password=$BISECTBOT_TOKEN"; fi; }; f'
)
_login: dict[str, str] = {}
_SIGNS_OF_DAMAGE = re.compile(
    r"corrupt|is empty|broken|bad (object|tree|config|file|shallow)|invalid (object|sha1)|inflate|packfile|"
    r"unable to (read|unpack|parse)|[Cc]ould not read [0-9a-f]{40}|index file|packed-refs|not a git repository|"
    r"missing (blob|object)|cannot change to"
)
# For each of our own copies, its `Repository.repair`.
repairers: dict[Path, Callable[[str], bool]] = {}


class GitFailed(MachineFault):
    pass


def use_token(server: str, token: str) -> None:
    """From now on, sign in to `server`, such as https://github.com, with this token."""
    _login.update(server=server, token=token)


def git_bytes(
    folder: Path,
    *words: str | Path,
    feed: bytes | BinaryIO = b"",
    variables: Mapping[str, str] | None = None,
    settings: Sequence[str] = (),
) -> bytes:
    """`settings` are git's, as NAME=VALUE."""
    status, output, complaint = _execute(folder, words, feed, variables, settings)
    # Whatever the status: some commands only warn of a damaged file, and answer as if it weren't there.
    if folder in repairers and _SIGNS_OF_DAMAGE.search(complaint) and repairers[folder](complaint):
        status, output, complaint = _execute(folder, words, feed, variables, settings)
    if status:
        faults.raise_if_faulty(complaint, (faults.DISK, faults.NETWORK))
        raise GitFailed(f"git {words[0]} failed: {complaint.strip()}")
    return output


def _execute(
    folder: Path,
    words: Sequence[str | Path],
    feed: bytes | BinaryIO,
    variables: Mapping[str, str] | None,
    settings: Sequence[str],
) -> tuple[int, bytes, str]:
    try:
        from git import Git, GitCommandNotFound  # it looks for the program on import
    except ImportError as error:
        raise MachineFault("git isn't installed. Install it, for example with `apt-get install git`.") from error

    for name in REPOSITORY_VARIABLES:
        os.environ.pop(name, None)
    if words[0] not in _USES_A_REMOTE:  # GitPython can blank a variable, but not remove it
        secrets = dict.fromkeys(Sandbox(withhold_secrets=True).withheld(), "")
    elif secrets := {"BISECTBOT_TOKEN": _login["token"]} if _login.get("token") else {}:
        # The empty value drops the user's helpers. They would save this token, and offer it after it has expired.
        settings = [*settings, *(f"credential.{_login['server']}.helper={helper}" for helper in ("", _HELPER))]
    options = (word for setting in (*_SETTINGS, *settings) for word in ("-c", setting))
    # Named outright, since git would take a damaged copy for a plain folder, and work on the repository around it.
    named = ["--git-dir=."] if folder in repairers else []
    command = ["git", *options, *named, "-C", str(folder.absolute()), *map(str, words)]
    with tempfile.TemporaryFile() as stdin, ExitStack() as stack:
        if secrets.get("BISECTBOT_TOKEN"):
            secrets["BISECTBOT_REFUSED"] = f"{stack.enter_context(tempfile.TemporaryDirectory())}/refused"
        stdin.write(feed if isinstance(feed, bytes) else b"")
        stdin.seek(0)
        try:
            return Git("/").execute(
                command,
                istream=stdin if isinstance(feed, bytes) else feed,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                env={**secrets, **_VARIABLES, **(variables or {})},
            )
        except GitCommandNotFound as error:
            raise MachineFault(f"git can't be run: {error}") from error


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
