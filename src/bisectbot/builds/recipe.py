"""What a recipe is: how one kind of project gets from a checkout to something a probe can run."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from ..history.contents import Parents
from ..system import faults, logs
from ..system.processes import Finished, Launcher
from .cache import Cache, Entry, Facts, Kind

BuildMode = Literal["auto", "source", "wheels"]


@dataclass(frozen=True)
class Keys:
    """A commit's cache keys. None: it has no such layer."""

    environment: str | None = None
    build: str | None = None
    wheel: str | None = None  # only while a wheel is expected to exist


def layers_for(keys: Keys, mode: BuildMode, ready: Mapping[Kind, set[str]]) -> list[tuple[Kind, str]]:
    """The cache entries that a commit will use. A build that is there beats a wheel that isn't."""
    layers = [(Kind.ENVIRONMENT, keys.environment)] if keys.environment else []
    built = keys.build in ready[Kind.BUILD] and keys.wheel not in ready[Kind.WHEEL]
    if keys.wheel and (mode == "wheels" or (mode == "auto" and not built)):
        layers.append((Kind.WHEEL, keys.wheel))
    elif keys.build and mode != "wheels":
        layers.append((Kind.BUILD, keys.build))
    return layers


class Unbuildable(Exception):
    """This commit can't be tested. With `key`, every commit that needs that cache entry may be the same."""

    def __init__(self, reason: str, key: str | None = None, certain: bool = False) -> None:
        super().__init__(reason)
        self.key = key
        self.certain = certain  # the cause lies in the entry's own inputs


@dataclass
class Site:
    """One commit being prepared in one workspace."""

    commit: str
    environment_of: str  # the commit whose requirements to use: normally the same
    mode: BuildMode
    cold: str | None  # a name for builds made anew, with no help from any cache
    workspace: Path
    cache: Cache
    launcher: Launcher
    log: Path
    activity: Callable[[str], None]
    reset: Callable[[], None]  # back to exactly the commit's files
    held: ExitStack  # closed when the probe has ended
    made: dict[str, float] = field(default_factory=dict)  # seconds, by the kind of entry

    @property
    def checkout(self) -> Path:
        return self.workspace / "checkout"

    def use(
        self, kind: Kind, key: str, make: Callable[[Path], Facts], healthy: Callable[[Entry], bool] = lambda _: True
    ) -> Entry:
        def timed(folder: Path) -> Facts:
            started, nested = time.monotonic(), sum(self.made.values())
            facts = make(folder)
            self.made[kind] = time.monotonic() - started - (sum(self.made.values()) - nested)
            return facts

        def waiting() -> None:
            self.activity(f"waiting for another job's {kind}")

        cancel = self.launcher.cancel
        return self.held.enter_context(
            self.cache.use(kind, key, timed, healthy=healthy, cancel=cancel, waiting=waiting)
        )

    def run(
        self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None, writable: Sequence[Path] = ()
    ) -> Finished:
        """Run a step of the build. If it fails through the machine's fault, this raises."""
        logs.note(self.log, "$ " + " ".join(map(str, command)).partition("\n")[0])
        scratch = self.workspace / "tmp"
        scratch.mkdir(exist_ok=True)
        done = self.launcher.run(
            command,
            cwd=self.checkout,
            variables={"TMPDIR": str(scratch), **(variables or {})},
            log=self.log,
            writable=[self.workspace, *writable],
        )
        if not done.ok:
            output = done.output + ("\nKilled" if done.status in (-9, 137) else "")
            faults.raise_if_faulty(output, (faults.DISK, faults.MEMORY, faults.NETWORK), self.log)
            faults.require_disk(self.workspace)
        return done


@dataclass(frozen=True)
class Prepared:
    python: Path
    variables: dict[str, str] = field(default_factory=dict)
    path: tuple[Path, ...] = ()  # first on PATH
    python_path: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    built_from: Literal["source", "wheel"] | None = None
    facts: dict[str, str] = field(default_factory=dict)  # torch, CUDA, which wheel
    packages: dict[str, str] = field(default_factory=dict)


class Outline(Protocol):
    """What a search needs to know of a recipe, wherever that runs."""

    name: str
    uses_gpu: bool
    typical_seconds: Mapping[Kind, float]  # until this machine has its own figures
    typical_bytes: Mapping[Kind, float]

    def identity(self) -> object:
        """Every setting that could change a verdict."""

    def keys(self, commits: Parents) -> dict[str, Keys]: ...


class Recipe(Outline, Protocol):
    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        """Raise now for what would stop a build later. `needed` has commits whose entries are yet to be made."""

    def prepare(self, site: Site) -> Prepared: ...
