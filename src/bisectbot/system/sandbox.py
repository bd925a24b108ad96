"""What builds and probes may see: which variables they inherit and, under bubblewrap, which files."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Set by git for hooks and aliases. They would point a build's or probe's git at the user's repository.
REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES"),
        *("NAMESPACE", "PREFIX", "SHALLOW_FILE", "GRAFT_FILE", "IMPLICIT_WORK_TREE", "QUARANTINE_PATH"),
        *("LITERAL_PATHSPECS", "GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS"),
    )
)
_GITHUBS_OWN = re.compile(
    r"(GITHUB|GH|GH_ENTERPRISE)_TOKEN|GITHUB_APP_.*|ACTIONS_.*|GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)"
)
SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|KEY|PAT|AUTH|ASKPASS)($|_(?!\d+$))", re.I)
_BASE = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
_DEVICES = ["--dev-bind", "/dev", "/dev", "--tmpfs", "/dev/shm", "--proc", "/proc"]


@dataclass(frozen=True)
class Sandbox:
    """The default confines nothing, and withholds only GitHub's credentials."""

    withhold_secrets: bool = False  # every variable whose name looks like one
    confine: bool = False  # under bubblewrap: everything is read-only except the folders that a command is given
    hidden: tuple[Path, ...] = ()
    shared: tuple[Path, ...] = ()  # writable for every command
    guarded: tuple[Path, ...] = ()  # read-only, even inside a shared folder
    variables: tuple[tuple[str, str], ...] = ()  # set on top of the inherited ones

    def withheld(self) -> set[str]:
        """The names of this process's variables that a child doesn't get."""
        return {name for name in os.environ if _is_withheld(name, self.withhold_secrets)}

    def inherited(self) -> dict[str, str]:
        withheld = self.withheld()
        return {name: value for name, value in os.environ.items() if name not in withheld} | dict(self.variables)

    def wrap(self, command: list[str], writable: Sequence[Path]) -> list[str]:
        if not self.confine:
            return command
        words = [*_BASE, *_DEVICES]
        mounts = {path.resolve(): "--ro-bind" for path in self.guarded}
        mounts |= {path.resolve(): "--bind" for path in (*self.shared, *writable)}
        for path, how in sorted(mounts.items()):  # a folder before what lies in it
            path.mkdir(parents=True, exist_ok=True)
            words += [how, str(path), str(path)]
        for path in map(Path.resolve, self.hidden):
            if os.path.exists(path):  # noqa: PTH110 (pathlib's raises in a folder that we may not enter)
                words += ["--tmpfs", str(path)] if path.is_dir() else ["--dev-bind", "/dev/null", str(path)]
        return [*words, "--", *command]


@functools.cache  # it is asked for every variable of every child
def _is_withheld(name: str, secrets_too: bool) -> bool:
    return bool(
        name in REPOSITORY_VARIABLES or _GITHUBS_OWN.fullmatch(name) or (secrets_too and SECRET_NAME.search(name))
    )
