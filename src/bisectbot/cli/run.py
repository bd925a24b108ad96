"""`run` and `plan`, which take the same arguments."""

from typing import Annotated, Any

from typer import Context, Option

from ..model.request import Request
from . import options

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


@options.taking(Request)
def run_or_plan(
    ctx: Context,
    post: Annotated[str | None, Option(metavar="ISSUE-URL", help="Post the result to this issue.")] = None,
    resolve: Annotated[bool, Option("--resolve", help="With `plan`: resolve each distinct environment.")] = False,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    from ..errors import Mistake

    request = Request(**named)
    if ctx.info_name == "plan":
        from .plan import show_plan

        show_plan(request, resolve, as_json)
    elif resolve:
        raise Mistake("--resolve belongs to `plan`. Run that first, with the same arguments.")
    else:
        _run(request, post, as_json)


def _run(request: Request, post: str | None, as_json: bool) -> None:
    from ..commands.run import bisect
    from .live import watching_run
    from .output import finish

    with watching_run(request.config, request) as context:
        if post:
            from ..bot.post_result import bisect_and_post

            result = bisect_and_post(request, context, post)
        else:
            result = bisect(request, context)
    finish(result, as_json)
