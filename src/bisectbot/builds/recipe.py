"""A recipe gets one kind of project ready for a probe in three steps: environment, native build, activation."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from ..errors import MachineFault
from ..history.checkouts import IncompleteCheckout, check_out
from ..history.contents import Parents, blobs_at
from ..history.repository import Repository
from ..model.repairs import Repair
from ..model.request import BuildMode
from ..system import faults, logs
from ..system.containers import Container
from ..system.processes import Finished, Launcher
from ..text import shorten
from . import outputs
from .cache import Cache, Entry, Facts, Kind
from .shared_cache import SharedCache


@dataclass(frozen=True)
class Keys:
    """A commit's cache keys. None: it has no such layer."""

    environment: str | None = None
    build: str | None = None
    wheel: str | None = None  # only while a wheel is expected to exist
    incremental: str | None = None  # a build that may take its unchanged libraries from a wheel or another build
    compiled_against: tuple[str, ...] = ()  # the pins that its native code depends on, such as "torch==2.4.0"
    image: str | None = None  # in place of all the others
    lacks: str | None = None  # why it is known to be untestable


def layers_for(keys: Keys, mode: BuildMode, ready: Mapping[Kind, set[str]]) -> list[tuple[Kind, str]]:
    """The cache entries that a commit will use. A cached build is preferred to a wheel that must be fetched."""
    if keys.image:
        return [(Kind.IMAGE, keys.image)]
    layers = [(Kind.ENVIRONMENT, keys.environment)] if keys.environment else []
    builds = [key for key in (keys.incremental if mode == "auto" else None, keys.build) if key and mode != "wheels"]
    built = [key for key in builds if key in ready[Kind.BUILD]]
    if keys.wheel and mode != "source" and (keys.wheel in ready[Kind.WHEEL] or not built):
        layers.append((Kind.WHEEL, keys.wheel))
    elif builds:
        layers.append((Kind.BUILD, built[-1] if built else builds[0]))
    return layers


def unmade_layers(keys: Keys, mode: BuildMode, ready: Mapping[Kind, set[str]]) -> list[tuple[Kind, str]]:
    return [(kind, key) for kind, key in layers_for(keys, mode, ready) if key not in ready[kind]]


class Unbuildable(Exception):
    """This commit can't be tested. With `key`, every commit that needs that cache entry may be the same."""

    def __init__(self, reason: str, key: str | None = None, certain: bool = False) -> None:
        super().__init__(reason)
        self.key = key
        self.certain = certain  # the cause lies in the entry's own inputs


@dataclass
class BuildJob:
    """Getting one checkout ready for a run. Each step of the recipe may be for a different commit."""

    repository: Repository
    cache: Cache
    launcher: Launcher
    log: Path
    activity: Callable[[str], None]
    held: ExitStack  # keeps the workspace and the cache entries until the probe has ended
    commit: str  # whose source runs
    environment_of: str  # whose requirements are installed
    native_of: str  # whose native code is built
    mode: BuildMode = "auto"
    cold: str | None = None  # a name for builds made anew, with no help from any cache
    beside: str | None = None  # with mode "source": take from this commit's build the libraries that are the same
    made: dict[str, float] = field(default_factory=dict)  # seconds, by the kind of entry
    shortcuts: tuple[str, ...] = ()  # those of the variant
    isolated: bool = False  # it shares no run-time cache with other commits, not even autotuning's results

    @functools.cached_property
    def workspace(self) -> Path:
        return self.held.enter_context(self.cache.workspace(self.repository.key, self.repository.name))

    @property
    def checkout(self) -> Path:
        return self.workspace / "checkout"

    def check_out(self, commit: str) -> None:
        """Leave exactly this commit's files in the checkout."""
        try:
            check_out(self.repository, self.checkout, commit)
        except IncompleteCheckout as error:
            raise Unbuildable(shorten(str(error), 300)) from error
        except MachineFault as fault:
            if str(fault).startswith(faults.NETWORK[0]):  # this commit's submodule may be gone
                raise faults.SuspectedFault(str(fault)) from fault
            raise

    def use(
        self, kind: Kind, key: str, make: Callable[[Path], Facts], healthy: Callable[[Entry], bool] = lambda _: True
    ) -> Entry:
        def timed(folder: Path) -> Facts:
            started, nested = time.monotonic(), sum(self.made.values())
            try:
                facts = make(folder)
            except faults.SuspectedFault as fault:
                if kind is Kind.TOOLKIT:  # no commit has a say in how that is made
                    raise MachineFault(str(fault)) from fault
                fault.build = fault.build or (key if kind is Kind.BUILD else None)
                raise
            seconds = time.monotonic() - started - (sum(self.made.values()) - nested)
            self.made["download" if facts.get("shared") else kind] = seconds
            return facts

        def waiting() -> None:
            self.activity(f"waiting for another job's {kind}")

        cancel = self.launcher.cancel
        return self.held.enter_context(
            self.cache.use(kind, key, timed, healthy=healthy, cancel=cancel, waiting=waiting)
        )

    def run(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        writable: Sequence[Path] = (),
        launcher: Launcher | None = None,
    ) -> Finished:
        """Run a step of the build. If it fails and blames the machine, this raises."""
        logs.note(self.log, "$ " + " ".join(map(str, command)).partition("\n")[0])
        scratch = self.workspace / "tmp"
        scratch.mkdir(exist_ok=True)
        done = (
            (launcher or self.launcher)
            .showing(self.workspace)
            .run(
                command,
                cwd=self.checkout,
                variables={"TMPDIR": str(scratch), **(variables or {})},
                log=self.log,
                writable=[self.checkout, scratch, *writable],  # not the workspace, or it could replace these
            )
        )
        if not done.ok:
            output = done.output + ("\nKilled" if done.status in (-9, 137) else "")
            signs = faults.DISK, faults.MEMORY, faults.NETWORK
            if claim := faults.suspicion(output, signs, self.workspace, self.log):
                raise faults.SuspectedFault(claim, self.log)
        return done


@dataclass(frozen=True)
class Environment:
    python: Path
    facts: Facts = field(default_factory=dict)
    root: Path | None = None  # its cache entry; None for a Python that the user has
    repairs: tuple[Repair, ...] = ()


@dataclass(frozen=True)
class ReadyCheckout:
    python: Path
    variables: dict[str, str] = field(default_factory=dict)
    path: tuple[Path, ...] = ()  # first on PATH
    python_path: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    built_from: Literal["source", "wheel"] | None = None
    outputs: str | None = None  # a digest of what a `build:` command made
    facts: dict[str, str] = field(default_factory=dict)  # torch, CUDA, which wheel
    packages: dict[str, str] = field(default_factory=dict)
    repairs: tuple[Repair, ...] = ()
    container: Container | None = None  # in which the probe runs; `python` is then a path in there
    shown: tuple[Path, ...] = ()  # more of this machine's folders for the container to see


@dataclass(frozen=True)
class Project:
    """What a recipe knows about the project that it builds."""

    package: str | None = None  # the name that it is installed under, if the checkout stands in for that package
    probe_seconds: float = 1.0  # a first guess
    # A change of each of these packages needs a new build. The pattern matches the packages that move with it.
    compiled_against: Mapping[str, str] = field(default_factory=dict)


class RecipeInfo(Protocol):
    """What a search needs to know of a recipe, wherever that runs."""

    name: str
    project: Project
    typical_seconds: Mapping[Kind, float]  # until this machine has its own figures
    typical_bytes: Mapping[Kind, float]

    def identity(self) -> object:
        """Every setting that could change a verdict."""

    def keys(self, commits: Parents) -> dict[str, Keys]: ...


class Recipe(RecipeInfo, Protocol):
    uses_gpu: bool
    shared: SharedCache

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for what would stop a build later. `needed` has commits whose entries are yet to be made."""

    def resolve(self, job: BuildJob) -> tuple[Repair, ...]:
        """Settle the versions of `job.environment_of`, and install nothing."""

    def environment(self, job: BuildJob) -> Environment:
        """The Python and packages of `job.environment_of`."""

    def native(self, job: BuildJob, environment: Environment) -> Entry | None:
        """The build or wheel of `job.native_of`, for that environment. None if the project has no build step."""

    def activate(self, job: BuildJob, environment: Environment, native: Entry | None) -> ReadyCheckout:
        """Make the checkout of `job.commit` runnable. The native build's files are already in it."""


def prepare(recipe: Recipe, job: BuildJob) -> ReadyCheckout:
    job.check_out(job.commit)
    environment = recipe.environment(job)
    if native := recipe.native(job, environment):
        # A build may have edited a tracked file. Where this commit has another version of it, that one stays.
        own, edited = blobs_at(job.repository, job.commit, native.facts["files"]), native.facts.get("tracked", {})
        outputs.restore(native, job.checkout, but={name for name in own if own[name] != edited.get(name)})
    return replace(recipe.activate(job, environment, native), repairs=environment.repairs)


def ready_keys(cache: Cache, shared: SharedCache) -> dict[Kind, set[str]]:
    """What needn't be made."""
    ready = {kind: cache.keys(kind) for kind in (Kind.ENVIRONMENT, Kind.BUILD, Kind.WHEEL, Kind.IMAGE)}
    return ready | {Kind.BUILD: ready[Kind.BUILD] | shared.listed()}
