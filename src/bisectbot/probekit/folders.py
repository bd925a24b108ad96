"""Where a probe keeps files."""

import atexit
import fcntl
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def scratch() -> Path:
    """A new folder that lasts until the probe exits."""
    folder = tempfile.mkdtemp(prefix="probekit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


_state_of_this_run = functools.cache(scratch)


@contextmanager
def locked_state() -> Iterator[Path]:
    """The folder that all commits of a search share, held against probes that run beside this one."""
    folder = Path(os.environ.get("BISECTBOT_PROBE_STATE") or _state_of_this_run())
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "probekit.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
