"""Bubblewrap's command line: an empty machine, with only the listed folders put into it."""

import functools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

EMPTY_HOME = "/tmp/home"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/nix/store")
# Not all of /etc, which also holds keys and the passwords of package indexes.
_IN_ETC = (
    *("ld.so.*", "alternatives", "passwd", "group", "nsswitch.conf", "os-release", "*_version"),
    *("hosts", "host.conf", "hostname", "resolv.conf", "gai.conf", "services", "protocols"),
    *("localtime", "timezone", "locale.alias", "mime.types", "fonts", "python3*", "java*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust"),
    *("nccl.conf", "libibverbs.d", "OpenCL", "nvidia"),
)
_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg", "gdrdrv", "infiniband")
_START = (
    *("bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"),
    *("--tmpfs", "/tmp", "--dir", "/var/tmp", "--dir", EMPTY_HOME),
)


def words(shown: Sequence[Path], writable: Sequence[Path], hidden: Sequence[Path], cwd: Path | None) -> list[str]:
    """Links in these paths are followed, so none may lie where tested code could have put one."""
    for folder in writable:
        folder.mkdir(parents=True, exist_ok=True)
    readable = [path for path in (*_system_folders(), *shown) if os.access(path, os.F_OK)]
    real = {path: path.resolve() for path in (*readable, *writable)}
    mounts = dict.fromkeys(_outermost([real[path] for path in readable]), "--ro-bind")
    mounts |= {real[path]: "--bind" for path in writable}
    # We run git in the checkout, and git runs the programs that its folder's settings name.
    if cwd and (cwd / ".git").is_file() and not (cwd / ".git").is_symlink():
        mounts[cwd.resolve() / ".git"] = "--ro-bind"

    line = list(_START)
    for pattern in _GPU_DEVICES:
        for device in Path("/dev").glob(pattern):
            line += ["--dev-bind-try", str(device), str(device)]
    for path, how in sorted(mounts.items()):  # a folder before what lies in it
        line += [how, str(path), str(path)]
    for link in _outermost([path for path in real if real[path] != path]):
        if _lies_in(link, mounts):
            continue
        if Path(os.path.normpath(link)) == real[link]:  # no link: `a/../b` needs only the folder `a`
            line += ["--dir", str(link.parent)]
        else:
            line += ["--symlink", str(real[link]), str(link)]
    for path in map(Path.resolve, hidden):
        if _lies_in(path, mounts) and os.access(path, os.F_OK):
            line += ["--tmpfs"] if path.is_dir() else ["--dev-bind", "/dev/null"]
            line.append(str(path))
    return [*line, "--chdir", str(cwd or "/")]


def own_failure(output: str) -> str | None:
    """Its complaint, if it couldn't set the sandbox up. It then exits with 1, as a failing probe would."""
    found = re.fullmatch(r"bwrap: (?!execvp )(.*)", output.strip())
    return found[1] if found else None


@functools.cache
def _system_folders() -> list[Path]:
    """With those that the loader searches, where a container's GPU driver may be."""
    folders = [*map(Path, _SYSTEM), *(path for name in _IN_ETC for path in Path("/etc").glob(name))]
    for settings in Path("/etc/ld.so.conf.d").glob("*.conf"):
        if os.access(settings, os.R_OK):
            lines = settings.read_text(errors="replace").splitlines()
            folders += [Path(line.strip()) for line in lines if line.startswith("/")]
    return folders


def _outermost(paths: Sequence[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not _lies_in(path, kept[-1:]):
            kept.append(path)
    return kept


def _lies_in(path: Path, folders: Collection[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)
