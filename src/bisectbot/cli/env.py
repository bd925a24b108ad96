"""`env`."""

from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

from . import completion, options

if TYPE_CHECKING:
    from ..builds.recipe import BuildMode


def env(
    rev: Annotated[
        str, Option("--rev", metavar="REV", autocompletion=completion.revisions, help="The commit to hold still.")
    ],
    good: Annotated[str, Option(metavar="FILE", help="A set-up that passes the probe.")],
    bad: Annotated[str, Option(metavar="FILE", help="A set-up that fails it.")],
    probe: options.Probe = None,
    command: options.Command = None,
    repo: options.Repo = None,
    config: options.Config = None,
    params: options.Set = None,
    timeout: options.Timeout = None,
    confidence: options.Confidence = 0.99,
    metric: options.Metric = None,
    expect: options.Expect = None,
    any_failure: options.AnyFailure = False,
    tolerate: Annotated[
        list[str] | None, Option(metavar="ERROR", help="A failure with this class or line passes. May be repeated.")
    ] = None,
    no_metric: Annotated[bool, Option("--no-metric", help="Follow a failure, not the probe's own metric.")] = False,
    sanitize: options.Sanitize = False,
    builds: options.Builds = "auto",
    ray: options.Ray = None,
    min_rate: Annotated[float, Option(metavar="P", help="The failure rate to rule out on the bad side.")] = 0.25,
    max_runs: Annotated[int, Option(metavar="N", help="Stop after this many runs in all.")] = 1000,
    max_time: Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")] = None,
    fresh: options.Fresh = False,
    as_json: options.Json = False,
) -> None:
    """Find the settings or packages that make one commit fail. The same command resumes.

    Each file is YAML (build_env, env, packages, params), `pip freeze` output, or vLLM's collect_env text.

    \b
    Examples:
      bisectbot env --rev v0.6.4 --good mine.yaml --bad theirs.txt --probe fp8_zero
      bisectbot env --rev HEAD --good old-freeze.txt --bad new-freeze.txt -- python app.py
    """
    from ..bisection.request import parse_params
    from ..setups.compare import compare
    from ..setups.request import Comparison
    from .live import watching
    from .output import finish

    request = Comparison(
        rev=rev,
        good=good,
        bad=bad,
        probe=probe,
        command=tuple(command or ()),
        repo=repo,
        config=config,
        params=parse_params(params or []),
        timeout=timeout,
        confidence=confidence,
        metric=metric,
        expect=expect,
        any_failure=any_failure,
        tolerate=tuple(tolerate or ()),
        no_metric=no_metric,
        sanitize=sanitize,
        builds=cast("BuildMode", builds),
        ray=ray,
        min_rate=min_rate,
        max_runs=max_runs,
        max_time=max_time,
        fresh=fresh,
    )
    with watching(config) as context:
        result = compare(request, context)
    finish(result, as_json)
