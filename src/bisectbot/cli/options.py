"""Options that mean the same on every command."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import completion

Good = Annotated[
    str,
    Option(
        metavar="REV",
        autocompletion=completion.revisions,
        help="Passes the probe: a tag, hash, version or date, or `auto`.",
    ),
]
Bad = Annotated[
    str,
    Option(
        metavar="REV",
        autocompletion=completion.revisions,
        help="Fails the probe. If it is the older, the fix is found.",
    ),
]
Repo = Annotated[
    str | None, Option(metavar="PATH|URL", help="By default the current repository, or upstream vLLM for its probes.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="By default ./bisectbot.yaml.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the probe. May be repeated.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="For one run. By default ten times the good end's time.")
]
Metric = Annotated[str | None, Option(metavar="NAME", help="Follow the number that the probe prints as `NAME: 12.3`.")]
Serve = Annotated[
    str | None, Option(metavar="COMMAND", help="Start this server at each commit. Any probe or command is its client.")
]
BadIf = Annotated[
    str | None, Option(metavar="REGEX", help="Output that matches is the failure, whatever the exit status.")
]
GoodIf = Annotated[str | None, Option(metavar="REGEX", help="A run whose output doesn't match is a failure.")]
MetricRegex = Annotated[
    str | None, Option(metavar="REGEX", help="Follow the number in the first group of the last match.")
]
MaxRuns = Annotated[int, Option(metavar="N", help="Stop after this many runs in all.")]
MaxTime = Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")]
Builds = Annotated[str, Option(metavar="auto|source|wheels|none", help="Where native code comes from.")]
Jobs = Annotated[int, Option(metavar="N", help="Commits to test at once.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Build and probe on this Ray cluster.")]
Patch = Annotated[
    list[str] | None, Option(metavar="FILE|REV", help="Apply this at each commit that lacks it. May be repeated.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


@dataclass
class SetupOptions:
    """What to run at a commit, and how: for `run`, `plan`, `check` and `env`. Each is named as its field of `Setup`."""

    probe: Annotated[
        str | None,
        Option(metavar="NAME|FILE", autocompletion=completion.probes, help="A named probe, a script, or a pytest id."),
    ] = None
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="A command to use as the probe.", show_default=False)
    ] = None
    serve: Serve = None
    repo: Repo = None
    config: Config = None
    params: Set = None
    timeout: Timeout = None
    metric: Metric = None
    expect: Annotated[str | None, Option(metavar="REGEX", help="Only a failure whose output matches is bad.")] = None
    bad_if: BadIf = None
    good_if: GoodIf = None
    metric_regex: MetricRegex = None
    any_failure: Annotated[bool, Option("--any-failure", help="Every failure is bad, not only the bad end's.")] = False
    tolerate: Annotated[
        list[str] | None, Option(metavar="ERROR", help="A failure with this class or line passes. May be repeated.")
    ] = None
    no_metric: Annotated[bool, Option("--no-metric", help="Follow a failure, not the probe's own metric.")] = False
    sanitize: Annotated[bool, Option("--sanitize", help="Run the probe under compute-sanitizer.")] = False
    builds: Builds = "auto"
    jobs: Jobs = 1
    ray: Ray = None


@dataclass
class SearchOptions(SetupOptions):
    """And when a search stops: for `run`, `plan` and `env`."""

    confidence: Annotated[float, Option(metavar="P", help="How sure to be before naming anything.")] = 0.99
    min_rate: Annotated[
        float, Option(metavar="P", help="The failure rate to rule out before saying `not_reproduced`.")
    ] = 0.25
    max_runs: MaxRuns = 1000
    max_time: MaxTime = None
    fresh: Annotated[bool, Option("--fresh", help="Start again, without the verdicts stored for this search.")] = False


@dataclass
class RunOptions(SearchOptions):
    """And how a search of commits is steered: for `run` and `plan`."""

    hint: Annotated[
        list[str] | None, Option(metavar="FILE", help="A traceback or report: where to look first. May be repeated.")
    ] = None
    suspect: Annotated[
        list[str] | None, Option(metavar="REV|PATH", help="A commit, #123 or path to look at first. May be repeated.")
    ] = None
    no_borrow: Annotated[bool, Option("--no-borrow", help="Run each commit only on its own build and environment.")] = (
        False
    )
    skip: Annotated[list[str] | None, Option(metavar="REV|A..B", help="Never test these commits. May be repeated.")] = (
        None
    )
    patch: Patch = None
    keep_runs: Annotated[
        str | None, Option(metavar="ID", help="Keep the runs that this search made before an edit of its probe.")
    ] = None
    cold: Annotated[bool, Option("--cold", help="Also confirm on new builds of the culprit and its parent.")] = False


def as_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed options, as the fields of a request take them."""
    from ..engine.request import parse_params

    named = {name: tuple(own) if isinstance(own, list) else own for name, own in given.items() if own is not None}
    return named | {"params": parse_params(given["params"] or [])}


def taking(group: type[SetupOptions]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Typer has no groups of options. This adds one to a command, whose `**` parameter gets them by name."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            command(**as_fields(given))

        *own, _ = inspect.signature(command).parameters.values()
        ordered = sorted(
            [*own, *inspect.signature(group).parameters.values()],
            key=lambda one: one in own and one.default is not one.empty,
        )
        vars(expanded)["__signature__"] = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in ordered])
        expanded.__annotations__ = {one.name: one.annotation for one in ordered}
        return expanded

    return decorate
