"""Run uv. Its own settings choose the package index and hold the credentials."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from ...errors import MachineFault
from ...system import faults, logs, untrusted
from ...system.processes import Finished, Launcher
from ...text import shorten
from ..cache import Cache, Kind
from .confined_uv import Start, with_logins

# With --verbose, uv also logs the failures that it got over, each with its causes.
_LOG_RECORD = re.compile(r"^(DEBUG|TRACE|INFO|WARN) .*\n( +Caused by: .*\n)*", re.M)
_OWN_ADDRESS = re.compile(r"Failed to [\w ]+ `\S+ @ (git\+|https?:)")
# uv reports most of these as "no solution", which would pass for a release that doesn't exist.
_INDEX_FAULTS = {
    r"401 Unauthorized|403 Forbidden|429 Too Many": "The package index refused uv ({}). Check its credentials.",
    r"[Nn]etwork (connectivity is|was) disabled": "uv is offline, and lacks a package. Set `python:`, or go online.",
    r"[Hh]ash mismatch": "A package doesn't match its published hash.",
}


def uv_program() -> str:
    try:
        return find_uv_bin()
    except FileNotFoundError:
        raise MachineFault("uv isn't installed. Run `pip install uv`.") from None


@dataclass(frozen=True)
class Uv:
    launcher: Launcher
    downloads: Path  # uv's cache
    folder: Path  # for its input files. It runs there, so that a tested commit's uv settings are never read.
    log: Path
    cache: Cache

    def run(self, *words: str | Path, writable: Sequence[Path] = ()) -> Finished:
        """If it fails through the fault of the machine or the index, this raises."""
        logs.note(self.log, "$ uv " + " ".join(map(str, words)))
        plain = Start(
            self.launcher,
            [uv_program(), "--no-progress", "--color=never", *map(str, words)],
            {"UV_CACHE_DIR": str(self.downloads), "TMPDIR": str(self.folder), "UV_NO_WRAP": "1"},
            [self.downloads, self.folder, *writable],
        )
        for name in ("uv.toml", "pyproject.toml"):  # a source release's build may have left one
            untrusted.remove_tree(self.folder / name)
        with with_logins(plain, self.cache) as start:
            done = start.launcher.run(
                start.command, cwd=self.folder, variables=start.variables, log=self.log, writable=start.writable
            )
        if not done.ok:
            self._raise_for_a_fault(_LOG_RECORD.sub("", done.output))
        return done

    def _raise_for_a_fault(self, output: str) -> None:
        # The index serves every commit, but a requirement's own address may be gone.
        claim = faults.claim_in(output, (faults.NETWORK,))
        if claim and _OWN_ADDRESS.search(output):
            raise faults.SuspectedFault(claim, self.log)
        faults.raise_if_faulty(output, (faults.DISK, faults.MEMORY, faults.NETWORK), self.log)
        faults.require_disk(self.downloads)
        for sign, cause in _INDEX_FAULTS.items():
            if found := re.search(sign, " ".join(output.split())):
                raise MachineFault(f"{cause.format(found[0])} The log: {self.log}")

    def write(self, name: str, lines: Sequence[str]) -> Path:
        path = untrusted.to_write(self.folder, self.folder / name)
        path.write_text("".join(f"{line}\n" for line in lines))
        return path


@contextmanager
def running_uv(cache: Cache, launcher: Launcher, log: Path, installs: bool = False) -> Iterator[Uv]:
    """uv's cache is measured again only after installs: that takes a walk of all its files."""
    with ExitStack() as held:
        own = held.enter_context(cache.use(Kind.TOOL, "uv", lambda _: {"label": "downloaded packages"})).path
        if installs:
            held.enter_context(cache.growing(Kind.TOOL, "uv", "downloaded packages"))
        folder = Path(tempfile.mkdtemp(prefix="uv-", dir=cache.root))
        try:
            yield Uv(launcher, Path(os.environ.get("UV_CACHE_DIR", own)).absolute(), folder, log, cache)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def explanation(output: str) -> str:
    """Why uv failed, on one line, without its warnings and hints."""
    error = re.search(r"^(error: | *× )(.*?)(^\s*hint: |\Z)", output, re.M | re.S)
    text = re.sub(r"[×╰─▶├│]|\bcause: ", " ", error[2] if error else output)
    return " ".join(text.split()).removeprefix("No solution found when resolving dependencies").lstrip(": ")


def complaint(output: str) -> str:
    return shorten(explanation(output), 500)
