"""Run a build or a probe: logged, with a time limit, and with no process left behind."""

import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import Cancelled, MachineFault
from . import logs
from .sandbox import Sandbox

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Finished:
    status: int  # negative for a signal
    timed_out: bool
    seconds: float
    output: str  # as much as the log kept

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out


class NotStarted(OSError):
    pass


@dataclass(frozen=True)
class Launcher:
    """What all the processes of one job have in common."""

    cancel: threading.Event = field(default_factory=threading.Event)
    sandbox: Sandbox = field(default_factory=Sandbox)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path,
        variables: Mapping[str, str],
        log: Path,
        timeout: float | None = None,
        writable: Sequence[Path] = (),
    ) -> Finished:
        """`variables` go on top of the inherited ones. `writable` matters only in a sandbox."""
        if self.cancel.is_set():
            raise Cancelled("Cancelled.")
        words = self.sandbox.wrap([str(word) for word in command], writable)
        environment = {**self.sandbox.inherited(), **variables, "PWD": str(cwd)}
        offset, started = log.stat().st_size if log.exists() else 0, time.monotonic()
        with logs.appending(log) as writer:
            how, number, timed_out = self._supervised(words, cwd, environment, writer.write, started + (timeout or 1e9))
        seconds = time.monotonic() - started
        if how == "unstarted":
            raise NotStarted(number, os.strerror(number), words[0])
        if how != "exited" and not timed_out:
            if self.cancel.is_set():
                raise Cancelled("Cancelled.")
            raise MachineFault(f"Something outside bisectbot stopped {command[0]}. Its log: {log}")
        output = logs.read_tail(log, log.stat().st_size - offset + 1) if offset else log.read_text(errors="replace")
        return Finished(number, how != "exited", seconds, output)

    def _supervised(
        self, words: list[str], cwd: Path, environment: dict[str, str], write: Callable[[bytes], None], deadline: float
    ) -> tuple[str, int, bool]:
        stop_read, stop_write = os.pipe()
        result_read, result_write = os.pipe()
        with os.fdopen(stop_write, "wb") as stop, os.fdopen(result_read) as result:
            try:
                supervisor = subprocess.Popen(
                    [sys.executable, "-I", "-S", _SUPERVISOR, str(stop_read), str(result_write), *words],
                    cwd=cwd,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=(stop_read, result_write),
                    start_new_session=True,
                )
            finally:
                os.close(stop_read)
                os.close(result_write)
            with supervisor:
                assert supervisor.stdout
                try:
                    while True:
                        if self.cancel.is_set() or time.monotonic() > deadline:
                            stop.close()
                        if select.select([supervisor.stdout], [], [], _POLL_SECONDS)[0]:
                            if not (data := os.read(supervisor.stdout.fileno(), 1 << 20)):
                                break
                            write(data)
                        elif supervisor.poll() is not None:
                            break
                finally:
                    stop.close()
            how, _, number = result.read().partition(" ")
        return how, int(number or 0), time.monotonic() > deadline and not self.cancel.is_set()


def ask(command: Sequence[str | Path], timeout: float = 60) -> str | None:
    """The output of a quick question to a tool, or None if the tool is missing or fails."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() if done.returncode == 0 else None
