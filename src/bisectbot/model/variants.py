"""Everything that one run was made of, and why it was made. These are stored, so a new field needs a default."""

from dataclasses import dataclass
from typing import Literal

from ..text import digest
from .request import BuildMode, Workload
from .stored import Stored

# The shortcuts that an executor may offer.
PACKED = "packed"  # beside other runs on one GPU, with a slice of its memory
EAGER = "eager"  # a quick start: nothing is compiled, and the engine is forked
SHRUNK = "shrunk"  # with a smaller workload that fails in the same way


class Settings(Stored):
    """What one run has on top of the search's own configuration and parameters."""

    packages: tuple[str, ...] = ()  # pins
    build_env: dict[str, str] = {}
    env: dict[str, str] = {}
    params: dict[str, str] = {}
    build_each_commit: bool = False  # don't trust `build.inputs` to say which commits can share a build

    def __hash__(self) -> int:
        return hash((self.packages, *(frozenset(own.items()) for own in (self.build_env, self.env, self.params))))


class Patch(Stored):
    name: str  # as shown
    result: str  # the commit, in our copy of the repository, that applying it gave


class Variant(Stored):
    """A plain commit is the simplest variant. Runs of equal variants are repeats of one experiment."""

    source: str
    patches: tuple[Patch, ...] = ()  # applied to the source, in order
    environment: str | None = None  # another commit, whose requirements to use
    native: str | None = None  # another commit, whose native build to use
    settings: Settings = Settings()
    builds: BuildMode = "auto"
    cold: str | None = None  # a name for a build made anew, with no help from any cache
    beside: str | None = None  # with builds="source": compile only the libraries that differ from this commit's
    traced: bool = False  # it records which code runs
    workload: Workload | None = None  # another than the request's own
    shortcuts: tuple[str, ...] = ()  # how it stands in for the run that was asked for, such as "packed"

    @property
    def commit(self) -> str:
        """What is checked out."""
        return self.patches[-1].result if self.patches else self.source

    @property
    def key(self) -> str:
        return digest(self.model_dump(exclude_defaults=True))


class Purpose(Stored):
    # The first three are a search's phases. A trial is a side experiment, and "prepare" builds but doesn't probe.
    # A mark is a person's verdict, for which nothing ran. Borrowed and traced runs only guide a search.
    kind: Literal["ends", "search", "proof", "trial", "check", "watch", "prepare", "mark", "borrowed", "trace"]
    label: str = ""  # as shown, if the kind doesn't say enough
    series: str = ""  # runs that are counted together: one space's search, or one comparison of two variants
    suspect: str | None = None  # the node whose proof or check this is

    @property
    def is_a_run(self) -> bool:
        return self.kind not in ("prepare", "mark")

    @property
    def is_a_hint(self) -> bool:
        return self.kind in ("borrowed", "trace")

    @property
    def is_search(self) -> bool:
        return self.kind in ("ends", "search", "proof")


@dataclass(frozen=True)
class Job:
    """One run to make."""

    variant: Variant
    purpose: Purpose  # runs for the same suspect share a machine, or a bad machine could pass for a bad commit
    timeout: float | None = None
    build_only: bool = False  # and list the environment's packages
    improvised: bool = False  # we chose these settings, so if they are refused the run is only untestable
    resolve_only: bool = False  # settle its environment's versions, and install nothing


class Ticket(Stored):
    """A job that has been submitted, and has not been seen to end."""

    name: str  # the executor's own
    job: Job
