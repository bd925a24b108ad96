"""What each environment resolved to. These are kept with the verdicts, not in the cache: a verdict holds for them."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from ...system import locks
from ...system.home import Home
from .resolution import Resolution

# After that the index, or the choice of index, may well have changed.
_FAILURES_LAST_SECONDS = 7 * 86_400
_apart: list[Path] = []


@contextmanager
def kept_apart(folder: Path) -> Iterator[None]:
    """Meanwhile this whole process works on a copy of the records, so that what it adds reaches no other run."""
    own = _path("", "")
    own.mkdir(parents=True, exist_ok=True)
    shutil.copytree(own, folder, ignore=shutil.ignore_patterns("*.lock"))
    _apart.append(folder)
    try:
        yield
    finally:
        _apart.remove(folder)


def recorded(key: str) -> Resolution | None:
    try:
        return Resolution.model_validate_json(_path(key, ".json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def record(key: str, resolution: Resolution) -> Resolution:
    _write(_path(key, ".json"), resolution.model_dump_json(indent=1))
    record_failure(key, None)
    return resolution


def claim(key: str, content: str) -> bool:
    """Whether `content` is what this key was first used for."""
    path = _path(key, ".first")
    with locks.exclusive(_path(key, ".lock")):
        if not path.exists():
            _write(path, content)
    return path.read_text() == content


def forget(key: str) -> None:
    _path(key, ".json").unlink(missing_ok=True)


def record_failure(key: str, reason: str | None) -> None:
    if reason:
        _write(_path(key, ".unresolved"), reason)
    else:
        _path(key, ".unresolved").unlink(missing_ok=True)


def known_failures() -> dict[str, str]:
    """Why each environment that lately failed to resolve did so, by its key."""
    paths = _path("", "").glob("*.unresolved")
    return {
        path.stem: path.read_text() for path in paths if path.stat().st_mtime > time.time() - _FAILURES_LAST_SECONDS
    }


def _path(key: str, suffix: str) -> Path:
    folder = _apart[-1] if _apart else Home.default().state / "environments"
    return folder / f"{key}{suffix}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.draft")
    draft.write_text(text)
    draft.replace(path)
