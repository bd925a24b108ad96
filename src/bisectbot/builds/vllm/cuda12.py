"""vLLM's CUDA 12 variant, for a driver that can't run CUDA 13, the default from torch 2.11 on."""

import re
from collections.abc import Mapping

from ...errors import MachineFault
from ...system import cuda_driver
from ...system.gpus import Gpu
from ...text import listed
from ..environments import CommitEnvironments, Requirements, records
from ..recipe import BuildJob

VARIANT = "cu129"
_FIRST_ON_CUDA_13 = (2, 11)
_BUILT_FOR_A_CUDA = ("torch", "torchvision", "torchaudio")
_PIN = re.compile(rf"^({'|'.join(_BUILT_FOR_A_CUDA)}) ?== ?([\d.]+)")


def is_needed(gpu: Gpu, variables: Mapping[str, str]) -> bool:
    return cuda_driver.variables_for(13, gpu, variables) is None


def switch_to_cuda_12(requirements: Requirements) -> None:
    """Ask for PyTorch's CUDA 12 builds. uv's own index is tried first, and then PyTorch's."""
    if tuple(map(int, re.findall(r"\d+", requirements.torch or "")[:2])) < _FIRST_ON_CUDA_13:
        return
    pinned = (_PIN.sub(rf"\1==\2+{VARIANT}", line) for line in requirements.lines)
    requirements.lines = {line.replace("[cu13]", "[cu12]") for line in pinned}
    # The commit names PyTorch's index only for the CPU. Its CUDA builds are in the folder beside that one.
    if index := re.search(
        r"^--extra-index-url[ =]\s*(\S+)/cpu\b", requirements.read("requirements/cpu.txt") or "", re.M
    ):
        requirements.lines.add(f"--extra-index-url {index[1]}/{VARIANT}")


def is_cuda_12_variant(torch: str) -> bool:
    return torch.endswith(f"+{VARIANT}")


def require_its_torch(job: BuildJob, environments: CommitEnvironments, gpu: Gpu) -> None:
    """Where no index has the CUDA 12 builds, a repair falls back on those for CUDA 13. That must not be remembered."""
    requirements = environments.requirements.at(job.environment_of)
    if not is_cuda_12_variant(requirements.torch or ""):
        return
    repairs = [one for one in environments.resolve(job) if one.name in _BUILT_FOR_A_CUDA]
    if lacking := [one.name for one in repairs if not is_cuda_12_variant(one.used or "")]:
        records.forget(environments.key(requirements))
        raise MachineFault(
            f"{cuda_driver.too_old(13, gpu)}. vLLM's CUDA 12 variant would do, but no index that can be reached has "
            f"{listed(lacking)} built for {VARIANT}. {cuda_driver.cure(13)} The log: {job.log}"
        )
