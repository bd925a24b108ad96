"""The ways that a command can stop early. A broken commit is not among them: that is a result."""

import difflib
from collections.abc import Iterable


class BisectbotError(Exception):
    exit_status = 3


class Mistake(BisectbotError):
    """The arguments or the configuration are wrong."""

    exit_status = 2


class MachineFault(BisectbotError):
    """The machine or a service failed, or lacks something. It says nothing about any commit."""


class Cancelled(BisectbotError):
    exit_status = 130


def did_you_mean(value: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(value.lower()[:200], by_lower, n=1, cutoff=0.6)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""
