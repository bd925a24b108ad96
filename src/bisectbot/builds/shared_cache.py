"""Builds that other machines can use, in a folder or at any URL that fsspec knows.

    files/<sha256>    a large file, or an archive of one build's facts and small files
    builds/<key>      the hash of that archive

A build's own name is written last, and every file is checked against its hash when it is read. So a half-written or
damaged build is never used, and two machines may write the same build at once.
"""

import hashlib
import io
import json
import re
import shutil
import tarfile
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ..history.repository import without_credentials
from ..system.untrusted import emptied
from ..text import shorten
from . import outputs
from .cache import Entry, Facts

# Stored alone, so that builds which have the same library share one copy of it.
_LARGE_BYTES = 1_000_000
_LISTING_SECONDS = 60
_INDEX, _TREE = "index.json", "tree"
_Value = TypeVar("_Value")


class _DamagedBuild(Exception):
    pass


class SharedCache:
    """No method raises for the remote side's failures: those only cost a compile."""

    def __init__(self, location: str | None, notice: Callable[[str], None]) -> None:
        self._location, self._notice = location, notice
        self._readable = self._writable = location is not None
        self._listing: set[str] = set()
        self._listed_at = float("-inf")
        self._damaged: set[str] = set()  # keys, to be written anew
        self._of_this_thread = threading.local()

    def listed(self) -> set[str]:
        """The keys of its builds."""
        if self._readable and time.monotonic() > self._listed_at + _LISTING_SECONDS:
            self._listed_at = time.monotonic()
            try:
                paths = self._reconnecting(lambda: self._files.ls(self._path("builds"), detail=False))
                self._listing = {path.rpartition("/")[2] for path in paths}
            except FileNotFoundError:
                self._listing = set()
            except Exception as error:  # each of fsspec's back ends has errors of its own
                self._stop_reading(error)
        return self._listing - self._damaged if self._readable else set()

    def fetch(self, key: str, folder: Path, at_hand: Callable[[], Iterable[Entry]]) -> Facts | None:
        """Fill the empty `folder`. A large file that one of the entries `at_hand` has isn't downloaded."""
        if not self._readable:
            return None
        try:
            if self._reconnecting(lambda: self._has(key)):
                return self._reconnecting(lambda: self._unpack(key, emptied(folder), at_hand()))
            self._listing.discard(key)
        except (_DamagedBuild, FileNotFoundError) as error:
            self._damaged.add(key)
            self._notice(f"The shared build {key} is damaged ({error}), so it is made again.")
        except Exception as error:
            self._stop_reading(error)
        emptied(folder)
        return None

    def publish(self, entry: Entry) -> None:
        if entry.key in self.listed() or not (self._readable and self._writable):
            return
        try:
            self._reconnecting(lambda: self._pack(entry))
        except Exception as error:
            self._writable = False
            self._notice(f"Builds can't be written to {self._named(error)}.")
        else:
            self._damaged.discard(entry.key)
            self._listing.add(entry.key)

    def _reconnecting(self, action: Callable[[], _Value]) -> _Value:
        """One more try, on a new connection: a server may drop one that lay idle through a long build."""
        try:
            return action()
        except (_DamagedBuild, FileNotFoundError):
            raise
        except Exception:
            vars(self._of_this_thread).clear()
        return action()

    def _has(self, key: str) -> bool:
        try:
            self._files.info(self._path("builds", key))  # `exists` would take a lost connection for a no
        except FileNotFoundError:
            return False
        return True

    def _connection(self) -> tuple[Any, str]:
        """A file system, and our folder in it. Each job has its own: an SFTP session can't be shared."""
        import fsspec

        own = self._of_this_thread
        if not hasattr(own, "files"):
            if re.search(r"(^|::)(sftp|ssh)://", str(self._location)):
                from .sftp import check_host_keys  # it imports paramiko, which is optional

                check_host_keys()
            # No other option is given, since some back ends hand them on to a client that refuses them.
            own.files, own.root = fsspec.url_to_fs(self._location, skip_instance_cache=True)
        return own.files, own.root.rstrip("/")

    @property
    def _files(self) -> Any:
        files, _ = self._connection()
        files.invalidate_cache()  # other machines write there too
        return files

    def _path(self, *names: str) -> str:
        _, root = self._connection()
        return "/".join([root, *names])

    def _named(self, error: Exception) -> str:
        return f"the shared cache {without_credentials(str(self._location))}: {shorten(str(error), 200).rstrip('.')}"

    def _stop_reading(self, error: Exception) -> None:
        self._readable = False  # or each build would wait for the same time limit again
        self._notice(f"Going on without {self._named(error)}.")

    def _pack(self, entry: Entry) -> None:
        paths = {name: entry.path / name for name in sorted(outputs.files_under(entry.path, ["."]))}
        large = {name: path for name, path in paths.items() if path.lstat().st_size >= _LARGE_BYTES}
        hashes = {name: self._upload(path, entry.key) for name, path in large.items()}
        index = json.dumps({"key": entry.key, "facts": entry.facts | {"hashes": hashes}}).encode()
        with tempfile.TemporaryDirectory() as scratch:
            archive, pointer = Path(scratch, "archive"), Path(scratch, "pointer")
            with tarfile.open(archive, "w:gz", compresslevel=3) as tar:
                member = tarfile.TarInfo(_INDEX)
                member.size = len(index)
                tar.addfile(member, io.BytesIO(index))
                for name in paths.keys() - large.keys():
                    tar.add(paths[name], f"{_TREE}/{name}")
            pointer.write_text(self._upload(archive, entry.key))
            self._put(pointer, "builds", entry.key)

    def _upload(self, path: Path, key: str) -> str:
        name = _sha256(path)
        if key in self._damaged or not self._files.exists(self._path("files", name)):
            self._put(path, "files", name)
        return name

    def _put(self, path: Path, folder: str, name: str) -> None:
        draft = self._path("drafts", uuid.uuid4().hex)
        for parent in ("drafts", folder):
            self._files.makedirs(self._path(parent), exist_ok=True)
        self._files.put_file(str(path), draft)
        self._files.mv(draft, self._path(folder, name))

    def _unpack(self, key: str, folder: Path, at_hand: Iterable[Entry]) -> Facts:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name)
            self._files.get_file(self._path("builds", key), str(scratch / "pointer"))
            self._download((scratch / "pointer").read_text(errors="replace"), scratch / "archive")
            try:
                index = _extract(scratch / "archive", folder)
            except (tarfile.TarError, KeyError, ValueError) as error:
                raise _DamagedBuild(error) from error
        facts: Facts = index["facts"]
        if index["key"] != key:
            raise _DamagedBuild("it holds another build")
        here = {
            sha256: entry.path / name for entry in at_hand for name, sha256 in entry.facts.get("hashes", {}).items()
        }
        for name, sha256 in facts["hashes"].items():
            path = _inside(folder, name)
            if (copy := here.get(sha256)) and copy.is_file() and _sha256(copy) == sha256:
                outputs.link_or_copy(copy, path)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._download(sha256, path)
                path.chmod(0o755)  # libraries and programs
        return facts | outputs.seal(folder, facts["files"])

    def _download(self, sha256: str, into: Path) -> None:
        if not re.fullmatch(r"[0-9a-f]{64}", sha256):
            raise _DamagedBuild("it names no file")
        self._files.get_file(self._path("files", sha256), str(into))
        if _sha256(into) != sha256:
            raise _DamagedBuild("a file doesn't match its hash")


def _extract(archive: Path, folder: Path) -> Facts:
    """Returns the archive's index. tarfile's own safe extraction is missing before Python 3.11.4."""
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name == _INDEX:
                continue
            path = _inside(folder, member.name.removeprefix(f"{_TREE}/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                _inside(folder, path.parent / member.linkname)
                path.symlink_to(member.linkname)
            elif content := tar.extractfile(member):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o644 | member.mode & 0o111)
        index: Facts = json.load(tar.extractfile(_INDEX) or io.BytesIO())
    return index


def _inside(folder: Path, name: str | Path) -> Path:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise _DamagedBuild(f"{name} is outside the build")
    return path


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
