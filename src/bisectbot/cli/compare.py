"""`compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ..model.request import Request
from . import options

_OPTIONS = (
    *("good", "bad", "serve", "params", "repo", "config", "timeout", "builds", "jobs"),
    *("ray", "slurm", "image", "max_runs", "max_time", "fresh"),
)


@options.taking(Request, *_OPTIONS)
def compare(
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with plots.")] = None,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Ask a server the same things at both ends, and show what got worse. The same command resumes.

    The exit status is 0 whatever differs, and 1 if the ends couldn't be compared.

    \b
    Example:
      bisectbot compare --good v0.19.0 --bad v0.20.0 --serve 'vllm serve Qwen/Qwen3-0.6B'
    """
    from ..commands.compare import compare as compare_ends
    from ..model.comparisons import WORSE
    from ..probe.catalog import BATTERY
    from ..reports.html import result_html
    from ..reports.scrubbing import remember_secrets
    from .live import watching
    from .output import show_result, write_file

    request = Request(**named, probe=BATTERY)
    with watching(request.config) as context:
        remember_secrets(context.config.env | context.config.build_env)
        result = compare_ends(request, context)
    if html:
        write_file(html, result_html(result))
    show_result(result, as_json)
    raise Exit(0 if result.ending == WORSE or result.outcome == "not_reproduced" else 1)
