"""What one run showed. These are stored, so a new field needs a default."""

from typing import Literal

from .failures import Error
from .outcomes import Outcomes
from .repairs import Repair
from .stored import Stored
from .variants import Purpose, Variant

SKIP = 125  # the exit status with which a probe gives no verdict
# The probe's own output, the server's log, and what the server logged before it was ready.
Where = Literal["answer", "log", "start"]


class Reading(Stored):
    """A number as the probe printed it."""

    label: str
    value: float
    unit: str = ""


class Observation(Stored):
    commit: str
    untestable: str | None = None  # why it has no verdict
    broken_entry: str | None = None  # the key of a build or environment that couldn't be made
    surely_broken: bool = False  # the cause lies in that entry's own inputs
    blames_the_machine: bool = False  # `untestable` is a claim about the disk, memory or network, yet to be checked
    started: bool = True
    status: int = 0  # negative for a signal
    timed_out: bool = False
    errors: tuple[Error, ...] = ()
    tests: Outcomes | None = None  # None where no pytest recorded them
    frames: tuple[tuple[str, str], ...] = ()  # the files and functions in its tracebacks
    ran: dict[str, tuple[str, ...]] = {}  # of a traced run: the functions that ran in each file of the checkout
    expected: bool = False  # the output matched --expect or --bad-if
    matched_in: tuple[Where, ...] = ()
    own_status: int | None = None  # the probe's, where a match of --bad-if has replaced it
    replies: dict[str, int] | None = None  # the server's, by status; None if unknown, or the probe checks them
    replies_unseen: bool = False  # it had a server, and nothing shows what that answered
    failed_in_pipes: tuple[str, ...] | None = None  # programs whose status a shell hid; None if unknown
    read_shared: tuple[str, ...] = ()  # files in folders that all commits share
    wrote_shared: tuple[str, ...] = ()
    skips: int | None = None  # how many tests a runner says that it skipped
    last_said: str | None = None  # a digest of the probe's last ordinary line; None before release 0.3.0
    crash: str = ""  # the error with which its output ends
    value: float | None = None
    readings: tuple[Reading, ...] = ()  # the value's, and then those of its namesakes
    reader: int = 0  # the version of the code that read the errors and the readings
    seconds: float = 0.0  # of the probe
    made: dict[str, float] = {}  # seconds, by the kind of cache entry
    built_from: Literal["source", "wheel"] | None = None
    outputs: str | None = None  # a digest of what a `build:` command made
    machine: dict[str, str] = {}
    packages: dict[str, str] = {}  # only where the job asked
    repairs: tuple[Repair, ...] = ()  # of its environment
    build_log: str | None = None  # names in the search's folder of logs
    probe_log: str | None = None
    server_log: str | None = None

    @property
    def passed(self) -> bool:
        return self.untestable is None and self.status == 0 and not self.timed_out

    @property
    def failed(self) -> bool:
        return self.untestable is None and not self.passed

    @property
    def skipped(self) -> bool:
        """The probe ran and gave no verdict. Unlike a failed build, that may be an accident."""
        return self.untestable is not None and self.probe_log is not None

    def errors_of(self, test: str) -> tuple[Error, ...]:
        """Empty if the runner died or hung in it, or if hundreds of tests had failed before it."""
        return tuple(error for error in self.errors if error.test == test)

    @property
    def why_not_started(self) -> str:
        said = self.errors[-1].line if self.errors else f"exit status {self.status}"
        return self.untestable or f"the probe can't be started: {said}"


class JournalEntry(Stored):
    """One row of a search: what was run, why, and what it showed."""

    variant: Variant
    purpose: Purpose
    observation: Observation
    number: int | None = None  # in the run log
    reused: bool = False  # another search made it

    @property
    def is_exact(self) -> bool:
        """Exact runs are the commit's own, made as they were asked for. All others are advisory.

        An advisory run, such as one on a borrowed build, may steer a search. Only exact runs can name a commit.
        """
        return not self.purpose.is_a_hint and not self.variant.shortcuts
