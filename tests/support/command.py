"""The real command, as a process of its own."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

from .forking import forked

PROGRAM = [sys.executable, "-m", "bisectbot"]
_TIMEOUT = 240


@dataclass
class Done:
    status: int
    out: str
    err: str

    def __post_init__(self):
        assert "bisectbot itself failed" not in (self.err or ""), self.err

    @property
    def json(self):
        return json.loads(self.out)


def start(*words, program=PROGRAM, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*program, *map(str, words)], text=True, errors="replace", **(pipes | options))


def finish(process, timeout=_TIMEOUT):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Done(process.returncode, out, err)


def bisectbot(*words, **options):
    return finish(start(*words, **options)) if options else Done(*forked(words, _TIMEOUT))


def search(repo, *words, good="good", bad="bad"):
    """The arguments of a `run --json` on this repository."""
    return ["run", "--repo", repo.path, "--good", good, "--bad", bad, "--json", *words]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
