"""How vLLM was installed, where that may be the cause."""

import re
from collections.abc import Sequence

from .cues import HEDGE
from .findings import ReportFinding, quote
from .hardware import capability_of
from .posts import Post

_SOURCE = re.compile(
    r"from (?:the )?source|source[ -](?:build|install)|(?:own|local) build|pip install -e|源码|自己编译"
)
_WHEEL = re.compile(
    r"pypi|wheel|\bwhl\b|pre-?(?:built|compiled)|pip install vllm|(?:from|via|with) pip\b(?! install -e)|"
    r"official (?:docker|image)|pip ?安装|官方镜像"
)
_ARCHITECTURES = re.compile(
    r"(?:CUDA Archs: ?|TORCH_CUDA_ARCH_LIST=[\"']?)(\d{1,2}\.\d(?:[ ;]?(?:\d{1,2}\.\d[af]?|\+PTX)){0,30})"
)
_MOST_LINES = 2000


def installs_in(posts: Sequence[Post], gpu: ReportFinding | None) -> tuple[list[ReportFinding], list[str]]:
    """Findings and warnings."""
    found: dict[str, ReportFinding] = {}
    lines = [(post, line) for post in posts for line in post.prose]
    for post, line in lines[:_MOST_LINES]:
        for way, words in (("source build", _SOURCE), ("wheel", _WHEEL)):
            if words.search(line.lower()) and not HEDGE.search(line.lower()):
                found.setdefault(way, ReportFinding("build", way, quote(line), post.number))
    warnings = []
    from_source = "source build" in found
    if from_source and "wheel" in found:
        warnings.append(
            "The thread speaks of both a wheel and a source build. If only one of them fails, the cause "
            "is a build setting and no commit: compare the two set-ups with `bisectbot env`."
        )
    capability = capability_of(gpu.value) if gpu else None
    # A wheel ignores the list, and NVIDIA's images set it whether or not anything is built.
    if from_source and gpu and capability and (listed := _ARCHITECTURES.search(posts[0].text)):
        value = f"TORCH_CUDA_ARCH_LIST={listed[1]}"
        found[value] = ReportFinding("build", value, quote(posts[0].text, *listed.span()), 0)
        if str(capability) not in re.findall(r"\d+\.\d", listed[1]):
            warnings.append(f"The source build's TORCH_CUDA_ARCH_LIST lacks {capability}, which the {gpu.value} has.")
    return list(found.values()), warnings
