"""Save what a build made, and lay it over other checkouts."""

import glob
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from ..history.checkouts import remove_tree
from ..history.git import git_paths
from .cache import Entry, Facts

# Larger files are linked, not copied. `intact` notices a write through a link.
_LINK_FROM = 8_000_000


def files_under(root: Path, patterns: Iterable[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        for match in {pattern, *glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)}:  # noqa: PTH207
            path = root / match
            if path.is_symlink() or path.is_file():
                found.add(path)
            else:
                found.update(inner for inner in path.rglob("*") if inner.is_symlink() or inner.is_file())
    names = (path.relative_to(root) for path in found)
    return {str(name) for name in names if not {".git", "__pycache__"} & set(name.parts)}


def made_by_build(checkout: Path, patterns: Sequence[str]) -> set[str]:
    """Tracked files that the build left alone are source, and must never travel to another commit."""
    tracked = set(git_paths(checkout, "ls-files", "-z", "--recurse-submodules"))
    return files_under(checkout, patterns) - (tracked - set(git_paths(checkout, "ls-files", "-z", "--modified")))


def save(source: Path, names: Iterable[str], folder: Path) -> Facts:
    files = {}
    for name in sorted(names):
        saved = folder / name
        saved.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source / name, saved, follow_symlinks=False)
        if not saved.is_symlink():
            with saved.open("rb") as file:
                os.fsync(file.fileno())  # before the marker, or a power cut could leave an empty library that counts
        files[name] = _stamp(saved)
    return {"files": files}


def intact(entry: Entry) -> bool:
    try:
        return all(_stamp(entry.path / name) == stamp for name, stamp in entry.facts["files"].items())
    except OSError:
        return False


def restore(entry: Entry, checkout: Path) -> None:
    for name, (size, _) in entry.facts["files"].items():
        saved, target = entry.path / name, checkout / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir() and not target.is_symlink():
            remove_tree(target)
        target.unlink(missing_ok=True)
        if size >= _LINK_FROM:
            with suppress(OSError):  # some file systems have no hard links
                target.hardlink_to(saved)
        if not target.exists():
            shutil.copy(saved, target, follow_symlinks=False)


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]
