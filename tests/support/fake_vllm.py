"""A tiny project in vLLM's shape, and a machine on which the real vLLM recipe builds it in a second or two.

    with machine(tmp_path, monkeypatch) as lab:
        repo = history(tmp_path / "vllm", 6, lambda n: kernel(2) if n == 4 else {})
        probe = lab.probe("assert vllm.native() == 1")

In a probe, `vllm.native()` is the number compiled into the library, `vllm.architectures()` the TORCH_CUDA_ARCH_LIST
that it was compiled for, and `vllm.python()` the number in its Python. `transformers` has a `__version__`.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from . import fake_gpus
from .command import script
from .package_index import Index, wheel
from .repositories import Repo, git

DAY = 86_400
START = 1_730_000_000  # when the first commit was made; each later one is an hour on

_SETUP = """\
import os, sys

assert sys.argv[1:3] == ["build_ext", "--inplace"]
cuda = os.environ["VLLM_TARGET_DEVICE"] == "cuda"
architectures = os.environ["TORCH_CUDA_ARCH_LIST"] if cuda else "cpu"
flags = ["-fPIC", f'-DARCHITECTURES="{architectures}"']
flags += os.environ.get("CFLAGS", "").split()
if "FAKE_COMPILES" in os.environ:
    if os.spawnvp(os.P_WAIT, "cmake", ["cmake", "--build", "."]):  # bisectbot stops here when it only configures
        sys.exit(1)
    with open(os.environ["FAKE_COMPILES"], "a") as log:
        print(os.environ.get("CUDACXX", "gcc"), file=log)
for command in (
    ["ccache", "gcc", *flags, "-c", "csrc/kernel.c", "-o", "kernel.o"],
    ["gcc", "-shared", "-nostdlib", "kernel.o", "-o", "vllm/_C.abi3.so"],
):
    if os.spawnvp(os.P_WAIT, command[0], command):
        sys.exit(1)
"""
_KERNEL = """\
int value(void) {{ return {value}; }}
const char *architectures(void) {{ return ARCHITECTURES; }}
"""
_PACKAGE = """\
import ctypes

from ._version import __version__
from .model import python

try:
    _C = ctypes.CDLL(f"{__path__[0]}/_C.abi3.so")
    _C.architectures.restype = ctypes.c_char_p
except OSError as error:  # vLLM only warns, too
    print("WARNING: failed to import vllm._C:", error)


def native():
    return _C.value()


def architectures():
    return _C.architectures().decode()
"""
_TORCH = """\
from types import SimpleNamespace

__version__ = "{version}"
version = SimpleNamespace(cuda={cuda!r})
_C = SimpleNamespace(_GLIBCXX_USE_CXX11_ABI=False, _cuda_getArchFlags=lambda: "{architectures}")
"""


def kernel(value):
    """A change of the native code. `value` is a C expression."""
    return {"csrc/kernel.c": _KERNEL.format(value=value)}


def model(value):
    """A change of the Python."""
    return {"vllm/model.py": f"def python():\n    return {value!r}\n"}


def requirements(*common, torch="2.4.0"):
    """A change of the environment."""
    return {
        "requirements-common.txt": "\n".join(common or ["transformers >= 4.43"]) + "\n",
        "requirements-cuda.txt": f"-r requirements-common.txt\n\ntorch == {torch}  # pinned\n",
        "requirements-cpu.txt": f"-r requirements-common.txt\n\ntorch == {torch}+cpu\n",
    }


def first_files():
    return {
        "setup.py": _SETUP,
        "CMakeLists.txt": "project(stand_in)\n",
        ".gitignore": "*.so\n*.o\n__pycache__\nvllm/_version.py\nvllm/commit_id.py\n",
        "vllm/__init__.py": _PACKAGE,
        "vllm/scripts.py": "import vllm\n\n\ndef main():\n    print(vllm.__version__)\n",
        **kernel(1),
        **model(1),
        **requirements(),
    }


def history(path, count, files=lambda number: {}, tags=None):
    """Commits 0 (tag `good`) to `count` (tag `bad`). Each adds a page of docs, and whatever `files` gives."""
    repo = Repo(path)
    for number in range(count + 1):
        changes = {f"docs/{number}.md": "text\n", **files(number)}
        repo.commit(first_files() | changes if number == 0 else changes, tag={0: "good", count: "bad"}.get(number))
    repo.save()
    for name, number in (tags or {}).items():
        git(repo.path, "tag", name, repo[number])
    return repo


def torch_files(version, cuda="12.1", architectures="sm_80 sm_86 sm_90"):
    return {"torch/__init__.py": _TORCH.format(version=version, cuda=cuda, architectures=architectures)}


def vllm_wheel(repo, number, version, changes=None, architectures="8.0 8.6 8.9 9.0", **naming):
    """The name and bytes of a wheel really compiled from this commit, with `changes` made to its files first."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        git(repo.path, "archive", f"--output={folder / 'source.tar'}", repo[number])
        subprocess.run(["tar", "-xf", "source.tar"], cwd=folder, check=True)
        for path, text in (changes or {}).items():
            (folder / path).write_text(text)
        variables = {"PATH": os.environ["PATH"], "VLLM_TARGET_DEVICE": "cuda", "TORCH_CUDA_ARCH_LIST": architectures}
        command = [sys.executable, "setup.py", "build_ext", "--inplace"]
        subprocess.run(command, cwd=folder, env=variables | {"CCACHE_DISABLE": "1"}, check=True)
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("vllm/**/*.*")}
    return wheel("vllm", version, files | {"vllm/_version.py": f"__version__ = {version!r}\n"}, **naming)


@dataclass
class Machine:
    folder: Path
    index: Index
    gpus: fake_gpus.Gpus

    @property
    def compiles(self):
        """The compiler that each run of setup.py was given."""
        log = self.folder / "compiles"
        return log.read_text().splitlines() if log.exists() else []

    def probe(self, body, name="probe"):
        path = self.folder / f"{name}.py"
        path.write_text(f"import vllm\n{body}\n")
        return path


@contextmanager
def machine(tmp_path, monkeypatch, gpus=("9.0",)):
    """One GPU for each compute capability in `gpus`, CUDA 12.4, and a package index. With no GPU, it is a CPU build."""
    for program in ("gcc", "g++", "ccache"):
        if not shutil.which(program):
            pytest.skip(f"{program} isn't installed")
    folder = tmp_path / "machine"
    (folder / "include").mkdir(parents=True)
    (folder / "include" / "numa.h").touch()
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(folder / "include"))
    monkeypatch.setenv("FAKE_COMPILES", str(folder / "compiles"))
    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(folder / "cuda-12.4", "12.4")))
    monkeypatch.delenv("UV_CACHE_DIR", raising=False)
    with Index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        _stock(index)
        yield Machine(folder, index, fake_gpus.install(folder / "bin", monkeypatch, *gpus))


def _stock(index):
    long_ago = START - 100 * DAY
    for version in ("2.4.0", "2.5.1"):
        index.add(*wheel("torch", version, torch_files(version)), long_ago)
    for version, uploaded in (("4.43.0", long_ago), ("4.45.0", START - DAY), ("4.46.2", START + 30 * DAY)):
        files = {"transformers/__init__.py": f"__version__ = {version!r}\n"}
        index.add(*wheel("transformers", version, files), uploaded)
    for name in ("cmake", "ninja"):
        index.add(*wheel(name, "3.30", {f"{name}-3.30.data/scripts/{name}": "#!/bin/sh\n"}), long_ago)
    for name in ("packaging", "setuptools", "setuptools_scm", "wheel", "jinja2"):
        index.add(*wheel(name, "1.0"), long_ago)


def own_environment(folder, torch="2.4.0", **facts):
    """A user's environment with torch and the build tools, for `python:`. Returns its Python and site-packages."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    with zipfile.ZipFile(io.BytesIO(wheel("torch", torch, torch_files(torch, **facts))[1])) as archive:
        archive.extractall(packages)
    for name in ("cmake", "ninja"):
        script(folder / "bin" / name, "")
    return folder / "bin" / "python", packages
