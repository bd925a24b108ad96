"""Which image each commit runs in: its own, held to its first digest, or a neighbour's.

The answers are kept in the cache, where a later search and a cluster's nodes find the same ones.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import BaseModel, TypeAdapter

from ..builds.cache import Cache, Kind
from ..history.contents import Parents, fingerprints
from ..history.repository import Repository
from ..system import locks
from ..text import digest, plural
from .registry import Registry
from .templates import Reference, reference_for

# What goes into an image other than as plain source. Commits that differ in it can't share one.
_BUILT_IN = (
    *(
        "*.c",
        "*.cc",
        "*.cpp",
        "*.cu",
        "*.hip",
        "*.h",
        "*.hpp",
        "*.cuh",
        "*.inl",
        "*.pyx",
        "*.proto",
    ),
    *("*.rs", "*.go", "*.java", "*Cargo.toml", "go.mod", "*.lock", "*.cmake", "*CMakeLists.txt"),
    *("csrc", "cmake", "Makefile", "setup.py", "setup.cfg", "pyproject.toml", "requirements*"),
    *("*Dockerfile*", "*Containerfile*", "docker", "tools/install*", "tools/ep_kernels"),
)
_ANCESTORS_TO_ASK = 20
_MISSING_FOR_SECONDS = 600  # a new commit's image may be on its way
_WORTH_A_NOTICE = 50  # commits


class _Known(BaseModel):
    digest: str | None  # None: it has no image
    built_in: str  # a fingerprint
    time: int
    asked: float  # 0: it is to be asked for again
    neighbour: str | None = None  # whose image it runs in


_Records = dict[str, _Known]
_RECORDS = TypeAdapter(_Records)


@dataclass(frozen=True)
class Image:
    commit: str  # whose it is
    reference: Reference
    digest: str

    @property
    def pinned(self) -> str:
        return self.reference.at(self.digest)

    @property
    def key(self) -> str:
        return digest(self.pinned)


class ImageCatalog:
    def __init__(
        self,
        template: str,
        repository: Repository,
        cache: Cache,
        registry: Registry,
        notice: Callable[[str], None],
        inputs: Sequence[str] = (),
    ) -> None:
        """`inputs` are more files that the image's build reads."""
        self._template, self._repository, self._cache = template, repository, cache
        self._registry, self._notice = registry, notice
        self._patterns = (*_BUILT_IN, *inputs)
        self._key = f"images-{digest(template, repository.key, self._patterns)}"
        self._records: _Records = {}
        self._hopeless: set[str] = set()  # no known image fits these
        self._lock = threading.RLock()

    def images(self, commits: Parents) -> dict[str, Image | None]:
        """None for a commit that has no image, and no neighbour whose image fits it."""
        with self._lock:
            if not all(map(self._is_settled, commits)):
                with self._editing():
                    self._learn(commits)
                    for sha in commits:
                        if not self._image(sha):
                            self._records[sha].neighbour = self._neighbour(sha, commits)
                    self._hopeless |= {sha for sha in commits if not self._image(sha)}
            return {sha: self._image(sha) for sha in commits}

    def _is_settled(self, commit: str) -> bool:
        if commit not in self._records or not self._records[commit].asked:
            return False
        return commit in self._hopeless or self._image(commit) is not None

    def built_in(self, commit: str) -> str:
        return self._records[commit].built_in

    def ask_again_for_the_missing(self) -> None:
        with self._editing():
            for known in self._records.values():
                if not known.digest and known.asked < time.time() - _MISSING_FOR_SECONDS:
                    known.asked = 0.0

    def is_gone(self, image: Image) -> bool:
        """Whether the registry has dropped it. Its commits then get another."""
        if self._registry.digest(image.reference, image.digest):
            return False
        with self._editing():
            known = self._records[image.commit]
            known.digest, known.asked = None, time.time()
        return True

    def _image(self, commit: str) -> Image | None:
        own = self._records[commit]
        owner = commit if own.digest else own.neighbour
        found = self._records[owner].digest if owner else None
        return Image(owner, reference_for(self._template, owner), found) if owner and found else None

    def _learn(self, commits: Parents) -> None:
        new = [sha for sha in commits if sha not in self._records or not self._records[sha].asked]
        if not new:
            return
        if len(new) >= _WORTH_A_NOTICE:
            self._notice(f"Asking the registry which of {plural(len(new), 'commit')} have an image.")
        digests = self._registry.digests(reference_for(self._template, sha) for sha in new)
        built_in = fingerprints(self._repository, commits, self._patterns)
        about = self._repository.commits(new)
        for sha, found in zip(new, digests, strict=True):
            known = _Known(digest=found, built_in=built_in[sha], time=about[sha].time, asked=time.time())
            if sha in self._records:  # its earlier runs were in that one's image
                known.neighbour = self._records[sha].neighbour
            self._records[sha] = known
        if any(digests):
            self._hopeless.clear()

    def _neighbour(self, commit: str, commits: Parents) -> str | None:
        """The nearest ancestor's image that fits, or else the nearest in time."""
        own = self._records[commit]

        def fits(sha: str) -> bool:
            return bool(self._records[sha].digest) and self._records[sha].built_in == own.built_in

        parent = next(iter(commits[commit]), "")
        if parent in commits:
            inherited = self._image(parent)
            ancestors = [inherited.commit] if inherited else []
        else:
            ancestors = self._ancestors(commit)
        nearest = next(filter(fits, ancestors), None)
        others = filter(fits, self._records)
        return nearest or min(others, key=lambda sha: abs(self._records[sha].time - own.time), default=None)

    def _ancestors(self, commit: str) -> list[str]:
        """Back to the first that is known to have an image."""
        words = "rev-list", "--first-parent", "--skip=1", f"--max-count={_ANCESTORS_TO_ASK}", commit
        line = []
        for sha in self._repository.git(*words).split():
            line.append(sha)
            if sha in self._records and self._records[sha].digest:
                break
        self._learn({sha: line[number + 1 : number + 2] for number, sha in reversed(list(enumerate(line)))})
        return line

    @contextmanager
    def _editing(self) -> Iterator[None]:
        label = f"the digests of {self._template}"
        with self._lock, self._cache.growing(Kind.RUNTIME, self._key, label) as folder:
            path = folder / "commits.json"
            with locks.exclusive(folder / "commits.lock"):
                if path.exists():
                    self._records |= _RECORDS.validate_json(path.read_bytes())
                yield
                path.with_suffix(".draft").write_bytes(_RECORDS.dump_json(self._records))
                path.with_suffix(".draft").replace(path)
