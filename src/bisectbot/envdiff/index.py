"""What the package index offers. uv is asked, so its settings choose the index and hold the credentials."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from ..builds.cache import Kind
from ..builds.environments import uv_program
from ..engine.workbench import Workbench
from ..errors import MachineFault
from ..system import faults
from ..system.processes import Launcher
from ..text import shorten

MOST_RELEASES = 1000


class Index:
    def __init__(self, bench: Workbench) -> None:
        self._cache, self._launcher = bench.cache, Launcher(bench.context.cancel, bench.context.sandbox)

    def lacking(self, requirements: Sequence[str]) -> list[str]:
        """Those that it has no release for, on this platform and Python. One question settles all the others."""
        if not requirements or self._resolve(requirements) is not None:
            return []
        if len(requirements) == 1:
            return list(requirements)
        half = len(requirements) // 2
        return self.lacking(requirements[:half]) + self.lacking(requirements[half:])

    def between(self, name: str, one: Version, other: Version) -> list[Version]:
        """From one towards the other, without either. Yanked releases and pre-releases are left out.

        uv has no command that lists releases, so it is asked for the newest one below the last, again and again.
        """
        low, high = sorted((one, other))
        found: list[Version] = []
        while len(found) < MOST_RELEASES:
            top = (found[-1] if found else high).public
            answer = self._resolve([f"{name}>={low.public},!={low.public},<={top},!={top}"], "--prerelease=disallow")
            if answer is None:
                break
            found.append(Version(next(line for line in answer if "==" in line).partition("==")[2].split()[0]))
        return found if one > other else found[::-1]

    def _resolve(self, requirements: Sequence[str], *options: str) -> list[str] | None:
        with self._cache.growing(Kind.TOOL, "uv", "downloaded packages") as own, tempfile.TemporaryDirectory() as name:
            folder, cache = Path(name), Path(os.environ.get("UV_CACHE_DIR", own))
            (folder / "wanted.txt").write_text("\n".join(requirements) + "\n")
            command = [uv_program(), "--quiet", "--color=never", "pip", "compile", "wanted.txt", "--no-deps"]
            command += ["--no-header", "--no-annotate", "--python", sys.executable, "-o", "found.txt", *options]
            done = self._launcher.run(
                command,
                cwd=folder,
                variables={"UV_CACHE_DIR": str(cache)},
                log=folder / "log",
                writable=[folder, cache],
            )
            if done.ok:
                return (folder / "found.txt").read_text().splitlines()
        faults.raise_if_faulty(done.output, (faults.DISK, faults.NETWORK))
        if done.status != 1:  # 1 is uv's status for "no solution"
            raise MachineFault(f"uv can't ask the package index: {shorten(' '.join(done.output.split()), 400)}")
        return None
