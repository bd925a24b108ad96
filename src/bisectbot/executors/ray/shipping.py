"""Copy the repository to a node: a pack of what the node lacks, and then the tags."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import MachineFault
from ...history.git import git, git_bytes, repairers
from ...history.repository import Repository, without_credentials
from ...text import digest

_PIECE_BYTES = 16_000_000


@dataclass(frozen=True)
class Manifest:
    name: str
    key: str
    remotes: list[str]
    shallow_edge: list[str]
    tags: Mapping[str, str]  # releases' wheels and each commit's version follow from these

    @classmethod
    def of(cls, repository: Repository) -> "Manifest":
        remotes, tags = list(map(without_credentials, repository.remotes)), repository.tags()
        commits = set(commits_among(repository, list(tags.values())))
        tags = {name: sha for name, sha in tags.items() if sha in commits}
        return cls(repository.name, repository.key, remotes, sorted(repository.shallow_edge()), tags)


def commits_among(repository: Repository, shas: Sequence[str]) -> list[str]:
    feed = "".join(f"{sha}\n" for sha in shas)
    rows = repository.git("cat-file", "--batch-check=%(objectname) %(objecttype)", feed=feed).splitlines()
    return [sha for sha, kind in map(str.split, rows) if kind == "commit"]


def pack(repository: Repository, wanted: Sequence[str], held: Sequence[str]) -> Iterator[bytes]:
    """In pieces, so that neither side holds it all in memory."""
    feed = "".join([*(f"{sha}\n" for sha in wanted), *(f"^{sha}\n" for sha in commits_among(repository, held))])
    with tempfile.TemporaryDirectory(dir=repository.path) as folder:
        repository.git("-c", "pack.packSizeLimit=0", "pack-objects", "--quiet", "--revs", f"{folder}/sent", feed=feed)
        for path in Path(folder).glob("*.pack"):
            with path.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    yield piece


class NodeRepository(Repository):
    """A node's copy. It never fetches: the driver's path or credentials mean nothing here."""

    def __init__(self, manifest: Manifest, cache: Path) -> None:
        self.local, self.name, self.key, self.remotes = None, manifest.name, manifest.key, manifest.remotes
        # A deeper clone has new history behind commits that are here already, so it gets a copy of its own.
        self.path = cache / "repositories" / f"{self.key}-{digest(manifest.shallow_edge)}.git"
        self._tags, self._drivers_tags, self._source, self._repairing = None, manifest.tags, manifest.name, None
        self.notice = lambda _: None
        with self.lock():
            git(self.path.parent, "init", "--quiet", "--bare", "--template=", self.path)
            if manifest.shallow_edge:
                (self.path / "shallow").write_text("".join(f"{sha}\n" for sha in manifest.shallow_edge))
        repairers[self.path] = self.repair
        self._incoming = tempfile.TemporaryFile(dir=self.path)  # noqa: SIM115 (it lasts as long as we do)

    def lacking(self, shas: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those that aren't here, and the tips of what is."""
        here = set(commits_among(self, shas))
        return [sha for sha in shas if sha not in here], self.git("for-each-ref", "--format=%(objectname)").split()

    def receive(self, piece: bytes, first: bool) -> None:
        if first:
            self._incoming.seek(0)
            self._incoming.truncate()
        self._incoming.write(piece)

    def unpack(self, tips: Sequence[str]) -> None:
        self._incoming.flush()
        self._incoming.seek(0)
        with self.lock():
            # Straight from the file: a project's whole history needn't fit in memory.
            git_bytes(self.path, "index-pack", "--stdin", feed=self._incoming)
            self._incoming.truncate(0)
            self._update([f"update refs/kept/{sha} {sha}" for sha in tips])

    def take_tags(self) -> None:
        with self.lock():
            here, theirs = self.tags(), self._drivers_tags
            self._update([f"delete refs/tags/{name}" for name in here.keys() - theirs.keys()])
            self._update([f"update refs/tags/{name} {sha}" for name, sha in theirs.items() - here.items()])
            self._tags = None

    def _make_anew(self) -> None:
        shutil.rmtree(self.path)
        raise MachineFault("A node's copy of the repository was damaged. The same command sends it again.")

    def _update(self, orders: Sequence[str]) -> None:
        for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):  # from a node that was killed
            stale.unlink()
        if orders:
            self.git("update-ref", "--stdin", feed="".join(f"{order}\n" for order in orders))
