"""How a `shrink` came out. These are stored, so a new field needs a default."""

from typing import Literal

from .stored import Stored


class Cure(Stored):
    change: str  # such as "without --enable-lora" or "with --enforce-eager"
    subsystem: str = ""  # the part of vLLM that it points at


class Shrunk(Stored):
    id: str
    # `unfinished`: the budget ended, and this is the best so far.
    # `unproven`: even the start failed its proof.
    outcome: Literal["shrunk", "unfinished", "unproven", "not_reproduced", "good_fails"]
    summary: str = ""
    advice: tuple[str, ...] = ()
    commit: str = ""
    good: str | None = None
    failure: str | None = None
    original_ran: bool = True  # False if it doesn't fit this machine
    proven: bool = False

    # The smallest workload, as `check` takes it.
    serve: str = ""
    params: dict[str, str] = {}
    client: tuple[str, ...] = ()  # the command after `--`
    check: str = ""  # the line that has bisectbot run it

    # The same for vLLM alone. `request` is shell text, or empty for a probe that needs bisectbot.
    plain_serve: str = ""
    url: str = ""
    request: str = ""

    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()  # what else made it cheaper
    cures: tuple[Cure, ...] = ()
    runs: int = 0
    resume: str = ""  # the command that was typed
    machine: dict[str, str] = {}
    logs: str = ""

    @property
    def has_a_workload(self) -> bool:
        return bool(self.serve)
