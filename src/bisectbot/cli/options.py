"""Options that mean the same on every command."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from . import completion

if TYPE_CHECKING:
    from ..engine.request import Setup
    from ..variants import BuildMode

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
Probe = Annotated[
    str | None,
    Option(metavar="NAME|FILE", autocompletion=completion.probes, help="A named probe, a script, or a pytest id."),
]
Command = Annotated[
    list[str] | None, Argument(metavar="[-- COMMAND...]", help="A command to use as the probe.", show_default=False)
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
Confidence = Annotated[float, Option(metavar="P", help="How sure to be before naming anything.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="Follow the number that the probe prints as `NAME: 12.3`.")]
Expect = Annotated[str | None, Option(metavar="REGEX", help="Only a failure whose output matches is bad.")]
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
AnyFailure = Annotated[bool, Option("--any-failure", help="Every failure is bad, not only the bad end's.")]
Tolerate = Annotated[
    list[str] | None, Option(metavar="ERROR", help="A failure with this class or line passes. May be repeated.")
]
NoMetric = Annotated[bool, Option("--no-metric", help="Follow a failure, not the probe's own metric.")]
MinRate = Annotated[float, Option(metavar="P", help="The failure rate to rule out before saying `not_reproduced`.")]
MaxRuns = Annotated[int, Option(metavar="N", help="Stop after this many runs in all.")]
MaxTime = Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")]
Sanitize = Annotated[bool, Option("--sanitize", help="Run the probe under compute-sanitizer.")]
Builds = Annotated[str, Option(metavar="auto|source|wheels", help="Where native code comes from.")]
Jobs = Annotated[int, Option(metavar="N", help="Commits to test at once.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Build and probe on this Ray cluster.")]
Skip = Annotated[list[str] | None, Option(metavar="REV|A..B", help="Never test these commits. May be repeated.")]
Patch = Annotated[
    list[str] | None, Option(metavar="FILE|REV", help="Apply this at each commit that lacks it. May be repeated.")
]
KeepRuns = Annotated[
    str | None, Option(metavar="ID", help="Keep the runs that this search made before an edit of its probe.")
]
Hint = Annotated[
    list[str] | None, Option(metavar="FILE", help="A traceback or report: where to look first. May be repeated.")
]
Suspect = Annotated[
    list[str] | None, Option(metavar="REV|PATH", help="A commit, #123 or path to look at first. May be repeated.")
]
NoBorrow = Annotated[bool, Option("--no-borrow", help="Run each commit only on its own build and environment.")]
Fresh = Annotated[bool, Option("--fresh", help="Start again, without the verdicts stored for this search.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


def setup(
    probe: Probe = None,
    command: Command = None,
    serve: Serve = None,
    repo: Repo = None,
    config: Config = None,
    params: Set = None,
    timeout: Timeout = None,
    metric: Metric = None,
    expect: Expect = None,
    bad_if: BadIf = None,
    good_if: GoodIf = None,
    metric_regex: MetricRegex = None,
    any_failure: AnyFailure = False,
    tolerate: Tolerate = None,
    no_metric: NoMetric = False,
    sanitize: Sanitize = False,
    builds: Builds = "auto",
    jobs: Jobs = 1,
    ray: Ray = None,
) -> "Setup":
    """What to run at a commit, and how: the options of `run`, `plan`, `check` and `env`."""
    from ..engine.request import Setup, parse_params

    return Setup(
        probe=probe,
        command=tuple(command or ()),
        serve=serve,
        repo=repo,
        config=config,
        params=parse_params(params or []),
        timeout=timeout,
        metric=metric,
        expect=expect,
        bad_if=bad_if,
        good_if=good_if,
        metric_regex=metric_regex,
        any_failure=any_failure,
        tolerate=tuple(tolerate or ()),
        no_metric=no_metric,
        sanitize=sanitize,
        builds=cast("BuildMode", builds),
        jobs=jobs,
        ray=ray,
    )


def limits(
    confidence: Confidence = 0.99,
    min_rate: MinRate = 0.25,
    max_runs: MaxRuns = 1000,
    max_time: MaxTime = None,
    fresh: Fresh = False,
) -> dict[str, Any]:
    """When a search stops: the options of `run`, `plan` and `env`."""
    return {"confidence": confidence, "min_rate": min_rate, "max_runs": max_runs, "max_time": max_time, "fresh": fresh}


def with_groups(*groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Typer has no groups of options. Here a parameter that is named after a function stands for that function's
    options, and gets its result."""
    by_name = {group.__name__: (group, inspect.signature(group).parameters) for group in groups}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            made = {name: group(**{key: given.pop(key) for key in own}) for name, (group, own) in by_name.items()}
            command(**given, **made)

        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for name, outer in inspect.signature(command).parameters.items()
            for parameter in (by_name[name][1].values() if name in by_name else [outer])
        ]
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return expanded

    return decorate
