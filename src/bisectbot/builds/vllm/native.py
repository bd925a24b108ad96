"""A commit's native code: a whole wheel, a build of only what changed, or a whole build."""

import copy
import functools
import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ...config.settings import Config
from ...history.git import git_paths
from ...history.repository import Repository
from ...text import digest
from .. import compilers, environments, outputs
from ..cache import Cache, Entry, Facts, Kind
from ..cached_builds import cached_build
from ..recipe import BuildJob, Environment, Keys, Unbuildable, layers_for, ready_keys
from ..shared_cache import SharedCache
from . import loading, source
from .inputs import outside
from .keys import Contents, Survey
from .reuse import Donor, Reuse, Reused
from .toolchain import Toolchain
from .wheels import NoWheel, WheelSource

_NEAREST = 10  # earlier commits, and cached builds, to consider as donors


class _NotBuilt(Exception):
    pass


class NativeCode:
    def __init__(
        self,
        repository: Repository,
        config: Config,
        toolchain: Toolchain,
        survey: Survey,
        cache: Cache,
        notice: Callable[[str], None],
    ) -> None:
        self._repository, self._config, self._toolchain = repository, config, toolchain
        self._survey, self._notice = survey, notice
        self._wheels = WheelSource(repository, config.wheels, cache, notice, toolchain.rust)
        self.shared = SharedCache(config.shared_cache, notice)
        # A wheel would silently ignore the user's build settings, and it fits only the torch that it was built with.
        pins_torch = any(environments.name_of(pin) == "torch" for pin in config.packages)
        self._may_use_wheels = toolchain.target == "cuda" and not (pins_torch or compilers.configured(config.build_env))

    def keys(self, native: str, installed: Contents) -> Keys:
        """For these native inputs, in the environment of the commit that holds `installed`."""
        torch, pin, own_torch = installed.torch, installed.requirements.torch, self._toolchain.own_torch
        wheel = None
        if self._may_use_wheels and (not own_torch or own_torch.partition("+")[0] == torch):
            # A wheel is shown to load only once, and the user's torch may be built for another CUDA than the index's.
            own = own_torch and (self._config.python, own_torch)
            key = digest(native, torch, own, platform.machine(), self._config.wheels.model_dump())
            releases, commits = self._survey.releases_like(native, torch), self._survey.commits_like(native, torch)
            wheel = key if self._wheels.expected(key, releases, commits) else None
        build = digest(native, torch, self._toolchain.portable)
        return Keys(
            environment=None if own_torch else installed.environment,
            build=build,
            wheel=wheel,
            incremental=digest(build, self._may_use_wheels) if self._toolchain.target == "cuda" else None,
            compiled_against=(f"torch=={pin}",) if pin else (),
        )

    def keys_at(self, job: BuildJob) -> Keys:
        return self.keys(self._survey.at(job.native_of).native, self._survey.at(job.environment_of))

    def check_tools(self, commits: Sequence[str]) -> None:
        names = ("CMakeLists.txt", "cmake/cpu_extension.cmake") if self._toolchain.target == "cpu" else ()
        scripts = self._repository.read([(sha, name) for sha in commits for name in names])
        source.check_tools(self._toolchain.target, self._toolchain.variables, [text or "" for text in scripts])

    def get(self, job: BuildJob, environment: Environment) -> Entry:
        keys = self.keys_at(job)
        if job.cold or job.mode == "source":
            built = keys.build in ready_keys(job.cache, self.shared)[Kind.BUILD]
            beside = [job.beside] if job.beside and keys.incremental and not (job.cold or built) else []
            if donors := self._donors(job, environment, beside):
                theirs = self.keys_at(_job_for(job, donors[0].commit))
                return self._build(job, environment, digest(keys.incremental, theirs.build), donors)
            return self._build(job, environment, str(keys.build), [])
        with suppress(_NotBuilt):
            return self._existing(job, environment)
        if job.mode == "wheels":
            raise Unbuildable("no wheel has its native inputs", keys.wheel, certain=True)
        # A build that is listed may still not serve. Then one of the same kind takes its place.
        kind, listed = self._layer(job) or (None, None)
        whole = not keys.incremental or listed == keys.build
        donors = [] if whole else self._donors(job, environment, self._nearby(job))
        key = listed if kind is Kind.BUILD else keys.incremental if donors else keys.build
        return self._build(job, environment, str(key), donors)

    def _layer(self, job: BuildJob) -> tuple[Kind, str] | None:
        """The wheel that may be had for this commit, or its build if that is made already."""
        ready = ready_keys(job.cache, self.shared)
        layers = layers_for(self.keys_at(job), job.mode, ready)
        return next((one for one in layers if one[0] is Kind.WHEEL or one[1] in ready[Kind.BUILD]), None)

    def _existing(self, job: BuildJob, environment: Environment) -> Entry:
        """Compiles nothing."""
        if not (layer := self._layer(job)):
            raise _NotBuilt
        kind, key = layer
        if kind is Kind.BUILD:
            return self._build(job, environment, key, None)
        try:
            return job.use(kind, key, functools.partial(self._unpack_wheel, job, environment), outputs.intact)
        except NoWheel:
            raise _NotBuilt from None

    def _unpack_wheel(self, job: BuildJob, environment: Environment, folder: Path) -> Facts:
        inputs = self._survey.at(job.native_of).native, self._survey.at(job.environment_of).torch
        commits = sorted(self._survey.commits_like(*inputs), key=lambda sha: sha != job.native_of)
        facts = self._wheels.unpack(job, folder, environment, self._survey.releases_like(*inputs), commits)
        try:
            loading.check_libraries(job, environment, self._toolchain, folder, facts)
        except Unbuildable as error:
            self._notice(f"The wheel {facts['wheel']} doesn't fit this environment: {error}")
            self._wheels.record_miss(folder.name)
            raise NoWheel from error
        return facts | {"label": f"{self._toolchain.name} {job.native_of[:9]}"}

    def _build(self, job: BuildJob, environment: Environment, key: str, donors: Sequence[Donor] | None) -> Entry:
        """If `donors` is None, nothing may be compiled."""
        toolchain = self._toolchain
        check = functools.partial(loading.check_libraries, job, environment, toolchain)
        # The key has only the requirement, and torch>=2.5 doesn't say which torch. A repair may have changed Python.
        made_for = {"torch": environment.facts["torch"]["version"], "python": environment.facts["version"]}

        def build(folder: Path) -> Facts:
            if donors is None:
                raise _NotBuilt
            self.check_tools([job.native_of])
            setup = source.SetupScript(job, environment, toolchain.target, toolchain.variables, toolchain.rust)
            records_key = functools.partial(self._records_key, job, environment)
            reused = Reuse(job, setup, self._survey.inputs, records_key).prepare(donors) if donors else Reused()
            facts = setup.compile_into(folder, reused.files, reused.targets)
            check(folder, facts)
            return facts | {
                "label": f"{toolchain.name} {job.native_of[:9]}",
                "made_for": made_for,
                "libraries": reused.origins,
                "also_reads": sorted(setup.configuration().files_read() & outside(self._survey.inputs, job.checkout)),
            }

        def misfit(facts: Facts) -> object:
            return made_for if facts["made_for"] != made_for else None

        return cached_build(job, self.shared, key, build, toolchain.compilers, misfit, check)

    def _records_key(self, job: BuildJob, environment: Environment, commit: str) -> str:
        tools = self._toolchain.identity, self._config.python, environment.facts["packages"].get("cmake")
        return "libraries-" + digest(self.keys_at(_job_for(job, commit)).build, environment.facts["version"], tools)

    def _nearby(self, job: BuildJob) -> list[str]:
        """Commits that may share libraries with this one: earlier ones, those built lately, and releases."""
        log = ["log", "--first-parent", f"--max-count={_NEAREST}", "--format=%H", job.native_of]
        earlier = self._repository.git(*log, "--", *self._survey.inputs).split()
        built = [entry.facts.get("commit") for entry in job.cache.entries() if entry.kind is Kind.BUILD]
        ours = [sha for sha in built[-_NEAREST:] if sha and self._repository.commit_id(sha)]
        releases = self._survey.releases_with(self._survey.at(job.environment_of).torch)
        return [*earlier, *ours, *(release.commit for release in releases)]

    def _donors(self, job: BuildJob, environment: Environment, commits: Sequence[str]) -> list[Donor]:
        """Those with a wheel or a build: first what is on this machine, and then the most alike."""

        def entry(theirs: BuildJob) -> Entry | None:
            with suppress(_NotBuilt):
                return self._existing(theirs, environment)
            return None

        by_inputs, ranked = {self._survey.at(sha).native: sha for sha in commits}, []
        by_inputs.pop(self._survey.at(job.native_of).native, None)
        for sha in by_inputs.values():
            if layer := self._layer(theirs := _job_for(job, sha)):
                diff = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", sha, job.native_of]
                changed = frozenset(git_paths(self._repository.path, *diff, "--", *self._survey.inputs))
                rank = not job.cache.has(*layer), len(changed)
                ranked.append((rank, Donor(sha, changed, functools.partial(entry, theirs))))
        return [donor for _, donor in sorted(ranked, key=lambda pair: pair[0])]


def _job_for(job: BuildJob, commit: str) -> BuildJob:
    """The same workspace and environment, to look up another commit's native code."""
    other = copy.copy(job)
    other.commit = other.native_of = commit
    other.mode = "auto"
    return other
