"""What vLLM needs to compile kernels while it runs, even from a wheel. Triton and FlashInfer both do that."""

import importlib.metadata
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from ...errors import MachineFault
from ...system.gpus import Gpu
from ...text import digest
from .. import compilers, prerequisites
from ..cache import Facts, Kind
from ..environments import name_of
from ..recipe import Environment, Prepared, Site
from . import toolkits

_FLASHINFER = "flashinfer-python"
_HEADERS_FROM = (_FLASHINFER, "apache-tvm-ffi")  # the packages whose files FlashInfer compiles
_OLDEST_GCC = Version("9")


def missing_for_triton(include: str, variables: Mapping[str, str]) -> list[str]:
    """Triton compiles a small C extension for each kernel. `include` is the Python's folder of headers."""
    candidates = variables["CC"].split()[:1] if variables.get("CC") else ["gcc", "clang"]
    found = any(compilers.program_exists(name, variables.get("PATH")) for name in candidates)
    return candidates[:1] * (not found) + ["Python.h"] * (not Path(include, "Python.h").exists())


def require_for_triton(include: str, variables: Mapping[str, str]) -> None:
    prerequisites.require(missing_for_triton(include, variables), "Triton, which compiles kernels while vLLM runs,")


def with_flashinfer(
    prepared: Prepared, site: Site, environment: Environment, gpus: Sequence[Gpu], variables: Mapping[str, str]
) -> Prepared:
    """Without an nvcc, vLLM crashes at its start or silently does without FlashInfer. Either would blame a commit."""
    packages, torch = environment.facts["packages"], environment.facts["torch"]
    if _FLASHINFER not in packages:
        return prepared
    chosen, path = {}, tuple[Path, ...]()
    try:
        for_these = {**variables, "TORCH_CUDA_ARCH_LIST": " ".join(str(gpu.capability) for gpu in gpus)}
        toolkit, compiler = toolkits.choose(
            site, Version(torch["cuda"]), _OLDEST_GCC, for_these, bool(environment.root)
        )
        chosen, path = toolkit.variables(compiler), (toolkit.root / "bin",)
    except MachineFault as error:
        if "flashinfer-jit-cache" not in packages:  # which holds the kernels, compiled already
            raise MachineFault(f"FlashInfer compiles kernels while vLLM runs. {error}") from error

    # A pin says more than a version where it is a URL.
    pins = [pin for pin in environment.facts.get("pins", ()) if name_of(pin) in _HEADERS_FROM]
    version = packages[_FLASHINFER]
    key = "flashinfer-" + digest(version, pins or environment.python, torch["version"], chosen, site.cold)
    kernels = site.held.enter_context(site.cache.growing(Kind.RUNTIME, key, f"FlashInfer {version}'s kernels"))
    python_path = (_at_a_fixed_path(site, environment, environment.root, pins),) if environment.root and pins else ()
    return replace(
        prepared,
        variables=prepared.variables | chosen | {"FLASHINFER_WORKSPACE_BASE": str(kernels)},
        path=(*prepared.path, *path),
        python_path=(*prepared.python_path, *python_path),
        writable=(*prepared.writable, kernels),
    )


def _at_a_fixed_path(site: Site, environment: Environment, root: Path, pins: Sequence[str]) -> Path:
    """FlashInfer compiles again whenever the path of its sources changes, so all environments use one copy."""

    def make(folder: Path) -> Facts:
        for installed in importlib.metadata.distributions(path=list(map(str, root.glob("lib/*/site-packages")))):
            for file in (installed.files or ()) if name_of(installed.name) in _HEADERS_FROM else ():
                if ".." not in file.parts and (source := Path(str(file.locate()))).exists():
                    (folder / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, folder / file)
        return {"label": ", ".join(pins)}

    return site.use(Kind.TOOL, f"flashinfer-{digest(pins, environment.facts['version'])}", make).path
