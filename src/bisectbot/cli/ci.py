"""`ci`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..model.request import Criterion, Request, Workload
from . import completion, options

if TYPE_CHECKING:
    from ..model.ci import CiResult

_SET_BY_CI = {"good", "bad", "hint", "keep_runs", *(one.name for one in (*fields(Workload), *fields(Criterion)))}


@options.taking(Request, *(option.name for option in fields(Request) if option.name not in _SET_BY_CI))
def ci(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="A link to a build or job, a saved log, JUnit XML, or a report of one."),
    ],
    good: Annotated[
        str | None,
        Option(metavar="REV", autocompletion=completion.revisions, help="By default each test's last green build."),
    ] = None,
    bad: Annotated[
        str | None, Option(metavar="REV", autocompletion=completion.revisions, help="By default the red build's.")
    ] = None,
    post: Annotated[str | None, Option(metavar="ISSUE-URL", help="Post the result to this issue.")] = None,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Find a culprit for each failing test of a red CI run. The same command resumes.

    \b
    Examples:
      bisectbot ci https://buildkite.com/vllm/ci/builds/64854
      bisectbot ci job.log --good 3fd2b0d21
    """
    from ..commands.ci import CiRequest, find_culprits
    from ..commands.ci_sources import SourceReader
    from .live import watching

    request = CiRequest(tuple(sources), good, bad, named)
    with watching(request.template.config) as context:
        red = SourceReader(context.folder, context.listener.notice, look_back=good is None).read(sources)
        if post:
            from ..bot.post_result import find_culprits_and_post

            result = find_culprits_and_post(request, red, context, post)
        else:
            result = find_culprits(request, red, context)
    show_ci(result, as_json=as_json)
    raise Exit(0 if result.found and result.complete else 1)


def show_ci(result: "CiResult", html: Path | None = None, markdown: bool = False, as_json: bool = False) -> None:
    from ..reports.ci_table import ci_html, ci_json, ci_markdown, print_ci
    from .output import console, print_json, write_file

    if html:
        write_file(html, ci_html(result))
    if as_json and html:
        print_json({"id": result.id, "html": str(html.absolute())})
    elif as_json:
        print_json({"id": result.id, "markdown": ci_markdown(result)} if markdown else ci_json(result))
    elif html:
        print(f"Wrote {html}")
    elif markdown:
        print(ci_markdown(result), end="")
    else:
        print_ci(console(), result)
