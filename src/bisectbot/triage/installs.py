"""How vLLM was installed, where that may be the cause."""

import re
from collections.abc import Sequence
from itertools import islice

from .cues import HEDGE, stance_of
from .findings import ReportFinding, quote
from .hardware import capability_of
from .posts import Post, sentences_of

_SOURCE = re.compile(
    r"from (?:the )?source|source[ -](?:build|install)|(?:own|local) build|pip install -e|源码|自己编译"
)
_WHEEL = re.compile(
    r"pypi|wheel|\bwhl\b|pre-?(?:built|compiled)|pip install vllm|(?:from|via|with) pip\b(?! install -e)|"
    r"official (?:docker|image)|pip ?安装|官方镜像"
)
_CONTRAST = re.compile(r";|\b(?:but|while|whereas|however)\b|但|而")
_ARCHITECTURES = re.compile(
    r"(?:CUDA Archs: ?|TORCH_CUDA_ARCH_LIST=[\"']?)(\d{1,2}\.\d(?:[ ;]?(?:\d{1,2}\.\d[af]?|\+PTX)){0,30})"
)
_MOST_LINES = 200


def installs_in(posts: Sequence[Post], gpu: ReportFinding | None) -> tuple[list[ReportFinding], list[str]]:
    """Findings and warnings."""
    found: dict[str, ReportFinding] = {}
    lines = ((post, line) for post in posts for line in post.prose if _ways(line.lower()))
    for post, line in islice(lines, _MOST_LINES):
        for sentence in sentences_of(line):
            for part in _parts(sentence.lower()):
                if len(ways := _ways(part)) == 1 and not HEDGE.search(part):
                    stance = stance_of(part)
                    if stance or (post.may_be_by_reporter and ways == ["source build"]):
                        value = ways[0] + {"good": " works", "bad": " fails", None: ""}[stance]
                        found.setdefault(value, ReportFinding("build", value, quote(sentence), post.number))
    warnings = []
    from_source = "source build" in found or "source build fails" in found
    advice = "The cause may be a build setting and no commit: compare the two set-ups with `bisectbot env`."
    if "wheel works" in found and from_source:
        warnings.append(f"A wheel is said to work where a source build doesn't. {advice}")
    elif "source build works" in found and "wheel fails" in found:
        warnings.append(f"A source build is said to work where a wheel doesn't. {advice}")
    capability = capability_of(gpu.value) if gpu else None
    # A wheel ignores the list, and NVIDIA's images set it whether or not anything is built.
    if from_source and gpu and capability and (listed := _ARCHITECTURES.search(posts[0].text)):
        value = f"TORCH_CUDA_ARCH_LIST={listed[1]}"
        found[value] = ReportFinding("build", value, quote(posts[0].text, *listed.span()), 0)
        if str(capability) not in re.findall(r"\d+\.\d", listed[1]):
            warnings.append(f"The source build's TORCH_CUDA_ARCH_LIST lacks {capability}, which the {gpu.value} has.")
    return list(found.values()), warnings


def _ways(text: str) -> list[str]:
    return [name for name, pattern in (("source build", _SOURCE), ("wheel", _WHEEL)) if pattern.search(text)]


def _parts(sentence: str) -> list[str]:
    parts = _CONTRAST.split(sentence)
    return [piece for part in parts for piece in (re.split(r",| and ", part) if len(_ways(part)) > 1 else [part])]
