"""A machine of a test's own: a network with only loopback, and processes that end with it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from .command import PROGRAM, Done, finish, wait_until

_PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
# As the first process it must reap the others' orphans, which a waiting shell does.
_FIRST = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && { sleep infinity & wait; }"


@dataclass
class Namespace:
    first_process: int
    variables: dict[str, str] = field(default_factory=dict)  # for every command in it
    daemons: list[subprocess.Popen] = field(default_factory=list)

    def start(self, *words, **options):
        enter = [
            "nsenter",
            f"--target={self.first_process}",
            "--net",
            "--pid",
            "--mount",
            f"--wd={Path.cwd()}",
        ]
        variables = os.environ | self.variables
        return subprocess.Popen([*enter, *map(str, words)], env=variables, text=True, **(_PIPES | options))

    def daemon(self, log, *words):
        with log.open("ab") as file:
            self.daemons.append(self.start(*words, stdout=file, stderr=file))

    def run(self, *words) -> Done:
        return finish(self.start(*words))

    def output(self, *words):
        done = self.run(*words)
        assert done.status == 0, done.err
        return done.out.strip()

    def bisectbot(self, *words) -> Done:
        return self.run(*PROGRAM, *words)


def inner(process):
    """What `Namespace.start` started, for which its process only waits."""
    return wait_until(psutil.Process(process.pid).children)[0]


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} isn't installed")


@contextmanager
def namespace(*programs):
    """It skips the test unless these programs are installed."""
    require("unshare", "nsenter", "setpriv", "ip", *programs)
    if os.getuid() != 0:
        pytest.skip("it needs root")
    isolate = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    words = ["setpriv", "--pdeathsig", "KILL", *isolate, "sh", "-c", _FIRST]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as outer:
        if not outer.stdout.readline():
            pytest.skip("namespaces can't be made here")
        made = Namespace(inner(outer).pid)
        try:
            yield made
        finally:
            outer.kill()
            for daemon in made.daemons:
                daemon.wait()
