"""What vLLM and its libraries compile while they run, and which runs may share it.

A cache is shared between commits only if its key is the content of all that went into it. Otherwise one commit's
code could be served to another. FlashInfer's kernels (`jit.py`) and the driver's compiled PTX (`recipe.py`)
are shared by the files that they were made from.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from ...history.git import git_or_none
from ...model.variants import EAGER, PACKED
from ...system import untrusted
from ...text import digest
from ..cache import Kind
from ..recipe import BuildJob

_SHARED = {
    "TRITON_CACHE_DIR": "keyed by the kernel's source, its options, the GPU and Triton's version",
    "BISECTBOT_BYTECODE": "keyed by the module's source and Python's version",
}
_OF_ONE_COMMIT = {
    "VLLM_CACHE_ROOT": "the key of compiled models leaves out native code, and files that weren't traced",
    "VLLM_CONFIG_ROOT": "it holds state, and has no key",
    "TORCHINDUCTOR_CACHE_DIR": "its key names vLLM's operators, but doesn't cover their code",
    "TORCH_EXTENSIONS_DIR": "it goes by names and file times",
    "FLASHINFER_WORKSPACE_BASE": "it goes by file times",
    "DG_JIT_CACHE_DIR": "processes race on it, and its key holds the path of its headers",
    "NUMBA_CACHE_DIR": "it goes by file times",
    "OUTLINES_CACHE_DIR": "its key leaves out the code that made an entry",
    "TILELANG_CACHE_DIR": "its key isn't known to cover its inputs",
    "TVM_FFI_CACHE_DIR": "its key isn't known to cover its inputs",
    "CUTE_DSL_CACHE_DIR": "its key isn't known to cover its inputs",
    "CUDA_CACHE_PATH": "replaced by that of the native build, where there is one",
}
_MODELS = "vllm/model_executor/models"


def runtime_caches(job: BuildJob, environment_key: object, build_key: object) -> tuple[dict[str, str], list[Path]]:
    """The variables that lead to them, and the folders that a run may write."""

    def folder(key: str, label: str) -> Path:
        return job.held.enter_context(job.cache.growing(Kind.RUNTIME, key, label))

    # Runs of one commit side by side would race on a folder. Each has a workspace to itself.
    beside_others = (job.shortcuts, job.workspace.name) if PACKED in job.shortcuts else None
    own = folder(digest(job.commit, environment_key, build_key, beside_others), f"vLLM {job.commit[:9]}")
    variables = {name: str(own / name.lower()) for name in (*_OF_ONE_COMMIT, *_SHARED)}
    if job.cold or job.isolated:
        return variables, [own]
    environment = digest(environment_key)
    shared = folder(f"shared-{environment}", "Triton's kernels, and bytecode")
    # vLLM spends ten seconds inspecting a model's class, and keys the result by that one file.
    # A base class in another file can change it, so we key it by all the models' files.
    models = git_or_none(job.repository.path, "rev-parse", f"{job.commit}:{_MODELS}") or job.commit
    infos = folder(f"modelinfos-{environment}-{digest(models)}", "inspected models")
    of_any_commit = sorted(infos.parent.glob(f"modelinfos-{environment}-*/*.json")) if EAGER in job.shortcuts else []
    _place_model_infos(own, infos, [file for file in of_any_commit if untrusted.is_file(file.parent, file)])
    return variables | {name: str(shared / name.lower()) for name in _SHARED}, [own, shared, infos]


def _place_model_infos(own: Path, infos: Path, borrowable: list[Path]) -> None:
    """A quick start, which is only advisory, takes a copy of other commits' if this one has none."""
    place = own / "vllm_cache_root" / "modelinfos"
    if borrowable and not any(infos.glob("*.json")):
        untrusted.new_folder(own, place)
        for file in borrowable:
            with suppress(OSError):  # it has just been pruned
                shutil.copy(file, place)
    elif not place.is_symlink():
        with suppress(FileExistsError):  # another job of this commit was quicker
            untrusted.to_write(own, place).symlink_to(infos)
