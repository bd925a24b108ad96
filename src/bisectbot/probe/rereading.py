"""Runs that an earlier release stored, read again from their logs, so that they compare with new ones."""

from pathlib import Path

from ..logparse.metrics import readings_in
from ..logparse.output import errors_in
from ..model.observations import Observation

# Raise it when the same log would give other errors or readings than before.
READER = 2


def reread(seen: Observation, logs: Path, metric: str | None) -> Observation:
    if seen.reader == READER or not seen.probe_log or not (logs / seen.probe_log).is_file():
        return seen
    output = (logs / seen.probe_log).read_text(errors="replace")
    readings = readings_in(output, metric) if metric and seen.value is not None else ()
    if readings and seen.readings and readings[0].label != seen.readings[0].label:
        readings = ()  # it was read by --metric-regex
    value = readings[0].value if readings else seen.value
    if seen.reader == 0:
        seen = seen.but(errors=errors_in(output))
    # Later runs hold what the log lacks: a pattern's verdict, the server's errors, and its numbers.
    return seen.but(readings=readings or seen.readings, value=value, reader=READER)
