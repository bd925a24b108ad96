"""Save what a build made, and lay it over other checkouts."""

import glob
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..history.git import git_paths
from ..system import untrusted
from ..text import digest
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
    names = (path.relative_to(root) for path in found if untrusted.stays_inside(root, path.parent))
    return {str(name) for name in names if not {".git", "__pycache__"} & set(name.parts)}


def made_by_build(checkout: Path, patterns: Sequence[str]) -> set[str]:
    """The files that the build added, and the tracked files that it edited."""
    tracked = set(git_paths(checkout, "ls-files", "-z", "--recurse-submodules"))
    return files_under(checkout, patterns) - (tracked - set(git_paths(checkout, "ls-files", "-z", "--modified")))


def save(source: Path, names: Collection[str], folder: Path) -> Facts:
    for name in names:
        shutil.copy2(source / name, untrusted.to_write(folder, folder / name), follow_symlinks=False)
    return seal(folder, names)


def seal(folder: Path, names: Collection[str]) -> Facts:
    """Get these files onto the disk, or a power cut could leave an empty library in an entry that counts as made."""
    for name in names:
        if not (folder / name).is_symlink():
            with (folder / name).open("rb") as file:
                os.fsync(file.fileno())
    return {"files": {name: _stamp(folder / name) for name in sorted(names)}}


def fingerprint(folder: Path, names: Collection[str]) -> str:
    """Equal for two builds that made the very same files."""
    contents = {}
    for name in sorted(names):
        if (folder / name).is_symlink():
            contents[name] = str((folder / name).readlink())
        else:
            with (folder / name).open("rb") as file:
                contents[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(contents)


def intact(entry: Entry) -> bool:
    try:
        return all(_stamp(entry.path / name) == stamp for name, stamp in entry.facts["files"].items())
    except OSError:
        return False


def restore(entry: Entry, into: Path, but: Collection[str] = ()) -> None:
    for name in entry.facts["files"].keys() - but:
        link_or_copy(entry.path / name, untrusted.to_write(into, into / name))


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.lstat().st_size >= _LINK_FROM:
        with suppress(OSError):  # some file systems have no hard links
            return target.hardlink_to(source)
    shutil.copy(source, target, follow_symlinks=False)
    return None


def origins_text(origins: Mapping[str, str]) -> str:
    """Where each of a build's libraries came from, such as "_C compiled; _moe_C from wheel vllm 0.20.2"."""
    places = sorted(set(origins.values()), key=lambda place: (place != "compiled", place))
    names = {place: ", ".join(sorted(name for name in origins if origins[name] == place)) for place in places}
    return "; ".join(f"{names[place]} {'' if place == 'compiled' else 'from '}{place}" for place in places)


def _stamp(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]
