"""Where a search's logs hold a secret, or another value that must not be published.

A report may be made in another shell, or after a key has been changed. From these places it learns what to mask, and
no value is written down a second time.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ..model.stored import Stored

_FILE = "private-places.jsonl"
PrivateValues = Mapping[str, bool]  # each with whether it is surely a secret


class _Place(Stored):
    log: str  # from the folder that notes it
    start: int  # in bytes
    length: int
    is_secret: bool


def note_places(folder: Path, logs: Sequence[Path], values: PrivateValues) -> None:
    """The first place of each value. A log that another search made may also hold the values that it knew."""
    noted = dict(noted_values(folder))
    of_others = {other: noted_values(other) for other in {log.parent for log in logs} - {folder}}
    for log in logs:
        wanted = (*of_others.get(log.parent, {}).items(), *values.items())
        sought = [(value, is_secret) for value, is_secret in wanted if noted.get(value) not in (True, is_secret)]
        if not sought or not log.is_file():
            continue
        data, name = log.read_bytes(), os.path.relpath(log, folder)
        for value, is_secret in sought:
            spelled = value.encode(errors="replace")
            if (start := data.find(spelled)) >= 0:
                noted[value] = is_secret or noted.get(value, False)
                _append(folder, _Place(log=name, start=start, length=len(spelled), is_secret=is_secret))


def noted_values(folder: Path) -> PrivateValues:
    if not (folder / _FILE).is_file():
        return {}
    found: dict[str, bool] = {}
    for line in (folder / _FILE).read_bytes().splitlines():
        with suppress(ValidationError, FileNotFoundError):
            place = _Place.model_validate_json(line)
            with (folder / place.log).open("rb") as log:
                log.seek(place.start)
                data = log.read(place.length)
            if len(data) == place.length:
                value = data.decode(errors="replace")
                found[value] = place.is_secret or found.get(value, False)
    return found


def _append(folder: Path, place: _Place) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _FILE).open("a", encoding="utf-8") as file:
        file.write(f"\n{place.model_dump_json()}")  # on a line of its own, even after one that a kill cut short
