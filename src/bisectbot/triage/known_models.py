"""The models that vLLM's own tests and docs name. People leave out parts of a name, and these have them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..history.git import git_or_none

_QUOTED_NAME = '["`][A-Za-z][A-Za-z0-9_.-]*/[A-Za-z][A-Za-z0-9_.]*-[A-Za-z0-9_.-]*[A-Za-z0-9]["`]'
_PART = re.compile(r"(?:\d+x|a)?\d+(?:\.\d+)?[bm](?![a-z])|\d+e\b|\d+(?:\.\d+)?|[a-z]+")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)b")
# These go without saying. Any other part, such as `VL` or `FP8`, makes another model.
_UNSAID = re.compile(r"instruct|it|chat|hf|small|a\d+b|\d+e|\d{4}|v|0\.\d")


def models_named_by_vllm(clone: Path) -> list[str]:
    """The most often named first, since a few of the rarest are made up. Empty if there is no such clone."""
    found = git_or_none(clone, "grep", "-ohIE", _QUOTED_NAME, "HEAD", "--", "tests", "docs", "examples") or ""
    return [name for name, _ in Counter(name.strip('"`') for name in found.split()).most_common()]


def completed(name: str, owner: str | None, known: Sequence[str]) -> str | None:
    """The known model that `name` is short for. Of a family with no size, such as Qwen2.5-VL, the smallest."""
    said = _parts(name)
    fitting: list[tuple[tuple[float, int], str]] = []
    for other in known:
        their_owner, _, their_name = other.partition("/")
        parts = _parts(their_name)
        unsaid = [part for part in parts - said if not _UNSAID.fullmatch(part)]
        size = _SIZE.fullmatch(unsaid[0]) if len(unsaid) == 1 and not any(map(_SIZE.fullmatch, said)) else None
        if said <= parts and (size or not unsaid) and owner in (None, their_owner):
            fitting.append(((float(size[1]) if size else 0, (parts - said).total()), other))
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else None


def _parts(name: str) -> Counter[str]:
    return Counter(_PART.findall(re.sub("^(?:meta|nvidia)-", "", name.lower())))
