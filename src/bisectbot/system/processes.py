"""Starts every child process but git, so that the sandbox decides what each one sees.

`Launcher.run` is for builds and probes: logged, with a time limit, and with no process left behind.
`Launcher.ask` is for quick questions. The function `ask` is the same for this machine's own tools.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import Cancelled, MachineFault, Mistake
from . import logs
from .sandbox import Sandbox

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_POLL_SECONDS = 0.05
NOT_FOUND = 127  # as in a shell


@dataclass(frozen=True)
class Finished:
    status: int  # negative for a signal
    timed_out: bool
    seconds: float
    output: str  # as much as the log kept

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out


@dataclass(frozen=True)
class Captured:
    status: int | None  # None if it timed out; NOT_FOUND if it couldn't be started
    stdout: str = ""
    stderr: str = ""


class NotStarted(OSError):
    pass


@dataclass(frozen=True)
class Launcher:
    """What all the processes of one job have in common."""

    cancel: threading.Event = field(default_factory=threading.Event)
    sandbox: Sandbox = field(default_factory=Sandbox)
    keep: tuple[str, ...] = ()  # patterns whose matches a log keeps, however long the output

    def showing(self, *paths: Path) -> "Launcher":
        """In a sandbox, its commands can read these too."""
        return replace(self, sandbox=self.sandbox.showing(paths))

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
        words = self.sandbox.wrap([str(word) for word in command], writable, cwd)
        # Bytecode must lie in the checkout, which is cleaned. Elsewhere it could pass for the next commit's.
        environment = self.sandbox.environment(variables) | {"PWD": str(cwd), "PYTHONPYCACHEPREFIX": ""}
        offset, started = log.stat().st_size if log.exists() else 0, time.monotonic()
        with logs.appending(log, self.keep) as write:
            how, number, timed_out = self._supervised(words, cwd, environment, write, started + (timeout or 1e9))
        seconds = time.monotonic() - started
        if how == "unstarted":
            raise NotStarted(number, os.strerror(number), words[0])
        if how != "exited" and not timed_out:
            if self.cancel.is_set():
                raise Cancelled("Cancelled.")
            raise MachineFault(f"Something outside bisectbot stopped {command[0]}. Its log: {log}")
        output = logs.read_tail(log, log.stat().st_size - offset + 1) if offset else log.read_text(errors="replace")
        return Finished(number, how != "exited", seconds, output)

    def interactive(
        self, command: Sequence[str], cwd: Path, variables: Mapping[str, str], writable: Sequence[Path] = ()
    ) -> int:
        """On the user's terminal, with no log and no limit. Returns the exit status, as a shell gives it."""
        environment = self.sandbox.environment(variables) | {"PWD": str(cwd), "PYTHONPYCACHEPREFIX": ""}
        handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command
        try:
            words = self.sandbox.wrap(list(command), [cwd, *writable], cwd)
            status = subprocess.run(words, cwd=cwd, env=environment).returncode
        except OSError as error:
            raise Mistake(f"Can't run {command[0]}: {error.strerror}.") from error
        finally:
            signal.signal(signal.SIGINT, handler)
        return status if status >= 0 else 128 - status

    def capture(
        self, command: Sequence[str | Path], timeout: float = 60, variables: Mapping[str, str] = {}, feed: str = ""
    ) -> Captured:
        """Run a quick command that writes no file. `feed` is its standard input."""
        words = self.sandbox.wrap(list(map(str, command)), (), None)
        try:
            done = subprocess.run(
                words,
                env=self.sandbox.environment(variables),
                input=feed,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
                start_new_session=self.sandbox.confine,  # or it could type on our terminal
            )
        except OSError as error:
            return Captured(NOT_FOUND, stderr=str(error))
        except subprocess.TimeoutExpired:
            return Captured(None)
        return Captured(done.returncode, done.stdout.strip(), done.stderr.strip())

    def ask(self, command: Sequence[str | Path], timeout: float = 60, variables: Mapping[str, str] = {}) -> str | None:
        """The output of a quick command, or None if it is missing or fails."""
        done = self.capture(command, timeout, variables)
        return done.stdout if done.status == 0 else None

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


# Outside any sandbox, so never for a tested commit's code or environment. Those go through their job's launcher.
TOOLS = Launcher(sandbox=Sandbox(withhold_secrets=True))
ask = TOOLS.ask


def why_no_sandbox() -> str | None:
    """Bubblewrap fails under Docker's default profile and on some distributions, so it is tried, not assumed."""
    done = Launcher(sandbox=Sandbox(confine=True)).capture(["/bin/sh", "-c", ":"], timeout=30)
    if done.status == NOT_FOUND:
        return "bubblewrap isn't installed"
    return None if done.status == 0 else done.stderr or "bubblewrap failed"
