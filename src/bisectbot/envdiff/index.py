"""What the package index offers, for this platform and Python."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from packaging.version import Version

from ..builds.environments.pythons import RUNNING
from ..builds.environments.releases import list_releases
from ..builds.environments.resolver import ResolverInput, solve
from ..builds.environments.uv_runner import Uv

OpenUv = Callable[[], AbstractContextManager[Uv]]


def lacking(open_uv: OpenUv, requirements: Sequence[str]) -> list[str]:
    """Those that it has no release for. Where it has them all, one question settles that."""

    def among(uv: Uv, lines: Sequence[str]) -> list[str]:
        if not lines or solve(uv, ResolverInput(RUNNING, tuple(lines), dependencies=False)).ok:
            return []
        half = len(lines) // 2
        return among(uv, lines[:half]) + among(uv, lines[half:]) if half else list(lines)

    with open_uv() as uv:
        return among(uv, requirements)


def releases_between(open_uv: OpenUv, name: str, one: Version, other: Version) -> list[Version]:
    """From one towards the other, without either. Yanked releases and pre-releases are left out."""
    low, high = sorted(Version(end.public) for end in (one, other))
    with open_uv() as uv:
        found = list_releases(uv, ResolverInput(RUNNING, (f"{name}>={low},<={high}",)))
    return sorted((release for release in found if low < Version(release.public) < high), reverse=one > other)
