"""A real Ray cluster on one machine.

Ray asks outside addresses as it starts, so the nodes and every client live in a network namespace with nothing but
loopback. Each node sees an empty folder in place of the driver's and the other nodes'.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from . import fake_gpus
from .command import PROGRAM, wait_until

ADDRESS = "127.0.0.1:6379"
_AS_ROOT = [] if os.getuid() == 0 else ["--user", "--map-root-user"]
_ISOLATE = ["unshare", *_AS_ROOT, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled", "RAY_memory_monitor_refresh_ms": "0"}
# For a machine that is busy with other tests.
_PATIENT = {
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_raylet_start_wait_time_s": "60",
}
_SMALL = [
    "--num-cpus=0",
    "--object-store-memory=80000000",
    "--node-ip-address=127.0.0.1",
    "--include-log-monitor=false",
]


class Cluster:
    def __init__(self, folder, first_process):
        self.folder, self.driver = folder, folder / "driver"
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        user = ["--user", "--preserve-credentials"] if _AS_ROOT else []
        self._enter = ["nsenter", f"--target={first_process}", *user, "--net", "--pid", "--mount"]
        self._variables = (
            _QUIET | _PATIENT | {"HOME": str(folder), "RAY_TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1"}
        )
        self._nodes = {}

    def add_nodes(self, **gpus):
        """Each node's compute capabilities, by its name. The first is the head."""
        for name in ("driver", *gpus):
            (self.folder / name).mkdir()
        for name, capabilities in gpus.items():
            fake_gpus.nvidia_smi(self.folder / name / "bin", *capabilities)
            variables = {
                "PATH": os.pathsep.join([str(self.folder / name / "bin"), os.defpath]),
                "BISECTBOT_HOME": str(self.folder / name / "home"),
                "NODE": name,
                "NODE_TOKEN": "a secret of the node's",
            }
            hide = "".join(f"mount -t tmpfs none {self.folder / other}; " for other in {"driver", *gpus} - {name})
            role = [f"--address={ADDRESS}"] if self._nodes else ["--head", "--include-dashboard=false", "--no-monitor"]
            start = [sys.executable, "-m", "ray.scripts.scripts", "start", *role, f"--num-gpus={len(capabilities)}"]
            command = [
                *self._enter,
                "unshare",
                "--mount",
                "sh",
                "-ec",
                hide + 'trap "" INT; exec "$@"',  # as `ray start &` in a script has it
                "-",
                *start,
                *_SMALL,
                "--block",
            ]
            with (self.folder / f"{name}.log").open("w") as log:
                self._nodes[name] = subprocess.Popen(command, env=self._variables | variables, stdout=log, stderr=log)
            self._await(name)  # two that start at once choose the same sockets

    def start(self, *words):
        """The real command, on the head. `process.own()` is the Python behind the wrapper."""
        variables = os.environ | self._variables | {"BISECTBOT_HOME": str(self.driver / "home")}
        variables["PYTHONFAULTHANDLER"] = "1"
        command = [*self._enter, *PROGRAM, *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, env=variables, text=True, **pipes)
        process.own = lambda: psutil.Process(process.pid).children()[0]
        return process

    def processes(self, name):
        return psutil.Process(self._nodes[name].pid).children(recursive=True)

    def kill(self, name):
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def wait(self):
        for node in self._nodes.values():
            node.wait()

    def _await(self, name):
        log = self.folder / f"{name}.log"
        wait_until(lambda: "Ray runtime started" in log.read_text() or self._nodes[name].poll() is not None, 300)
        logs = [log, *self.folder.glob("ray/session_2*/logs/raylet*.err")]
        assert self._nodes[name].poll() is None, "\n".join(path.read_text()[-2000:] for path in logs)


@contextmanager
def cluster(**gpus):
    if not find_spec("ray"):
        pytest.skip("Ray isn't installed")
    ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not ip or not shutil.which("nsenter") or subprocess.run([*_ISOLATE, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace can't be made here")
    # The first process lives until its input closes, and its end is the end of all the others.
    command = [*_ISOLATE, "sh", "-ec", f"{ip} link set lo up; echo up; read line"]
    # A short path, since Ray's sockets go there.
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        assert holder.stdout.readline() == b"up\n"
        running = Cluster(Path(folder), psutil.Process(holder.pid).children()[0].pid)
        try:
            running.add_nodes(**gpus)
            yield running
        finally:
            holder.stdin.close()
            running.wait()
