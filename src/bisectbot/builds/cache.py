"""Folders keyed by content, shared between searches, and evicted least recently used first.

An entry counts only once its marker is written, which is last, so a half-made one is never used.
Its .use file is written first and never removed. A folder without one isn't ours, and is left alone.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from ..errors import Mistake
from ..system import locks
from ..system.processes import Launcher
from ..system.untrusted import remove_tree

Facts = dict[str, Any]
# Environments share their large files through hard links, so these are counted once across entries.
_LARGE_FILE = 200_000
# An image's entry has a file of this name and a machine's, if we put it into that machine's Docker or Podman.
ELSEWHERE = "pulled-on-"


class Kind(StrEnum):
    ENVIRONMENT = "environment"
    BUILD = "build"
    WHEEL = "wheel"
    IMAGE = "image"
    TOOLKIT = "toolkit"
    RUNTIME = "runtime"
    TOOL = "tool"  # ccache's and uv's own caches
    WORKSPACE = "workspace"


@dataclass(frozen=True)
class Entry:
    kind: Kind
    key: str
    path: Path
    facts: Facts
    used: float
    small_bytes: int
    large_files: dict[str, int]  # bytes by inode

    @property
    def bytes(self) -> int:
        return self.small_bytes + sum(self.large_files.values())


def total_bytes(entries: list[Entry]) -> int:
    large = {inode: size for entry in entries for inode, size in entry.large_files.items()}
    return sum(entry.small_bytes for entry in entries) + sum(large.values())


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def keys(self, kind: Kind) -> set[str]:
        names = {path.name for path in (self.root / f"{kind}s").glob("*")}
        return {name for name in names if f"{name}.json" in names}

    def has(self, kind: Kind, key: str) -> bool:
        return self._path(kind, key, ".json").exists() and self._path(kind, key).is_dir()

    def entries(self) -> list[Entry]:
        found = [entry for kind in Kind for key in self.keys(kind) if (entry := self._read(kind, key))]
        return sorted(found, key=lambda entry: entry.used)

    @contextmanager
    def use(
        self,
        kind: Kind,
        key: str,
        make: Callable[[Path], Facts],
        *,
        healthy: Callable[[Entry], bool] = lambda _: True,
        cancel: threading.Event | None = None,
        waiting: Callable[[], None] | None = None,
    ) -> Iterator[Entry]:
        """The entry, made first if need be. It can't be evicted until the block ends."""
        self._require_ours(kind, key)
        with locks.in_use(self._path(kind, key, ".use")):
            with locks.exclusive(self._path(kind, key, ".lock"), cancel, waiting):
                entry = self._read(kind, key)
                if entry is None or not healthy(entry):
                    entry = self._make(kind, key, make)
                self._path(kind, key, ".json").touch()
            yield entry

    @contextmanager
    def growing(self, kind: Kind, key: str, label: str) -> Iterator[Path]:
        """A folder that its users fill as they go."""
        with self.use(kind, key, lambda _: {"label": label}) as entry:
            try:
                yield entry.path
            finally:
                with locks.exclusive(self._path(kind, key, ".lock")):
                    self._write_marker(kind, key, entry.facts)

    @contextmanager
    def workspace(self, name: str, label: str) -> Iterator[Path]:
        """The lowest-numbered workspace of this name that nobody else has."""
        number = 0
        with ExitStack() as held:
            while not held.enter_context(locks.if_unused(self._path(Kind.WORKSPACE, f"{name}-{number}", ".owner"))):
                number += 1
                held.close()
            yield held.enter_context(self.growing(Kind.WORKSPACE, f"{name}-{number}", label))

    def prune(self, limit: float) -> list[Entry]:
        """Remove half-made entries, then the least recently used down to `limit` bytes. Returns the latter."""
        for kind in Kind:
            for folder in (self.root / f"{kind}s").glob("*/"):
                if self._is_ours(kind, folder.name) and not self._read(kind, folder.name):
                    self._remove(kind, folder.name, only_half_made=True)
        kept, removed = self.entries(), []
        total = total_bytes(kept)
        for entry in list(kept):
            if total <= limit and limit > 0:
                break
            if self._remove(entry.kind, entry.key):
                kept.remove(entry)
                removed.append(entry)
                total = total_bytes(kept) if entry.large_files else total - entry.small_bytes
        return removed

    def _path(self, kind: Kind, key: str, suffix: str = "") -> Path:
        return self.root / f"{kind}s" / f"{key}{suffix}"

    def _is_ours(self, kind: Kind, key: str) -> bool:
        return self._path(kind, key, ".use").exists() or self._read(kind, key) is not None

    def _require_ours(self, kind: Kind, key: str) -> None:
        for path in (self._path(kind, key), self._path(kind, key, ".json")):
            if os.path.lexists(path) and not self._is_ours(kind, key):
                raise Mistake(
                    f"bisectbot needs the name {path} for its cache, but didn't make what is there. "
                    "Move that, or set BISECTBOT_HOME to a folder of its own."
                )

    def _read(self, kind: Kind, key: str) -> Entry | None:
        marker, folder = self._path(kind, key, ".json"), self._path(kind, key)
        try:
            content = json.loads(marker.read_text())
            entry = Entry(
                kind, key, folder, content["facts"], marker.stat().st_mtime, content["small"], content["large"]
            )
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return entry if folder.is_dir() else None

    def _make(self, kind: Kind, key: str, make: Callable[[Path], Facts]) -> Entry:
        # Made in place: virtual environments and toolkits can't be moved.
        folder = self._path(kind, key)
        self._path(kind, key, ".json").unlink(missing_ok=True)
        self._clear(kind, key)
        folder.mkdir()
        try:
            self._write_marker(kind, key, make(folder))
        except BaseException:
            self._clear(kind, key)
            raise
        entry = self._read(kind, key)
        assert entry
        return entry

    def _write_marker(self, kind: Kind, key: str, facts: Facts) -> None:
        small, large = 0, {}
        for parent, _, names in os.walk(self._path(kind, key)):
            for name in names:
                try:
                    status = os.lstat(f"{parent}/{name}")
                except FileNotFoundError:
                    continue
                if status.st_size >= _LARGE_FILE:
                    large[str(status.st_ino)] = status.st_size
                else:
                    small += status.st_size
        small += sum(_pulled(note)["bytes"] for note in self._notes_of_pulls(kind, key, "*"))
        draft = self._path(kind, key, ".draft")
        draft.write_text(json.dumps({"facts": facts, "small": small, "large": large}))
        draft.replace(self._path(kind, key, ".json"))

    def _remove(self, kind: Kind, key: str, only_half_made: bool = False) -> bool:
        marker = self._path(kind, key, ".json")
        with locks.if_unused(self._path(kind, key, ".use")) as unused:
            if not unused or (only_half_made and self._read(kind, key)):
                return False
            marker.unlink(missing_ok=True)
            self._clear(kind, key)
            return True

    def _clear(self, kind: Kind, key: str) -> None:
        for note in self._notes_of_pulls(kind, key, os.uname().nodename):
            Launcher().capture(_pulled(note)["remove"], timeout=600)
        remove_tree(self._path(kind, key))

    def _notes_of_pulls(self, kind: Kind, key: str, machine: str) -> list[Path]:
        """Tested code never writes in an image's entry."""
        return list(self._path(kind, key).glob(ELSEWHERE + machine)) if kind is Kind.IMAGE else []


def _pulled(note: Path) -> Facts:
    return dict(json.loads(note.read_text()))
