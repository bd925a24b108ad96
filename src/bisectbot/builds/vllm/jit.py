"""What vLLM needs to compile kernels while it runs, even from a wheel. Triton and FlashInfer both do that."""

import importlib.metadata
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system import untrusted
from ...system.gpus import Gpu
from ...text import digest
from .. import compilers, prerequisites
from ..cache import Facts, Kind
from ..environments import name_of
from ..recipe import BuildJob, Environment, ReadyCheckout
from . import toolkits

_FLASHINFER = "flashinfer-python"
_HEADERS_FROM = (_FLASHINFER, "apache-tvm-ffi")  # the packages whose files FlashInfer compiles
_SOURCES = (".py", ".cu", ".cuh", ".cc", ".cpp", ".h", ".hpp", ".inc", ".inl", ".jinja")
_WHERE_THEY_ARE = """
from importlib.util import find_spec
for spec in filter(None, map(find_spec, ["flashinfer", "tvm_ffi"])):
    for folder in spec.submodule_search_locations or ():
        print("sources:", folder)
"""
_OLDEST_GCC = Version("9")


def missing_for_triton(include: str, variables: Mapping[str, str]) -> list[str]:
    """Triton compiles a small C extension for each kernel. `include` is the Python's folder of headers."""
    candidates = variables["CC"].split()[:1] if variables.get("CC") else ["gcc", "clang"]
    found = any(compilers.program_exists(name, variables.get("PATH")) for name in candidates)
    missing = [] if found else candidates[:1]
    if not Path(include, "Python.h").exists():
        missing.append("Python.h")
    return missing


def require_for_triton(include: str, variables: Mapping[str, str]) -> None:
    prerequisites.require(missing_for_triton(include, variables), "Triton, which compiles kernels while vLLM runs,")


def with_flashinfer(
    prepared: ReadyCheckout, job: BuildJob, environment: Environment, gpus: Sequence[Gpu], variables: Mapping[str, str]
) -> ReadyCheckout:
    """Without an nvcc, vLLM crashes at its start or silently does without FlashInfer. Either would blame a commit."""
    packages, torch = environment.facts["packages"], environment.facts["torch"]
    if _FLASHINFER not in packages:
        return prepared
    chosen, path = {}, tuple[Path, ...]()
    try:
        for_these = {**variables, "TORCH_CUDA_ARCH_LIST": " ".join(str(gpu.capability) for gpu in gpus)}
        toolkit, compiler = toolkits.choose(job, Version(torch["cuda"]), _OLDEST_GCC, for_these, bool(environment.root))
        chosen, path = toolkit.variables(compiler), (toolkit.root / "bin",)
    except MachineFault as error:
        if "flashinfer-jit-cache" not in packages:  # which holds the kernels, compiled already
            raise MachineFault(f"FlashInfer compiles kernels while vLLM runs. {error}") from error

    version = packages[_FLASHINFER]
    if environment.root:
        python_path = sources = [_at_a_fixed_path(job, environment, environment.root)]
    else:
        python_path, sources = [], _installed_folders(job, environment.python)
    # FlashInfer trusts a kernel that is newer than its source. So the kernels serve only these very files.
    key = "flashinfer-" + digest(version, _file_stamps(sources), torch["version"], chosen, job.cold)
    kernels = job.held.enter_context(job.cache.growing(Kind.RUNTIME, key, f"FlashInfer {version}'s kernels"))
    return replace(
        prepared,
        variables=prepared.variables | chosen | {"FLASHINFER_WORKSPACE_BASE": str(kernels)},
        path=(*prepared.path, *path),
        python_path=(*prepared.python_path, *python_path),
        writable=(*prepared.writable, kernels),
    )


def _at_a_fixed_path(job: BuildJob, environment: Environment, root: Path) -> Path:
    """FlashInfer compiles again whenever the path of its sources changes.

    So all environments that have the same files, by the hashes that their wheels list, use one copy.
    """
    folders = [str(folder) for folder in root.glob("lib/*/site-packages")]
    files = [
        file
        for installed in importlib.metadata.distributions(path=folders)
        if name_of(installed.name) in _HEADERS_FROM
        for file in installed.files or ()
        if ".." not in file.parts and file.suffix != ".pyc"
    ]
    pins = [pin for pin in environment.facts["resolution"]["pins"] if name_of(pin) in _HEADERS_FROM]

    def make(folder: Path) -> Facts:
        for file in files:
            source = Path(str(file.locate()))
            if untrusted.is_file(root, source):
                shutil.copy2(source, untrusted.to_write(folder, folder / file))
        return {"label": ", ".join(pins)}

    # An installer adds files of its own to the metadata's folder.
    own = [file for file in files if not file.parts[0].endswith(".dist-info")]
    hashes = sorted((str(file), file.hash.value if file.hash else "") for file in own)
    return job.use(Kind.TOOL, f"flashinfer-{digest(pins, hashes, environment.facts['version'])}", make).path


def _installed_folders(job: BuildJob, python: Path) -> list[Path]:
    printed = job.run([python, "-c", _WHERE_THEY_ARE]).output
    return [Path(folder) for folder in re.findall(r"^sources: (.*)$", printed, re.M)]


def _file_stamps(folders: Sequence[Path]) -> list[tuple[str, int, int]]:
    """Links are followed, since an editable FlashInfer reaches its sources through them."""
    stamps = []
    for folder in folders:
        for parent, _, names in os.walk(folder, followlinks=True):
            for path in (Path(parent, name) for name in names):
                if path.suffix in _SOURCES and path.exists():
                    status = path.stat()
                    stamps.append((str(path), status.st_size, status.st_mtime_ns))
    return sorted(stamps)
