"""`run` and `plan`, which take the same arguments."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from . import options

if TYPE_CHECKING:
    from ..engine.request import Request

RUN_HELP = """Find the commit between a good and a bad end. The same command resumes.

\b
Examples:
  bisectbot run --good v0.6.1 --bad v0.6.4 --probe fp8_zero
  bisectbot run --good v1.2 --bad HEAD -- make test
"""
PLAN_HELP = """Show the range, and the builds, runs and time that `run` would take. Builds nothing.

\b
Example:
  bisectbot plan --good v0.6.1 --bad v0.6.4 --probe fp8_zero
"""


def run_or_plan(
    ctx: Context,
    good: options.Good,
    bad: options.Bad,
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
    tolerate: options.Tolerate = None,
    no_metric: options.NoMetric = False,
    sanitize: options.Sanitize = False,
    builds: options.Builds = "auto",
    jobs: options.Jobs = 1,
    ray: options.Ray = None,
    min_rate: options.MinRate = 0.25,
    max_runs: options.MaxRuns = 1000,
    max_time: options.MaxTime = None,
    cold: Annotated[bool, Option("--cold", help="Also confirm on new builds of the culprit and its parent.")] = False,
    post: Annotated[str | None, Option(metavar="ISSUE-URL", help="Post the result to this issue.")] = None,
    fresh: options.Fresh = False,
    as_json: options.Json = False,
) -> None:
    from ..engine.request import Request

    request = Request.from_arguments(locals())
    if ctx.info_name == "plan":
        from .plan import show_plan

        show_plan(request, as_json)
    else:
        _run(request, post, as_json)


def _run(request: "Request", post: str | None, as_json: bool) -> None:
    from ..commits.run import bisect
    from .live import watching
    from .output import finish

    with watching(request.config) as context:
        if post:
            from ..bot.post_result import bisect_and_post

            result = bisect_and_post(request, context, post)
        else:
            result = bisect(request, context)
    finish(result, as_json)
