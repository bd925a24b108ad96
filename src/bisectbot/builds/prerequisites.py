"""Programs and headers that a build needs, and the command that gets each."""

from collections.abc import Iterable

from ..errors import MachineFault
from ..system.processes import TOOLS
from .compilers import program_exists

# Debian's name, then Fedora's.
_PACKAGES = {
    "cc": ("gcc", "gcc"),
    "c++": ("g++", "gcc-c++"),
    "g++": ("g++", "gcc-c++"),
    "ninja": ("ninja-build", "ninja-build"),
    "go": ("golang", "golang"),
    "nvcc": ("nvidia-cuda-toolkit", "cuda-toolkit"),
    "bwrap": ("bubblewrap", "bubblewrap"),
    "numa.h": ("libnuma-dev", "numactl-devel"),
    "dnnl.h": ("libdnnl-dev", "onednn-devel"),
    "Python.h": ("python3-dev", "python3-devel"),
}


def install_command(missing: Iterable[str]) -> str:
    fedora = program_exists("dnf") and not program_exists("apt-get")
    packages = dict.fromkeys(_PACKAGES.get(name, (name, name))[fedora] for name in missing)
    return f"sudo {'dnf' if fedora else 'apt-get'} install {' '.join(packages)}"


def require(missing: Iterable[str], who: str = "The build") -> None:
    if names := list(dict.fromkeys(missing)):
        raise MachineFault(f"{who} needs {', '.join(names)}, which this machine lacks. Run: {install_command(names)}")


def require_programs(names: Iterable[str], path: str | None = None) -> None:
    require(name for name in names if not program_exists(name, path))


def has_header(compiler: str, header: str, variables: dict[str, str]) -> bool:
    flags = f"{variables.get('CPPFLAGS', '')} {variables.get('CXXFLAGS', '')}".split()
    command = [*compiler.split(), *flags, "-E", "-x", "c++", "-"]
    return TOOLS.capture(command, variables=variables, feed=f"#include <{header}>\n").status == 0
