"""`explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from . import options


def explain(
    search_id: Annotated[str, Argument(metavar="ID", help="A search that named a commit, or the start of its id.")],
    save_revert: Annotated[
        Path | None, Option(metavar="FILE", help="Write the tested revert, for `git apply`.")
    ] = None,
    max_runs: options.MaxRuns = 200,
    max_time: options.MaxTime = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Runs at once. By default as in the search.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Start again, without the runs of an earlier `explain`.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find a culprit's guilty hunks, a tested revert, and the commit inside a moved pin. The same command resumes.

    \b
    Example:
      bisectbot explain 3f2a --save-revert revert.patch
    """
    from ..commands.explain import explain
    from ..reports.as_json import analysis_json
    from ..reports.terminal_analysis import print_analysis
    from .live import watching_run
    from .output import console, print_json, warn, write_file

    with watching_run(None, search_id) as context:
        result, analysis = explain(search_id, context, max_runs, max_time, jobs, fresh)
    if save_revert and analysis.revert:
        write_file(save_revert, analysis.revert)
    elif save_revert:
        warn(f"No revert was seen to cure the bad end, so {save_revert} wasn't written.")
    if as_json:
        print_json(analysis_json(analysis))
    else:
        print_analysis(console(), result, analysis, save_revert)
    raise Exit(0 if analysis.complete and analysis.hunks else 1)
