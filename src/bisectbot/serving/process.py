"""A server that runs in the background, under the same supervisor as a probe."""

import contextlib
import http.client
import math
import ssl
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from ..errors import Cancelled, MachineFault
from ..logparse.output import errors_in
from ..system import shared_memory
from ..system.cancelling import Cancel
from ..system.processes import Finished
from . import ports

# A server that the command put in the background is the one to wait for.
_THEN_WAIT = '\n\nstatus=$?; [ "$status" = 0 ] || exit "$status"; wait $!'
_QUIET_SECONDS, _LAST_WORDS_SECONDS = 0.5, 10
_HEALTH_SECONDS = 60


class ServerProcess:
    def __init__(self, text: str, url: str, log: Path, stop: Cancel, run: Callable[[Sequence[str]], Finished]) -> None:
        """`run` blocks until the command has ended, with all its descendants, or until `stop` is set."""
        self._url, self.log, self._stop = urlsplit(url), log, stop
        self._name = f"server-{uuid.uuid4().hex}"  # by which to find it among the processes
        self._ready_at = 0  # in the log
        self._others_memory = shared_memory.segments()
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
        pool = ThreadPoolExecutor(1)
        self.running = pool.submit(run, ["bash", "-c", f"BASH_ARGV0=bash; {text}{_THEN_WAIT}", self._name])
        pool.shutdown(wait=False)

    def gets_ready(self, timeout: float | None) -> bool:
        """False if it ends or the time runs out first."""
        started, limit = time.monotonic(), timeout or math.inf
        while (waited := time.monotonic() - started) < limit:
            if self._ends_within(min(0.02 + waited / 20, 0.5)):
                return False
            printed = self.log.stat().st_size
            if self._is_healthy(min(limit - waited, _HEALTH_SECONDS)):
                self._require_own_port()
                self._ready_at = printed
                return True
        self._require_own_port()
        return False

    def still_serves(self, client: Finished) -> bool:
        if client.timed_out:
            return not self._ends_within(0)
        if not client.ok or errors_in(self.output(since_ready=True)):
            self._hear_last_words()
        if self._ends_within(0) or not self._is_healthy(_HEALTH_SECONDS):
            self._ends_within(_LAST_WORDS_SECONDS)
            return False
        self._require_own_port()
        return True

    def output(self, *, since_ready: bool = False) -> str:
        return self.log.read_bytes()[self._ready_at if since_ready else 0 :].decode(errors="replace")

    def pids(self) -> set[int]:
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                if self._name in child.cmdline():
                    return {process.pid for process in child.children(recursive=True)}
        return set()

    def stop(self) -> Finished | None:
        """End every process. Returns how the server ended, if it did so by itself."""
        segments = shared_memory.mapped_by(self.pids()) - self._others_memory
        self._stop.set()
        try:
            return self.running.result()
        except Cancelled:
            return None
        finally:
            shared_memory.remove(segments)

    def _ends_within(self, seconds: float) -> bool:
        return bool(wait([self.running], seconds).done)

    def _require_own_port(self) -> None:
        try:
            ports.require_ours(self._url.port or 0, self.pids())
        except MachineFault:  # a process of ours may have started or ended between the two lists
            self._ends_within(_QUIET_SECONDS)
            ports.require_ours(self._url.port or 0, self.pids() | self._pids_in_a_container())

    def _pids_in_a_container(self) -> set[int]:
        """Those that Docker or Podman starts are no children of ours."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if self._name in process.cmdline():
                    found |= {child.pid for child in process.children(recursive=True)}
        return found

    def _is_healthy(self, timeout: float) -> bool:
        """Whether GET /health gives a status below 500."""
        connection = (
            http.client.HTTPSConnection(self._url.netloc, timeout=timeout, context=ssl._create_unverified_context())
            if self._url.scheme == "https"
            else http.client.HTTPConnection(self._url.netloc, timeout=timeout)
        )
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", "/health")
            return connection.getresponse().status < 500
        return False

    def _hear_last_words(self) -> None:
        """Give a failing server the time to write its traceback."""
        deadline, size = time.monotonic() + _LAST_WORDS_SECONDS, -1
        while size != (size := self.log.stat().st_size) and time.monotonic() < deadline:
            self._ends_within(_QUIET_SECONDS)
