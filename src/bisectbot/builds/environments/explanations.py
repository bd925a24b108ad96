"""Read uv's explanation of why there is no solution."""

import re
from collections.abc import Collection

from packaging.requirements import Requirement

from .lines import name_of, parsed

# As in torch==2.8.0, mistral-common[opencv]>=1.5,<2 and triton{sys_platform == 'linux'}==3.4.0.
_REQUIREMENT = r"[A-Za-z0-9][\w.-]*(?:\[[^]]*\])?(?:\{[^}]*\})?(?:[<>=!~]=*[\w.+*!-]+,?)*"
_DEPENDENCIES = re.compile(
    rf"depends? on ({_REQUIREMENT})(?: and ({_REQUIREMENT})(?=[,.]?(?: we | which |$)|(?<=[,.]) ))?"
)
_FAILED_SOURCE = re.compile(r"Failed to (?:download and build|build|download|read|fetch) `([\w.-]+)(==| @ )([^`]+)`")


def dependencies_in(explanation: str) -> list[Requirement]:
    """What other packages are said to require."""
    texts = [text for pair in _DEPENDENCIES.findall(explanation) for text in pair if text]
    found = (parsed(re.sub(r"\{.*?\}", "", text).rstrip(",.")) for text in dict.fromkeys(texts))
    return [one for one in found if one and one.name not in ("Python", "one")]  # "depends on one of: ..."


def names_in(explanation: str, among: Collection[str]) -> list[str]:
    """Those of these packages that it mentions, in its order."""
    words = re.findall(r"[A-Za-z0-9][\w.-]*", re.sub(r"\{.*?\}|no (matching )?wheels?\b", " ", explanation))
    return [name for name in dict.fromkeys(name_of(word.rstrip(".")) for word in words) if name in among]


def failed_build(explanation: str) -> tuple[str, str] | None:
    """The name and version of a release that has no wheel, and whose source doesn't build."""
    found = _FAILED_SOURCE.search(explanation)
    return (name_of(found[1]), found[3]) if found and found[2] == "==" and "build" in found[0] else None


def failed_url(explanation: str) -> Requirement | None:
    found = _FAILED_SOURCE.search(explanation)
    return parsed(f"{found[1]} @ {found[3]}") if found and found[2] != "==" else None


def is_unknown(name: str, explanation: str) -> bool:
    return f"{name} was not found in the" in explanation


def blames_python(explanation: str) -> bool:
    return bool(re.search(r"\bPython\b", explanation) or failed_build(explanation))
