"""Native code from a published wheel, for the commits that have exactly that wheel's native inputs."""

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...config.settings import Wheels
from ...errors import MachineFault
from ...history.contents import blobs_at
from ...history.repository import UPSTREAM_VLLM, Repository
from ...system import logs, untrusted
from ...system.untrusted import remove_tree
from .. import environments, outputs
from ..cache import Cache, Facts, Kind
from ..recipe import BuildJob, Environment
from . import wheel_site
from .inputs import RUST_OUTPUT
from .layout import VERSION_FILES

# A commit's wheel appears some hours after the commit does.
_MISS_SECONDS = 6 * 3600
_COMMITS_TRIED = 4
_INDEX, _SITE = "release wheels", "per-commit wheels"


class NoWheel(Exception):
    pass


@dataclass(frozen=True)
class TaggedRelease:
    version: str
    commit: str


@dataclass(frozen=True)
class _Fetched:
    name: str
    left_packed: frozenset[str] = frozenset()  # files that are the commit's own, byte for byte


class WheelSource:
    def __init__(
        self, repository: Repository, settings: Wheels, cache: Cache, notice: Callable[[str], None], rust: bool
    ) -> None:
        self._repository, self._rust = repository, rust
        self._index = settings.index
        self._notice = notice
        self._cache, self._misses = cache, cache.root / "missing-wheels"
        upstream = UPSTREAM_VLLM.removesuffix(".git").partition("github.com/")[2]
        from_upstream = any(re.search(rf"{upstream}(\.git)?/?$", url) for url in (repository.name, *repository.remotes))
        address = settings.commits or (wheel_site.DEFAULT_SITE if from_upstream else "none")
        self.site = None if address == "none" else address
        self._down: set[str] = set()  # each would cost its time limit again for every wheel

    def expected(self, key: str, releases: Sequence[TaggedRelease], commits: Sequence[str]) -> bool:
        """Whether the wheel is in the cache, or may be had from one of these."""
        if not releases and not (self.site and commits):
            return False
        if self._cache.has(Kind.WHEEL, key):
            return True
        miss = self._misses / key
        if miss.exists() and miss.stat().st_mtime > time.time() - _MISS_SECONDS:
            return False
        return bool((releases and _INDEX not in self._down) or (self.site and commits and _SITE not in self._down))

    def unpack(
        self,
        job: BuildJob,
        folder: Path,
        environment: Environment,
        releases: Sequence[TaggedRelease],
        commits: Sequence[str],
    ) -> Facts:
        """Fill `folder` from the first of these wheels that exists."""
        job.activity("fetching a wheel")
        scratch = job.workspace / "tmp" / "wheel"
        offers = [(_INDEX, one.commit, partial(self._release, release=one)) for one in releases]
        offers += [(_SITE, sha, partial(self._commit, commit=sha)) for sha in commits[:_COMMITS_TRIED] if self.site]
        for place, commit, download in offers:
            if place in self._down:
                continue
            untrusted.new_folder(job.workspace, scratch)
            try:
                fetched = download(job, scratch, environment)
                facts = self._keep(job, scratch, commit, folder, fetched.left_packed) if fetched else None
                if fetched and facts:
                    return facts | {"wheel": fetched.name}
            except wheel_site.Unreachable as error:
                if job.mode == "wheels":
                    raise
                self._notice(f"{str(error).splitlines()[0]} Going on without {place}.")
                self._down.add(place)
            finally:
                remove_tree(scratch)
        if not any(place in self._down for place, _, _ in offers):
            self.record_miss(folder.name)
        raise NoWheel

    def record_miss(self, key: str) -> None:
        self._misses.mkdir(parents=True, exist_ok=True)
        (self._misses / key).touch()

    def _release(
        self, job: BuildJob, scratch: Path, environment: Environment, release: TaggedRelease
    ) -> _Fetched | None:
        options: list[str | Path] = ["--no-deps", "--no-cache", "--only-binary=:all:", "--python", environment.python]
        if self._index and "://" in self._index:
            options += ["--default-index", self._index]
        elif self._index:
            options += ["--no-index", "--find-links", Path(self._index).absolute().as_uri()]
        wanted, pinned = scratch / "wanted.txt", scratch / "pinned.txt"
        wanted.write_text(f"vllm==={release.version}\n")
        try:
            done = environments.uv(job, "pip", "compile", wanted, "--generate-hashes", "-o", pinned, *options)
            if not done.ok:
                return None
            if "--hash=" in untrusted.read_text(job.workspace, pinned):  # a folder publishes none
                options.append("--require-hashes")
            done = environments.uv(job, "pip", "install", "-r", pinned, "--target", scratch, *options)
        except MachineFault as error:
            raise (wheel_site.Unreachable(str(error)) if str(error).startswith("The network") else error) from None
        return _Fetched(f"vllm {release.version}") if done.ok else None

    def _commit(self, job: BuildJob, scratch: Path, environment: Environment, commit: str) -> _Fetched | None:
        described = wheel_site.describe(self._repository, commit)
        wheel, cuda = scratch / "vllm.whl", environment.facts["torch"]["cuda"]
        url = wheel_site.download(str(self.site), described, cuda, wheel, job.launcher.cancel)
        if not url:
            return None
        try:
            with zipfile.ZipFile(wheel) as archive:
                return _Fetched(url, self._extract(archive, commit, scratch))
        except zipfile.BadZipFile as error:
            raise wheel_site.Unreachable(f"{url} is damaged: {error}.") from error

    def _extract(self, archive: zipfile.ZipFile, commit: str, folder: Path) -> frozenset[str]:
        """Returns the files that it left packed. They are most, and a dozen wheels may be unpacked at once."""
        members = [one for one in archive.infolist() if one.filename.startswith("vllm/") and not one.is_dir()]
        tracked = blobs_at(self._repository, commit, {member.filename for member in members})
        same = set()
        for member in members:
            if member.filename in tracked and _blob_id_of(archive.read(member)) == tracked[member.filename]:
                same.add(member.filename)
            else:
                Path(archive.extract(member, folder)).chmod(0o644 | (member.external_attr >> 16 & 0o111))
        return frozenset(same)

    def _keep(
        self, job: BuildJob, unpacked: Path, commit: str, folder: Path, left_packed: frozenset[str]
    ) -> Facts | None:
        """A tag's name proves nothing, and a wheel holds no native source, so its Python must be the commit's."""
        # Unless Rust is among the inputs, this wheel serves commits whose Rust is different.
        names = {name for name in outputs.files_under(unpacked, ["vllm"]) if self._rust or not RUST_OUTPUT.match(name)}
        tracked = blobs_at(self._repository, commit, names)
        shared = list(filter(_is_python, names & tracked.keys()))
        own = list(filter(_is_own_python, shared))
        different = sorted(name for name in own if _blob_id(unpacked / name) != tracked[name])
        if different or not (own or any(map(_is_own_python, left_packed))):
            logs.note(job.log, f"the wheel wasn't built from {commit}: {', '.join(different[:5])} differ")
            return None
        overwritten = {name for name in set(shared) - set(own) if _blob_id(unpacked / name) != tracked[name]}
        facts = outputs.save(unpacked, (names - tracked.keys() - set(VERSION_FILES)) | overwritten, folder)
        return facts | {"tracked": {name: tracked[name] for name in overwritten}}


def _is_python(name: str) -> bool:
    return name.endswith(".py") and not name.endswith(("/version.py", *VERSION_FILES))


def _is_own_python(name: str) -> bool:
    """The build copies FlashAttention's Python over whatever the repository has there."""
    return _is_python(name) and not name.startswith(("vllm/vllm_flash_attn/", "vllm/third_party/"))


def _blob_id(path: Path) -> str:
    return _blob_id_of(os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes())


def _blob_id_of(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
