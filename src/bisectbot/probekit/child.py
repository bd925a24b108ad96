"""vLLM runs in a process of its own: a CUDA error spoils a process for good, and the control has yet to run."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .folders import scratch
from .kernels import record_if_there_are_no_plugins
from .verdicts import ProbeExit, crash, fault, untestable


class Child:
    """The probe's side. The child's log goes to the probe's output, where the driver looks for a root cause."""

    def __init__(self, module: str, job: Mapping[str, Any], pass_fds: Sequence[int] = ()) -> None:
        self._verdict = scratch() / "verdict.json"
        sys.stdout.flush()
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.{module}", json.dumps(job), str(self._verdict)],
            stdin=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            # Workers outlive an engine that crashes, and hold the GPU. Their group still finds them.
            start_new_session=True,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
        )

    def exits_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def failed(self, what: str) -> NoReturn:
        """Raise the child's own verdict if it left one, and otherwise a crash."""
        self.stop()
        if self._verdict.exists():
            raise ProbeExit(*json.loads(self._verdict.read_text()))
        crash(what)

    def stop(self) -> None:
        """Kill outright: vLLM's orderly shutdown is slow, and logs errors that could pass for the failure."""
        if self._process.stdin and not self._process.stdin.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.stdin.close()
            self._process.wait()


def child_main(work: Callable[[dict[str, Any]], None]) -> NoReturn:
    """The child's side: do the job, and leave any verdict for the probe."""
    job, verdict_file = sys.argv[1:]
    threading.Thread(target=_end_with_the_probe, daemon=True).start()
    status = 1
    try:
        try:
            record_if_there_are_no_plugins()
            work(json.loads(job))
            status = 0
        except Exception as error:
            traceback.print_exc()
            _excuse(error)
    except ProbeExit as verdict:
        Path(verdict_file).write_text(json.dumps([verdict.kind, verdict.reason]))
    os._exit(status)  # After a CUDA error, vLLM's threads and exit handlers can hang.


def _end_with_the_probe() -> None:
    """Nothing is written to standard input, and it closes however the probe ends."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _excuse(error: Exception) -> None:
    """Tell apart the errors that aren't the commit's bug."""
    functions = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
    if isinstance(error, ValueError | NotImplementedError) and "create_engine_config" in functions:
        untestable(f"this commit refuses the configuration: {error}")
    if str(error).startswith("Free memory on device"):
        fault(str(error))
