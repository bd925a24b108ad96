"""What a run did that its output doesn't show, as the library of `note_doings.c` notes it."""

import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..model.variants import Settings
from ..system.preloading import Preloaded, preloaded
from ..system.processes import Launcher
from ..text import decode, printable
from .experiment import Stage

SOURCE = Path(__file__).with_name("note_doings.c")
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/", "/lib/", "/bin/", "/sbin/", "/dev/null", "/dev/nvidia")
# Downloads are the same for every commit, and a compiler's cache checks all that went into an entry.
_HARMLESS = re.compile(r"/\.?(huggingface|modelscope|pip|uv|s?ccache|torch/hub|(models|datasets)--[^/]+)/|\.lock$")
# With these, a status is an answer, and no crash.
_ASKS = re.compile(r"[efr]?grep|rg|diff|cmp|test|\[|cat|ls|which|find|git|pgrep|expr|yes")
_TO_HIDE = "BISECTBOT_HIDE"  # a variant's variable: paths, one on each line
_MOST_FILES = 100  # that a run read, or wrote: the newest


@dataclass(frozen=True)
class Doings:
    launcher: Launcher  # with which to start the run
    variables: Mapping[str, str]  # to give it
    _library: Preloaded | None = None
    _own_folders: Sequence[Path] = ()

    def noted(self) -> dict[str, tuple[str, ...]]:
        """Fields of the run's observation."""
        if not self._library or not self.variables:
            return {}
        notes = [note.decode(errors="replace").split(" ", 2) for note in self._library.noted().split(b"\0")]
        notes = [note for note in notes if len(note) == 3]
        found = {"failed_in_pipes": _failures_in_pipes(notes)}
        if self.launcher.confines:  # it can write to no folder that commits share
            return found
        read, wrote = _first_uses(notes)
        return found | {"read_shared": self._shared(read), "wrote_shared": self._shared(wrote)}

    def _shared(self, paths: set[str]) -> tuple[str, ...]:
        """Those that outlast the run. A commit's own home has links to the user's."""
        own = tuple(f"{os.path.realpath(folder)}/" for folder in self._own_folders)
        times = {}
        for path in map(os.path.realpath, paths):
            is_shared = not path.startswith((*own, *_OF_THE_SYSTEM)) and not _HARMLESS.search(path)
            if is_shared and os.path.isfile(path):  # noqa: PTH113 (pathlib's raises)
                times[printable(decode(os.fsencode(path)))] = _changed_at(path)
        return tuple(sorted(sorted(times, key=times.__getitem__)[-_MOST_FILES:]))


def hiding(paths: Sequence[str], settings: Settings) -> Settings:
    """Runs with these settings find none of the files, and what they write there goes to a copy of their own."""
    all_paths = sorted({*settings.env.get(_TO_HIDE, "").splitlines(), *paths})
    return settings.but(env={**settings.env, _TO_HIDE: "\n".join(all_paths)})


@contextmanager
def noting_doings(launcher: Launcher, stage: Stage, own_folders: Sequence[Path], has_pipes: bool) -> Iterator[Doings]:
    """`own_folders` are those in which the run is meant to write."""
    if launcher.container and not has_pipes:  # to try the library would start another container
        yield Doings(launcher, {})
        return
    with preloaded(SOURCE, "BISECTBOT_DOINGS", launcher, stage.scratch, stage.variables) as library:
        ignored = [*_OF_THE_SYSTEM, *(f"{folder}/" for folder in own_folders if folder != stage.home)]
        told = {"BISECTBOT_OWN_FOLDERS": "".join(f"{start}\n" for start in ignored)}
        if to_hide := stage.variables.get(_TO_HIDE):
            told["BISECTBOT_HIDDEN"] = "".join(map(_identity, to_hide.splitlines()))
        variables = {**library.variables, **told} if library.variables else {}
        yield Doings(library.launcher, variables, library, own_folders)


def _failures_in_pipes(notes: Sequence[Sequence[str]]) -> tuple[str, ...]:
    programs = {pid: name for kind, pid, name in notes if kind == "piped"}
    unheard = {pid for kind, pid, _ in notes if kind == "unheard"}
    found = set()
    for kind, pid, status in notes:
        if kind != "ended" or not status.isdecimal() or pid not in programs or pid in unheard:
            continue
        killed_by, code = int(status[:9]) & 0x7F, int(status[:9]) >> 8
        if signal.SIGPIPE not in (killed_by, code - 128) and not _ASKS.fullmatch(programs[pid]):
            how = f"was killed by signal {killed_by}" if killed_by else f"exited with {code}"
            found.add(f"{printable(programs[pid][:100])} {how}")
    return tuple(sorted(found)[:_MOST_FILES])


def _first_uses(notes: Sequence[Sequence[str]]) -> tuple[set[str], set[str]]:
    """What the run read as it found it, and what it wrote."""
    read: set[str] = set()
    wrote: set[str] = set()
    for kind, _, path in notes:
        if kind == "wrote":
            wrote.add(path)
        elif kind == "read" and path not in wrote:
            read.add(path)
    return read, wrote


def _identity(path: str) -> str:
    try:
        facts = Path(path).stat()
    except OSError:
        return ""
    return f" {facts.st_ino}:{facts.st_ctime_ns} "


def _changed_at(path: str) -> float:
    try:
        return Path(path).stat().st_ctime
    except OSError:
        return 0.0
