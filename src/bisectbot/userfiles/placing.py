"""Put copies of the user's files into a checkout. Nothing there links to the user's own."""

import os
import re
import shlex
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import MachineFault, Mistake
from ..system.untrusted import stays_inside, to_write
from ..text import digest
from .named import LARGEST_SNAPSHOT, LargeFile, NamedPaths
from .snapshots import File


def place_files(files: Sequence[File], checkout: Path, scratch: Path) -> dict[Path, Path]:
    """Returns where each is. One from outside the repository runs where it is, unless one of those was edited."""
    is_edited = not all(file.inside or _unchanged(file) for file in files)
    places: dict[Path, Path] = {}
    for file in files:
        if file.inside:
            base, name = checkout, file.inside
        elif is_edited:
            base, name = scratch, f"probe{os.path.normpath(file.path)}"
        else:
            places.setdefault(file.path, file.path)
            continue
        place = base / name
        places.setdefault(file.path, place)
        if _make_room(base, name, replacing=file.replaces or not file.inside):
            place.write_bytes(file.data)
            place.chmod(0o755)
            if not file.replaces:
                _make_old(place, file.data)
    return places


def place_named(all_named: Sequence[NamedPaths], checkout: Path, store: Path) -> None:
    """The commit's own file of the same name always stays.

    `store` keeps one copy of each large file from run to run, and the checkout gets a hard link to that.
    A copy that a run has written to is made again.
    """
    large = [file for named in all_named for file in named.large]
    wanted = {_key(file) for file in large}
    for kept in store.glob("*"):
        if kept.name not in wanted:
            kept.unlink()
    for named in all_named:
        for name in named.folders:
            if _make_room(checkout, name):
                (checkout / name).mkdir()
        for name, own in named.aliases:
            if _make_room(checkout, name):
                (checkout / name).symlink_to(checkout / own)
    for file in large:
        if _make_room(checkout, file.place):
            kept = _kept_copy(file, store)
            if file.size > LARGEST_SNAPSHOT:
                (checkout / file.place).hardlink_to(kept)
            else:
                shutil.copy2(kept, checkout / file.place)


def with_places(text: str, all_named: Iterable[NamedPaths], checkout: Path) -> str:
    """A word or shell text, in which the paths that led to the user's files lead to the copies."""
    moves = {typed: place for named in all_named for typed, place in named.moves}
    if not moves:
        return text
    base = str(checkout) if shlex.quote(str(checkout)) == str(checkout) else "."  # we don't know how it is quoted
    choices = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./~}}-])(?:{choices})(?![\w.-])", lambda found: f"{base}/{moves[found[0]]}", text)


def _make_room(base: Path, name: str, replacing: bool = False) -> bool:
    """Whether the place is free now. A commit may have a link on the way that leads out of the checkout."""
    place = base / name
    if replacing:
        to_write(base, place)
        return True
    if not stays_inside(base, place.parent):
        return False
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):  # the commit has a file there
        return False
    return not os.path.lexists(place)


def _kept_copy(file: LargeFile, store: Path) -> Path:
    kept = store / _key(file)
    if kept.exists() and (kept.stat().st_size, kept.stat().st_mtime) == (file.size, _old_time(kept.name.encode())):
        return kept
    store.mkdir(parents=True, exist_ok=True)
    kept.unlink(missing_ok=True)
    try:
        shutil.copy(file.path, kept)
        status = file.path.stat()
    except OSError as error:
        kept.unlink(missing_ok=True)
        raise MachineFault(f"Can't copy {file.path} for the run: {error.strerror}.") from error
    if (status.st_size, status.st_mtime_ns) != (file.size, file.changed_ns):
        kept.unlink()
        raise Mistake(f"{file.path} has changed since the search began. Give the command again for a new search.")
    _make_old(kept, kept.name.encode())
    return kept


def _key(file: LargeFile) -> str:
    return digest(str(file.path), file.size, file.changed_ns)


def _make_old(path: Path, content: bytes) -> None:
    """If the file is something that `make` builds, it is then built again, from the commit's sources."""
    os.utime(path, (_old_time(content), _old_time(content)))


def _old_time(content: bytes) -> int:
    """In the 1980s. It differs with the content, since Python's bytecode goes by a file's time."""
    return 400_000_000 + zlib.crc32(content) % 100_000_000


def _unchanged(file: File) -> bool:
    try:
        return file.path.read_bytes() == file.data
    except OSError:
        return False
