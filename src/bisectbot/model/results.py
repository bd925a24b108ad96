"""How a search came out: all that a report needs. These are stored, so a new field needs a default."""

from typing import Literal

from .comparisons import Comparison
from .repairs import Repair
from .stored import Stored

Outcome = Literal["culprit", "range", "environment", "not_reproduced", "good_fails", "inconclusive"]
CheckState = Literal["confirmed", "contradicted", "skipped", "noted"]


class CommitInfo(Stored):
    sha: str
    subject: str
    author: str
    time: int
    tags: tuple[str, ...] = ()
    position: int | None = None  # 0 for the older end

    @property
    def label(self) -> str:
        return f"{self.sha[:9]} ({self.tags[0]})" if self.tags else self.sha[:9]


class Run(Stored):
    commit: str
    phase: str
    verdict: Literal["pass", "fail", "other", "untestable", "built"]  # other: a different failure
    detail: str = ""  # the error, or why it is untestable
    value: float | None = None
    seconds: float = 0.0
    made: dict[str, float] = {}
    built_from: str | None = None
    build_log: str | None = None
    probe_log: str | None = None
    server_log: str | None = None
    donor: str | None = None  # of a borrowed run: whose build it used
    reused: bool = False  # another search made it
    shortcuts: tuple[str, ...] = ()  # how it differed from the run that was asked for

    @property
    def is_a_hint(self) -> bool:
        return self.phase in ("borrowed", "trace")


class Check(Stored):
    name: str
    state: CheckState
    detail: str


class Cause(Stored):
    kind: str  # build_env, env, packages, params or build
    name: str
    good: str | None
    bad: str | None


class Pin(Stored):
    """Another project's source, pinned in the build files."""

    name: str
    old: str
    new: str
    link: str | None = None


class Earlier(Stored):
    """A commit before the culprit at which the same failure came or went."""

    commit: str
    kind: Literal["broke", "fixed"]


class Stretch(Stored):
    """Neighbouring commits that can't be tested, for one reason."""

    first: int  # positions
    last: int
    commit: str  # one that was tried
    reason: str


class Measure(Stored):
    name: str
    good: float
    bad: float
    noise: float


class Reproduction(Stored):
    """How to see the failure on another machine."""

    files: dict[str, str] = {}  # to save first: the probe's, and the configuration
    missing: tuple[str, ...] = ()  # those that are binary, or too large to give
    in_a_clone: bool = False  # the lines name no repository
    exports: tuple[str, ...] = ()  # lines that set the shell's variables
    checks: tuple[str, ...] = ()  # lines that test the culprit and its parent
    search: str = ""


class Result(Stored):
    id: str
    outcome: Outcome
    kind: Literal["regression", "fix"] = "regression"
    culprit: str | None = None
    candidates: tuple[str, ...] = ()
    confidence: float = 0.0
    causes: tuple[Cause, ...] = ()

    # Sentences, in which `backticks` mark a command or a name.
    summary: str = ""
    advice: tuple[str, ...] = ()
    ending: str = ""  # finer than the outcome

    repository: str = ""
    good: str = ""
    bad: str = ""
    probe: str = ""
    params: dict[str, str] = {}
    command: str = ""  # repeats the search
    reproduction: Reproduction | None = None
    failure: str | None = None
    other_failures: tuple[str, ...] = ()  # at the bad end, which the culprit doesn't explain
    metric: Measure | None = None
    comparison: Comparison | None = None  # of the ends, by `compare` or `--probe auto`
    after: str | None = None  # the first commit that can be tested and has the change: the culprit, if there is one
    parents: tuple[str, ...] = ()  # what that was confirmed against
    checks: tuple[Check, ...] = ()
    earlier: tuple[Earlier, ...] = ()  # the oldest first
    pins: tuple[Pin, ...] = ()
    patches: tuple[str, ...] = ()  # that the culprit and its parent carried
    repairs: tuple[Repair, ...] = ()  # of every environment that was used
    changed_files: tuple[str, ...] = ()
    machine: dict[str, str] = {}
    logs: str = ""  # the folder
    elapsed: float | None = None  # seconds on the clock, over all of its starts

    size: int = 0  # commits that could have been to blame
    commits: dict[str, CommitInfo] = {}  # the ends, those tested, and the first candidates
    runs: tuple[Run, ...] = ()
    stretches: tuple[Stretch, ...] = ()
    belief: dict[int, float] = {}  # by position, where it isn't negligible

    @property
    def found(self) -> bool:
        return self.outcome in ("culprit", "environment")

    @property
    def builds(self) -> int:
        return sum("build" in run.made for run in self.runs)

    @property
    def own_runs(self) -> list[Run]:
        """Without the borrowed and traced ones, which say nothing sure of a commit."""
        return [run for run in self.runs if not run.is_a_hint]

    @property
    def borrowed_runs(self) -> int:
        return sum(run.probe_log is not None for run in self.runs if run.donor and not run.reused)

    @property
    def probe_runs(self) -> int:
        return sum(run.probe_log is not None for run in self.runs if not run.reused)

    @property
    def reused_runs(self) -> int:
        return sum(run.probe_log is not None for run in self.runs if run.reused)

    @property
    def seconds(self) -> dict[str, float]:
        """Where the time went: probes, and each kind of thing made."""
        spent = {"probe": sum(run.seconds for run in self.runs if not run.reused)}
        for run in self.runs:
            for kind, seconds in run.made.items():
                spent[kind] = spent.get(kind, 0.0) + seconds
        return spent

    def label(self, sha: str) -> str:
        return self.commits[sha].label if sha in self.commits else sha[:9]
