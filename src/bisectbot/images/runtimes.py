"""The command lines of Docker, Podman and Apptainer."""

import csv
import io
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import MachineFault
from ..system.gpus import Gpu
from ..system.processes import Launcher
from ..system.sandbox import Sandbox
from ..text import last_line
from .templates import is_loopback

NAMES = ("apptainer", "singularity", "podman", "docker")  # in the order of choice
# vLLM's workers talk through /dev/shm, which has 64 MB by default. This reserves nothing.
_SHARED_MEMORY = "64g"
_HOSTS = Path("/etc/hosts")
_AMD_DEVICES = ("/dev/kfd", "/dev/dri")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False

    def __str__(self) -> str:
        """All three read it as a line of CSV."""
        line = io.StringIO()
        fields = ["type=bind", f"source={self.source}", f"destination={self.target}"]
        csv.writer(line, lineterminator="").writerow(fields if self.writable else [*fields, "ro"])
        return line.getvalue()


@dataclass(frozen=True)
class Start:
    """One command's container."""

    image: str  # as `Runtime.local` names it
    name: str
    mounts: Sequence[Mount]
    cwd: Path
    scratch: Path  # an empty folder for the runtime
    gpus: Sequence[Gpu] = ()
    amd_gpus: bool = False
    terminal: bool = False


class Runtime(ABC):
    """`entry` is always the image's folder in the cache."""

    def __init__(self, program: str, shell: Mapping[str, str]) -> None:
        self.program = program
        self.tool = Launcher(sandbox=Sandbox(shell=shell))  # with the user's logins, never for tested code

    @abstractmethod
    def local(self, pinned: str, entry: Path) -> str:
        """What the runtime calls the image once it is here."""

    @abstractmethod
    def has(self, pinned: str, entry: Path) -> bool: ...

    @abstractmethod
    def pull(self, pinned: str, entry: Path) -> list[str]: ...

    @abstractmethod
    def run(self, start: Start) -> list[str]:
        """The words that come before the arguments of the image's /bin/sh."""

    def describe(self) -> str:
        """Raises if it doesn't work."""
        return self._answer("--version")

    def _answer(self, *words: str) -> str:
        done = self.tool.capture([self.program, *words])
        if done.status != 0:
            raise MachineFault(f"`{self.program} {words[0]}` fails: {last_line(done.stderr)}")
        return done.stdout

    def gpu_numbers(self, gpus: Sequence[Gpu]) -> list[str]:
        """As CUDA counts them inside."""
        return [gpu.index for gpu in gpus]

    def stop(self, name: str) -> None:  # noqa: B027 (Apptainer's containers are our own children)
        pass

    def removal(self, pinned: str) -> dict[str, object] | None:
        """For an image that lies outside the cache: its size, and the command that removes it."""
        return None


class Apptainer(Runtime):
    def local(self, pinned: str, entry: Path) -> str:
        return str(entry / "image")

    def has(self, pinned: str, entry: Path) -> bool:
        return (entry / "image").exists()

    def pull(self, pinned: str, entry: Path) -> list[str]:
        words = [self.program, "build", "--force"]
        if not os.access("/dev/fuse", os.W_OK):  # a single file would be unpacked anew for each command
            words += ["--sandbox", "--fix-perms"]
        if is_loopback(pinned.partition("/")[0]):
            words.append("--no-https")
        return [*words, self.local(pinned, entry), f"docker://{pinned}"]

    def run(self, start: Start) -> list[str]:
        words = [self.program, "--quiet", "exec", "--containall", "--no-eval", "--writable-tmpfs"]
        # A site may bind /home and its other file systems into every container.
        words += ["--no-mount", "home,cwd,hostfs,bind-paths"]
        words += ["--workdir", str(start.scratch), "--pwd", str(start.cwd)]
        hosts = [Mount(_HOSTS, _HOSTS)] if _HOSTS.exists() else []  # one of the site's, for `localhost`
        for mount in (*hosts, *start.mounts):
            words += ["--mount", str(mount)]
        if start.gpus:
            words.append("--nv")
        if start.amd_gpus:  # not --rocm, which would put this machine's libraries before the image's
            words += ["--bind", ",".join(_AMD_DEVICES)]
        return [*words, start.image, "/bin/sh"]


class Docker(Runtime):
    def local(self, pinned: str, entry: Path) -> str:
        return pinned

    def has(self, pinned: str, entry: Path) -> bool:
        return self._size(pinned) is not None

    def pull(self, pinned: str, entry: Path) -> list[str]:
        return [self.program, "pull", pinned]

    def run(self, start: Start) -> list[str]:
        words = [self.program, "run", "--rm", "--init", "--pull=never", f"--name={start.name}"]
        words += ["--network=host", f"--shm-size={_SHARED_MEMORY}", "--pids-limit=-1"]
        words += [
            "--cap-drop=ALL",
            "--security-opt=no-new-privileges",
            "--security-opt=label=disable",
        ]
        words += [*self._user, f"--workdir={start.cwd}", "--entrypoint=/bin/sh"]
        words += [f"--mount={mount}" for mount in start.mounts]
        if start.gpus:
            words += self._nvidia(start.gpus)
        if start.amd_gpus:
            words += [*(f"--device={device}" for device in _AMD_DEVICES), *self._device_groups()]
        if start.terminal:
            words += ["--interactive", "--tty"] if os.isatty(0) else ["--interactive"]
        return [*words, start.image]

    def describe(self) -> str:
        self._answer("info")  # it needs the daemon, or Podman's store
        return super().describe()

    def gpu_numbers(self, gpus: Sequence[Gpu]) -> list[str]:
        return [str(number) for number in range(len(gpus))]

    def stop(self, name: str) -> None:
        self.tool.capture([self.program, "rm", "--force", name])

    def removal(self, pinned: str) -> dict[str, object] | None:
        command = [self.program, "image", "rm", pinned]
        return {"bytes": self._size(pinned) or 0, "remove": command}

    def _size(self, pinned: str) -> int | None:
        said = self.tool.ask([self.program, "image", "inspect", "--format={{.Size}}", pinned])
        return int(said) if said and said.isdecimal() else None

    def _nvidia(self, gpus: Sequence[Gpu]) -> list[str]:
        """By UUID, since the daemon doesn't count GPUs as a Slurm job does."""
        return [f'--gpus="device={",".join(gpu.uuid for gpu in gpus)}"']

    def _device_groups(self) -> list[str]:
        return [f"--group-add={group}" for group in os.getgroups()]

    @cached_property
    def _user(self) -> list[str]:
        """What a run writes must belong to us. Under a rootless daemon, root inside is us."""
        security = self.tool.ask([self.program, "info", "--format={{.SecurityOptions}}"]) or ""
        return ["--user=0:0" if "rootless" in security else f"--user={os.getuid()}:{os.getgid()}"]


class Podman(Docker):
    def pull(self, pinned: str, entry: Path) -> list[str]:
        plain = ["--tls-verify=false"] if is_loopback(pinned.partition("/")[0]) else []
        return [self.program, "pull", *plain, pinned]

    def stop(self, name: str) -> None:
        self.tool.capture([self.program, "rm", "--force", "--time=0", name])

    def _nvidia(self, gpus: Sequence[Gpu]) -> list[str]:
        return [f"--device=nvidia.com/gpu={gpu.uuid}" for gpu in gpus]

    def _device_groups(self) -> list[str]:
        return ["--group-add=keep-groups"]

    @cached_property
    def _user(self) -> list[str]:
        return ["--user=0:0"]  # whoever started Podman


def installed_runtime(shell: Mapping[str, str] = os.environ, wanted: str = "auto") -> str | None:
    names = NAMES if wanted == "auto" else (wanted,)
    return next((name for name in names if shutil.which(name, path=shell.get("PATH"))), None)


def choose_runtime(shell: Mapping[str, str], wanted: str) -> Runtime:
    name = installed_runtime(shell, wanted)
    if name is None:
        missing = "Apptainer, Podman or Docker, and none is" if wanted == "auto" else f"{wanted}, which isn't"
        raise MachineFault(f"--image needs {missing} on PATH.")
    kind = {"docker": Docker, "podman": Podman}.get(name)
    return kind(name, shell) if kind else Apptainer(name, shell)
