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
                name = download(job, scratch, environment)
                facts = self._keep(job, scratch, commit, folder) if name else None
                if facts:
                    return facts | {"wheel": name}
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

    def _release(self, job: BuildJob, scratch: Path, environment: Environment, release: TaggedRelease) -> str | None:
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
        return f"vllm {release.version}" if done.ok else None

    def _commit(self, job: BuildJob, scratch: Path, environment: Environment, commit: str) -> str | None:
        described = wheel_site.describe(self._repository, commit)
        wheel, cuda = scratch / "vllm.whl", environment.facts["torch"]["cuda"]
        url = wheel_site.download(str(self.site), described, cuda, wheel, job.launcher.cancel)
        if url:
            try:
                with zipfile.ZipFile(wheel) as archive:
                    for member in archive.infolist():
                        if member.filename.startswith("vllm/") and not member.is_dir():
                            Path(archive.extract(member, scratch)).chmod(0o644 | (member.external_attr >> 16 & 0o111))
            except zipfile.BadZipFile as error:
                raise wheel_site.Unreachable(f"{url} is damaged: {error}.") from error
        return url

    def _keep(self, job: BuildJob, unpacked: Path, commit: str, folder: Path) -> Facts | None:
        """A tag's name proves nothing, and a wheel holds no native source, so its Python must be the commit's."""
        # Unless Rust is among the inputs, this wheel serves commits whose Rust is different.
        names = {name for name in outputs.files_under(unpacked, ["vllm"]) if self._rust or not RUST_OUTPUT.match(name)}
        tracked = blobs_at(self._repository, commit, names)
        shared = [
            name
            for name in names & tracked.keys()
            if name.endswith(".py") and not name.endswith(("/version.py", *VERSION_FILES))
        ]
        # The build copies FlashAttention's Python over whatever the repository has there.
        own = [name for name in shared if not name.startswith(("vllm/vllm_flash_attn/", "vllm/third_party/"))]
        different = sorted(name for name in own if _blob_id(unpacked / name) != tracked[name])
        if different or not own:
            logs.note(job.log, f"the wheel wasn't built from {commit}: {', '.join(different[:5])} differ")
            return None
        overwritten = {name for name in set(shared) - set(own) if _blob_id(unpacked / name) != tracked[name]}
        facts = outputs.save(unpacked, (names - tracked.keys() - set(VERSION_FILES)) | overwritten, folder)
        return facts | {"tracked": {name: tracked[name] for name in overwritten}}


def _blob_id(path: Path) -> str:
    data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
