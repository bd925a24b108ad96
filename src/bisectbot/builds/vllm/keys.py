"""The cache keys of vLLM's commits, and which of them have a wheel."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...history.contents import Parents, fingerprints
from ...history.repository import Repository
from ...history.revisions import releases
from ..environments import CommitEnvironments, Requirements, name_of
from .cuda12 import is_cuda_12_variant
from .wheel_site import FIRST_WHEEL
from .wheels import TaggedRelease


@dataclass(frozen=True)
class Contents:
    native: str
    requirements: Requirements
    environment: str  # its key
    torch: str  # what the native code is compiled against


class Survey:
    """What the commits seen so far hold. Jobs call this from their own threads."""

    def __init__(
        self, repository: Repository, environments: CommitEnvironments, pins: Sequence[str], inputs: Sequence[str]
    ) -> None:
        self.inputs = inputs
        self._repository = repository
        self._environments = environments
        self._pins = sorted(pins)
        self._lock = threading.RLock()
        self._contents: dict[str, Contents] = {}
        self._recent: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._releases: dict[tuple[str, str], list[TaggedRelease]] | None = None

    def contents(self, commits: Parents) -> dict[str, Contents]:
        with self._lock:
            if not self._contents.keys() >= commits.keys():
                found = self._read(commits)
                for sha, commit in self._repository.commits(found.keys() - self._contents.keys()).items():
                    if commit.time >= FIRST_WHEEL:
                        self._recent[found[sha].native, found[sha].torch].append(sha)
                self._contents |= found
            return {sha: self._contents[sha] for sha in commits}

    def at(self, commit: str) -> Contents:
        return self.contents({commit: ()})[commit]

    def releases_like(self, native: str, torch: str) -> list[TaggedRelease]:
        return self._all_releases().get((native, torch), [])

    def releases_with(self, torch: str) -> list[TaggedRelease]:
        return [one for (_, own), found in self._all_releases().items() if own == torch for one in found]

    def _all_releases(self) -> dict[tuple[str, str], list[TaggedRelease]]:
        with self._lock:
            if self._releases is None:
                self._releases = defaultdict(list)
                tags = self._repository.tags()
                versions = {tags[tag]: version for version, tag in releases(self._repository).items()}
                order = list(self._repository.commits(versions))
                # Each release stands in as the next one's parent, so that git compares them all in one run.
                for sha, found in self._read({sha: order[:n][-1:] for n, sha in enumerate(order)}).items():
                    if not is_cuda_12_variant(found.torch):  # the index has only the default variant
                        self._releases[found.native, found.torch].append(TaggedRelease(str(versions[sha]), sha))
            return self._releases

    def commits_like(self, native: str, torch: str) -> list[str]:
        """Those recent enough for the per-commit site."""
        return self._recent.get((native, torch), [])

    def _read(self, commits: Parents) -> dict[str, Contents]:
        native = fingerprints(self._repository, commits, self.inputs)
        requirements, keys = self._environments.requirements.at_each(commits), self._environments.keys(commits)
        pinned = " ".join(pin for pin in self._pins if name_of(pin) == "torch")
        by_key = {keys[sha]: own for sha, own in requirements.items()}
        torches = {key: pinned or own.torch or own.key(self._pins) for key, own in by_key.items()}
        return {sha: Contents(native[sha], requirements[sha], keys[sha], torches[keys[sha]]) for sha in commits}
