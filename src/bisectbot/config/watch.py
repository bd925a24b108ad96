"""The `watch:` section."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, ValidationInfo, model_validator

from .documents import Section

MAX_PROBES = 100
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_LONGEST = 365 * _UNITS["d"]


def seconds_in(text: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d|)", str(text).strip().lower())
    seconds = float(match[1]) * _UNITS[match[2]] if match else 0
    if not 0 < seconds <= _LONGEST:
        raise ValueError(f"'{text}' isn't a time such as 90s, 30m, 6h or 1d, above 0 and up to a year.")
    return seconds


def _share(text: Any) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?(%?)", str(text).strip())
    if not match or (not match[2] and float(match[1]) >= 1):
        raise ValueError(f"'{text}' isn't a share such as 5% or 0.05.")
    return float(match[1]) / (100 if match[2] else 1)


Seconds = Annotated[float, BeforeValidator(seconds_in)]
Share = Annotated[float, BeforeValidator(_share)]


class Watched(Section):
    probe: str = ""  # with `serve` it may be left out
    serve: str | None = None
    name: str | None = None  # in reports; by default the probe as written
    params: dict[str, str] = {}
    # At each head. A build costs tens of runs, and one run would miss half of the nights of a bug that shows in half.
    runs: Annotated[int, Field(ge=1, le=50)] = 3
    timeout: PositiveFloat | None = None
    metric: str | None = None
    metric_regex: str | None = None
    bad_if: str | None = None
    good_if: str | None = None
    better: Literal["higher", "lower", "same"] | None = None  # by default, from the metric's name
    min_step: Share = 0.03
    max_drift: Share = 0.05

    @model_validator(mode="before")
    @classmethod
    def _a_name_or_a_file_beside_the_configuration(cls, data: Any, info: ValidationInfo) -> Any:
        data = {"probe": data} if isinstance(data, str) else data
        probe = data.get("probe") if isinstance(data, dict) else None
        if not (info.context and isinstance(probe, str)):
            return data
        path, separator, test = probe.partition("::")
        beside = Path(info.context["folder"]) / path
        return {"name": probe, **data, "probe": f"{beside}{separator}{test}"} if beside.is_file() else data

    @model_validator(mode="after")
    def _something_to_run(self) -> Self:
        if not (self.probe or self.serve):
            raise ValueError("it needs a `probe`, or a server to `serve`.")
        return self

    @property
    def label(self) -> str:
        return self.name or self.probe or "server"

    @property
    def set_options(self) -> dict[str, str]:
        """Those of its optional settings that are set. They are part of the id that marks its issues."""
        return self.model_dump(include={"serve", "bad_if", "good_if", "metric_regex"}, exclude_none=True)


class Watch(Section):
    repo: str | None = None
    branch: str = "main"
    github: str | None = None
    pipeline: str | None = None  # the address of a Buildkite pipeline, or of a workflow, whose nightly is followed
    probes: Annotated[list[Watched], Field(max_length=MAX_PROBES)] = []
    interval: Seconds = 86_400
    # Above a search's own default: nobody waits for these, and each wrong name lands in somebody's inbox.
    confidence: Annotated[float, Field(ge=0.5, le=0.999999)] = 0.999
    untestable_ticks: PositiveInt = 2

    @model_validator(mode="before")
    @classmethod
    def _a_folder_beside_the_configuration(cls, data: Any, info: ValidationInfo) -> Any:
        repo = data.get("repo") if isinstance(data, dict) else None
        if not (info.context and repo and isinstance(repo, str)):
            return data
        beside = Path(info.context["folder"]) / repo
        return {**data, "repo": str(beside)} if beside.is_dir() else data
