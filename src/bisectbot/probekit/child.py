"""vLLM runs in a process of its own: a CUDA error spoils a process for good, and the control has yet to run."""

import contextlib
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .folders import scratch
from .verdicts import Verdict, crash, fault, untestable


class Child:
    """The probe's side. The child's log goes to the probe's output, where the driver looks for a root cause."""

    def __init__(self, module: str, job: Mapping[str, Any], pass_fds: Sequence[int] = ()) -> None:
        self._verdict = scratch() / "verdict.json"
        self._family: set[Any] = set()
        sys.stdout.flush()
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.{module}", json.dumps(job), str(self._verdict)],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"},
        )

    def exits_within(self, seconds: float) -> bool:
        self._note_family()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def failed(self, what: str) -> NoReturn:
        """Raise the child's own verdict if it left one, and otherwise a crash."""
        self.stop()
        if self._verdict.exists():
            raise Verdict(*json.loads(self._verdict.read_text()))
        crash(what)

    def stop(self) -> None:
        """Kill outright: vLLM's orderly shutdown is slow, and logs errors that could pass for the failure."""
        import psutil

        self._note_family()
        self._process.kill()
        for member in self._family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self._process.wait()

    def _note_family(self) -> None:
        """Workers outlive a parent that crashes, hold the GPU, and can by then no longer be found."""
        import psutil

        if self._process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._family.update(psutil.Process(self._process.pid).children(recursive=True))


def child_main(work: Callable[[dict[str, Any]], None]) -> NoReturn:
    """The child's side: do the job, and leave any verdict for the probe."""
    job, verdict_file = sys.argv[1:]
    status = 1
    try:
        try:
            work(json.loads(job))
            status = 0
        except Exception as error:
            traceback.print_exc()
            _excuse(error)
    except Verdict as verdict:
        Path(verdict_file).write_text(json.dumps([verdict.kind, verdict.reason]))
    os._exit(status)  # After a CUDA error, vLLM's threads and exit handlers can hang.


def _excuse(error: Exception) -> None:
    """Tell apart the errors that aren't the commit's bug."""
    functions = {frame.name for frame in traceback.extract_tb(error.__traceback__)}
    if isinstance(error, ValueError | NotImplementedError) and "create_engine_config" in functions:
        untestable(f"this commit refuses the configuration: {error}")
    if str(error).startswith("Free memory on device"):
        fault(str(error))
