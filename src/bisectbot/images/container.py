"""Start a command in an image, with only the folders and variables that it is meant to have.

The image needs nothing but /bin/sh. Folders keep the paths that they have on this machine.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..system.containers import Entered
from ..system.gpus import Gpu
from ..system.sandbox import Sandbox
from ..system.shell_variables import shaping_variables
from ..system.untrusted import remove_tree
from .logins import login_files
from .runtimes import Mount, Runtime, Start

# Of the shell's variables, these and vLLM's own go in. Others would name this machine's paths.
_FOR_THE_COMMAND = re.compile(
    r"(?i:(https?|all|no)_proxy)|TZ|TERM|NO_COLOR|HF_(TOKEN|ENDPOINT|HUB_(OFFLINE|\w+_TIMEOUT))"
    r"|TRANSFORMERS_OFFLINE|OMP_NUM_THREADS|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|SLURM_JOB_ID"
)
# A container may be able to read its runtime's variables, so these hold no login.
_FOR_THE_RUNTIME = re.compile(
    r"PATH|HOME|USER|LOGNAME|LD_LIBRARY_PATH|XDG_\w+_(DIR|HOME)|DBUS_SESSION_BUS_ADDRESS"
    r"|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)|CONTAINERS_\w*CONF"
    r"|(APPTAINER|SINGULARITY)_(TMPDIR|CONFIGDIR|CACHEDIR)"
)
_THE_IMAGES_OWN = re.compile(r"/(usr|s?bin|lib\w*|etc)(/.*)?")
_OURS = Path(__file__).parents[1]
# Docker's daemon would keep a container alive after we were killed. The pipe closes when we end.
# It is first opened for writing too, or the open would wait for ever if we have ended already.
_START = """\
: > {folder}/started
exec 8<> {folder}/lifeline 9< {folder}/lifeline 8>&-
( {{ read _ <&9; kill -KILL $$; }} > /dev/null 2>&1 & )
exec 9<&-
{exports}
exec "$@"
"""


@dataclass(frozen=True)
class ImageContainer:
    runtime: Runtime
    image: str
    workload_text: str = ""  # the variables that it reads go in too
    amd_gpus: bool = False
    gpus: Sequence[Gpu] = ()

    def with_gpus(self, gpus: Sequence[Gpu]) -> "ImageContainer":
        return replace(self, gpus=gpus)

    def gpu_numbers(self, gpus: Sequence[Gpu]) -> list[str]:
        return self.runtime.gpu_numbers(gpus)

    @contextmanager
    def entered(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        sandbox: Sandbox,
        writable: Sequence[Path],
        cwd: Path | None,
        terminal: bool,
    ) -> Iterator[Entered]:
        private = Path(tempfile.mkdtemp(prefix="bisectbot-")).resolve()
        folder, scratch, empty = (private / name for name in ("start", "scratch", "empty"))
        for one in (folder, scratch, empty):
            one.mkdir()
        os.mkfifo(folder / "lifeline")
        lifeline = os.open(folder / "lifeline", os.O_RDWR)
        try:
            # In a file, since every user of this machine can read a command line.
            exports = _exports(self._inherited(sandbox) | dict(variables))
            script = _START.format(folder=shlex.quote(str(folder)), exports=exports)
            (folder / "start.sh").write_bytes(os.fsencode(script))
            mounts = _mounts(sandbox, [*writable, folder], cwd, empty)
            start = Start(
                self.image,
                private.name,
                mounts,
                cwd or Path("/"),
                scratch,
                self.gpus,
                self.amd_gpus,
                terminal,
            )
            words = [*self.runtime.run(start), str(folder / "start.sh"), *command]
            own = {name: value for name, value in sandbox.offered.items() if _FOR_THE_RUNTIME.fullmatch(name)}
            yield Entered(words, own, folder / "started")
        finally:
            os.close(lifeline)
            self.runtime.stop(private.name)
            remove_tree(private)

    def _inherited(self, sandbox: Sandbox) -> dict[str, str]:
        shell = sandbox.inherited()
        chosen = {name: value for name, value in shell.items() if _FOR_THE_COMMAND.fullmatch(name)}
        chosen |= shaping_variables(shell, self.workload_text)
        if "VLLM_HOST_IP" in shell:  # the container runs on this machine
            chosen["VLLM_HOST_IP"] = shell["VLLM_HOST_IP"]
        # The image has no entry for our user, and torch asks for a name.
        return dict.fromkeys(("USER", "LOGNAME"), shell.get("USER", "bisectbot")) | chosen


def _exports(variables: Mapping[str, str]) -> str:
    named = [name for name in variables if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]
    return "\n".join(f"export {name}={shlex.quote(variables[name])}" for name in named)


def _mounts(sandbox: Sandbox, writable: Sequence[Path], cwd: Path | None, empty: Path) -> list[Mount]:
    """Each folder before what lies in it. Links are followed, so none may be tested code's."""
    mounts: dict[Path, Mount] = {}
    for path in writable:
        path.mkdir(parents=True, exist_ok=True)
    shown = [path for path in sandbox.shown if os.access(path, os.F_OK) and _may_cover(path)]
    for path in (*shown, *writable):
        mounts[path.resolve()] = Mount(path.resolve(), path.resolve(), path in writable)
    for path in (*shown, *writable):
        if not any(path.is_relative_to(target) for target in mounts):  # it is named through a link
            mounts[path] = replace(mounts[path.resolve()], target=path)
    # We run git in the checkout, and git runs the programs that its folder's settings name.
    if cwd and (cwd / ".git").is_file() and not (cwd / ".git").is_symlink():
        mounts[cwd / ".git"] = Mount(cwd / ".git", cwd / ".git")
    secrets = [path.resolve() for path in (*sandbox.hidden, *login_files(sandbox.offered))]
    for secret in (path for path in secrets if os.access(path, os.F_OK)):
        for mount in [one for one in mounts.values() if secret.is_relative_to(one.source)]:
            target = mount.target / secret.relative_to(mount.source)
            mounts[target] = Mount(empty if secret.is_dir() else Path(os.devnull), target)
    return [mounts[target] for target in sorted(mounts)]


def _may_cover(path: Path) -> bool:
    """A probe that names /usr/bin/env means the image's."""
    real = path.resolve()
    return real.is_relative_to(_OURS) or not _THE_IMAGES_OWN.fullmatch(str(real))
