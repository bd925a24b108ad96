"""The reporter's GPU and build, and what this machine lacks."""

import platform
import re
from collections.abc import Iterator, Sequence

from packaging.version import Version

from ..probe.needs import gpus_needed
from ..probe.probe import Probe
from ..serving.line import ServeLine
from ..shrink.fitting import PROPOSAL, Room
from ..system.gpus import Gpu
from .findings import ReportFinding, first_in, found_in
from .posts import Post
from .searches import ProposedSearch
from .settings import settings_of

_CAPABILITIES = {
    "7.0": r"V100S?",
    "7.5": r"T4|(?:RTX ?)?20[678]0 ?Ti|RTX ?20[678]0",
    "8.0": r"A100|A800|A30",
    "8.6": r"A10G?|A16|A40|(?:RTX ?)?A[2456]000|RTX ?30[5-9]0|3090",
    "8.9": r"L4|L20|L40S?|RTX ?40[6-9]0D?|4090D?|RTX ?[456]000 Ada",
    "9.0": r"H100|H200|H800|H20|GH200",
    "10.0": r"G?B200|B100",
    "10.3": r"G?B300",
    "12.0": r"RTX ?50[6-9]0|5090|RTX PRO 6000",
    "12.1": r"GB10",
}
_NOT_NVIDIA = r"MI[23]\d\d[AX]?|Radeon|Gaudi ?\d?|TPU|Ascend|910B"
_NAME = re.compile(
    rf"(?:(?<![\w.:=/-])|(?<=\dx))(?:{'|'.join(_CAPABILITIES.values())}|{_NOT_NVIDIA})(?!\w|\.\d)", re.I | re.A
)
_LISTED = re.compile(
    r"GPU(?: 0| models and configuration {0,20}): {0,4}(?:GPU 0: ?)?(?!Could not)(\w[\w ()-]{2,60})", re.A
)
_ROCM = re.compile(r"ROCM (?:Version|used to build PyTorch) *: *\d|\+rocm|\brocm/vllm|\[rocm\]|\bon rocm\b", re.I)
_SOURCE = r"from (?:the )?source|source[ -](?:build|install)|(?:own|local) build|pip install -e|源码"
_ARCHITECTURES = re.compile(r"(?:CUDA Archs: ?|TORCH_CUDA_ARCH_LIST=[\"']?)(\d[\d. ;af+PTX]{2,200})")
_ARM = re.compile(r"\b(?:aarch64|arm64)\b")


def gpu_in(posts: Sequence[Post]) -> ReportFinding | None:
    for post in (post for post in posts if post.by_reporter):
        if listed := _LISTED.search(post.text):
            return found_in(post, "gpu", listed[1].strip(), listed)
        named = {match[0].upper(): match for match in _NAME.finditer(post.prose)}
        if len(named) == 1:  # of two, either may be the one that works
            return found_in(post, "gpu", *named.popitem())
    return None


def source_build_in(posts: Sequence[Post]) -> ReportFinding | None:
    return first_in((post for post in posts if post.may_be_by_reporter), _SOURCE, "build", "source build")


def build_warnings(report: Post, gpu: ReportFinding | None) -> Iterator[str]:
    """Only for a source build: a wheel ignores the list, and NVIDIA's images set it anyway."""
    yield "The reporter built from source. If that version's wheel works, compare the two with `bisectbot env`."
    listed = _ARCHITECTURES.search(report.text)
    capability = capability_of(gpu.value) if gpu else None
    if gpu and capability and listed and str(capability) not in re.findall(r"\d+\.\d", listed[1]):
        yield f"The source build's TORCH_CUDA_ARCH_LIST lacks {capability}, which the {gpu.value} has."


def platform_warnings(report: Post) -> Iterator[str]:
    if _ROCM.search(report.text):
        yield "The report is from ROCm. bisectbot builds vLLM for CUDA or the CPU, where the bug may not show."
    if _ARM.search(report.text) and not _ARM.search(platform.machine()):
        yield f"The report is from aarch64, and this machine is {platform.machine()}. The bug may not show here."


def capability_of(name: str) -> Version | None:
    known = (number for number, names in _CAPABILITIES.items() if re.search(rf"\b(?:{names})\b", name, re.I))
    return next(map(Version, known), None)


def shortfalls(theirs: ReportFinding | None, search: ProposedSearch, gpus: Sequence[Gpu]) -> Iterator[str]:
    """What a probe needs, `run` says itself before it builds anything."""
    if theirs:
        capability = capability_of(theirs.value)
        alike = (gpu.capability == capability or theirs.value.lower() in gpu.name.lower() for gpu in gpus)
        if not any(alike):
            known = f" (compute capability {capability})" if capability else ""
            ours = f"has {gpus[0].name} (compute capability {gpus[0].capability})" if gpus else "has no GPU"
            yield f"The report's GPU is {theirs.value}{known}, and this machine {ours}. The bug may not show here."
    if search.server:
        settings = settings_of(search.server.options, {})
        if (count := gpus_needed(Probe("", ()), settings)) > len(gpus):
            yield f"The server needs {count} GPUs, and this machine has {len(gpus) or 'none'}."
        if gpus:
            room = Room(len(gpus), max(gpu.free_gb for gpu in gpus) * 1e9)
            if why := room.why_too_small(ServeLine(search.server.shell_text()), None):
                yield PROPOSAL if count > len(gpus) else f"The server can't run here: {why}. {PROPOSAL}"
