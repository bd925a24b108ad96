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
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import Cancelled, MachineFault, Mistake
from . import bubblewrap, logs
from .containers import Container, Entered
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
    container: Container | None = None

    @property
    def confines(self) -> bool:
        """Whether its commands see only the folders that they are shown, and no other process."""
        return self.sandbox.confine or self.container is not None

    def inside(self, container: Container) -> "Launcher":
        """The container has its own system, so it is shown none of this machine's."""
        return replace(self, container=container, sandbox=replace(self.sandbox, shown=()))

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
        offset, started = log.stat().st_size if log.exists() else 0, time.monotonic()
        deadline = started + (timeout or 1e9)
        with self._entered(command, variables, writable, cwd) as entered:
            with logs.appending(log, self.keep) as write:
                how, number, timed_out = self._supervised(entered.words, cwd, entered.environment, write, deadline)
            seconds = time.monotonic() - started
            if entered.started and not self.cancel.is_set():
                entered.require_started(logs.read_tail(log, 2000))
        if how == "unstarted":
            raise NotStarted(number, os.strerror(number), entered.words[0])
        if how != "exited" and not timed_out:
            if self.cancel.is_set():
                raise Cancelled("Cancelled.")
            raise MachineFault(f"Something outside bisectbot stopped {command[0]}. Its log: {log}")
        output = logs.read_tail(log, log.stat().st_size - offset + 1) if offset else log.read_text(errors="replace")
        if number == 1 and self.sandbox.confine and (complaint := bubblewrap.own_failure(output)):
            raise MachineFault(f"The sandbox couldn't be set up: {complaint}")
        return Finished(number, how != "exited", seconds, output)

    def interactive(
        self, command: Sequence[str], cwd: Path, variables: Mapping[str, str], writable: Sequence[Path] = ()
    ) -> int:
        """On the user's terminal, with no log and no limit. Returns the exit status, as a shell gives it."""
        handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command
        try:
            with self._entered(command, variables, [cwd, *writable], cwd, terminal=True) as entered:
                status = subprocess.run(entered.words, cwd=cwd, env=entered.environment).returncode
        except OSError as error:
            raise Mistake(f"Can't run {command[0]}: {error.strerror}.") from error
        finally:
            signal.signal(signal.SIGINT, handler)
        return status if status >= 0 else 128 - status

    def capture(
        self, command: Sequence[str | Path], timeout: float = 60, variables: Mapping[str, str] = {}, feed: str = ""
    ) -> Captured:
        """Run a quick command that writes no file. `feed` is its standard input."""
        try:
            with self._entered(command, variables, (), None) as entered:
                done = subprocess.run(
                    entered.words,
                    env=entered.environment,
                    input=feed,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=timeout,
                    start_new_session=self.confines,  # or it could type on our terminal
                )
                entered.require_started(done.stderr)
        except OSError as error:
            return Captured(NOT_FOUND, stderr=str(error))
        except subprocess.TimeoutExpired:
            return Captured(None)
        return Captured(done.returncode, done.stdout.strip(), done.stderr.strip())

    def ask(self, command: Sequence[str | Path], timeout: float = 60, variables: Mapping[str, str] = {}) -> str | None:
        """The output of a quick command, or None if it is missing or fails."""
        done = self.capture(command, timeout, variables)
        return done.stdout if done.status == 0 else None

    def _entered(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        writable: Sequence[Path],
        cwd: Path | None,
        terminal: bool = False,
    ) -> AbstractContextManager[Entered]:
        words = [str(word) for word in command]
        # Bytecode must lie in the checkout, which is cleaned. Elsewhere it could pass for the next commit's.
        own = {"PWD": str(cwd), "PYTHONPYCACHEPREFIX": ""} if cwd else {}
        if self.container:
            return self.container.entered(words, {**variables, **own}, self.sandbox, writable, cwd, terminal)
        environment = self.sandbox.environment(variables) | own
        return nullcontext(Entered(self.sandbox.wrap(words, writable, cwd), environment))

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
