"""Commits share a Python environment, so what one run writes into it must not reach the next.

An environment of ours is put back from a copy made of hard links. The user's own is never changed
by us, so there the search stops. A sandbox needs neither: it shows environments read-only.
A change shows in a folder's time, so this sees files come, go or be replaced, but not rewritten.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ..errors import Cancelled, MachineFault
from ..system import locks
from ..system.untrusted import remove_tree

Result = TypeVar("Result")
Listing = dict[str, int]  # the inode of each name in a folder, or _FOLDER

_FOLDER = -1
_COPY = ".as-made"
_MOST_FOLDERS = 500  # of the user's own, the outermost first: each is looked at twice in every run
_clean: dict[Path, dict[str, int]] = {}  # by environment: each folder's time when it was last as made
_users: dict[Path, dict[str, tuple[int, Listing]]] = {}  # by Python: each folder's time and listing


def in_our_environment(root: Path, run: Callable[[], Result], cancel: threading.Event) -> Result:
    """Runs share it until one is seen to write there. From then on they take turns."""
    lock, written = root / f"{_COPY}.lock", root / f"{_COPY}.written"
    try:
        with locks.exclusive(root / f"{_COPY}.making", cancel):
            _keep_a_copy(root)
    except OSError:  # some file systems have no hard links
        return in_the_users_environment(root / "bin/python", run)
    if not written.exists():
        with locks.in_use(lock):
            if not _changed(root):
                result = run()
                if not _changed(root) and not written.exists():
                    return result
        written.touch()  # it may have been another job's doing, so this run doesn't count
    with _alone(lock, cancel):
        _restore(root)
        try:
            return run()
        finally:
            _restore(root)


def in_the_users_environment(python: Path, run: Callable[[], Result]) -> Result:
    if python not in _users or _differences(_users[python]):  # no run did that
        _users[python] = _survey(python)
    before = _users[python]
    result = run()
    if changed := _differences(before):
        raise MachineFault(
            f"The environment of {python} changed during a run, which could decide other commits' "
            f"verdicts: {', '.join(changed[:5])}. Remove what belongs to one commit, and search again. "
            "With `packages:` or `requirements:`, bisectbot makes environments that it can put back."
        )
    return result


def _listing(folder: str | Path) -> Listing:
    try:
        with os.scandir(folder) as entries:
            return {
                entry.name: _FOLDER if entry.is_dir(follow_symlinks=False) else entry.inode()
                for entry in entries
                if entry.name != "__pycache__" and not entry.name.startswith((_COPY, ".lock"))
            }
    except OSError:
        return {}


def _time(folder: str) -> int:
    try:
        return os.lstat(folder).st_mtime_ns
    except OSError:
        return 0


def _survey(python: Path) -> dict[str, tuple[int, Listing]]:
    prefix = python.parent.parent
    roots = [prefix] if (prefix / "pyvenv.cfg").exists() else [prefix, prefix / "local", Path.home() / ".local"]
    folders = [str(path) for root in roots for path in root.glob("lib/python3*/*-packages")]
    found = {}
    for folder in folders:
        found[folder] = _time(folder), _listing(folder)
        inner = [name for name, inode in found[folder][1].items() if inode == _FOLDER]
        inner = [f"{folder}/{name}" for name in inner if not name.endswith(".dist-info")]
        folders += inner[: max(0, _MOST_FOLDERS - len(folders))]
    return found


def _differences(survey: dict[str, tuple[int, Listing]]) -> list[str]:
    changed: set[str] = set()
    for folder, (then, listing) in survey.items():
        if _time(folder) != then:
            changed.update(f"{folder}/{name}" for name, _ in _listing(folder).items() ^ listing.items())
    return sorted(changed)


def _keep_a_copy(root: Path) -> None:
    if not (root / _COPY).exists():
        _clean.pop(root, None)
        draft = root / f"{_COPY}.draft"
        remove_tree(draft)
        _link_tree(root, draft)
        draft.rename(root / _COPY)


def _link_tree(source: Path, target: Path) -> None:
    if source.is_symlink() or not source.is_dir():
        os.link(source, target, follow_symlinks=False)
        return
    target.mkdir()
    for name in _listing(source):
        _link_tree(source / name, target / name)


def _changed(root: Path) -> list[tuple[Path, Path]]:
    """Each path that isn't as it was made, with its place in the copy."""
    if root not in _clean:
        copy = str(root / _COPY)
        _clean[root] = {f"{root}{folder.removeprefix(copy)}": -1 for folder, _, _ in os.walk(copy)}
    changed = []
    for folder, then in _clean[root].items():
        if (now := _time(folder)) != then:
            kept = root / _COPY / Path(folder).relative_to(root)
            names = {name for name, _ in _listing(folder).items() ^ _listing(kept).items()}
            changed += [(Path(folder, name), kept / name) for name in names]
            if not names:
                _clean[root][folder] = now
    return changed


def _restore(root: Path) -> None:
    done = root / _COPY
    for path, kept in sorted(_changed(root)):  # a folder before what lies in it
        if not path.is_relative_to(done):
            remove_tree(path)
            if os.path.lexists(kept):
                _link_tree(kept, path)
            done = path


@contextmanager
def _alone(lock: Path, cancel: threading.Event) -> Iterator[None]:
    while not cancel.is_set():
        with locks.if_unused(lock) as taken:
            if taken:
                yield
                return
        time.sleep(0.05)
    raise Cancelled("Cancelled.")
