"""`report`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options


def report(
    search_id: Annotated[str, Argument(metavar="ID", help="A search's id, or its start.")],
    html: Annotated[Path | None, Option(metavar="FILE", help="Write one page that loads nothing from outside.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the bot's comment.")] = False,
    bisect_log: Annotated[bool, Option("--git-bisect-log", help="Print a file for `git bisect replay`.")] = False,
    embed_files: Annotated[
        bool, Option("--embed-files", help="Also show the files beside the probe, and patches.")
    ] = False,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show a search, finished or not, as a page, a comment or a log for git.

    \b
    Example:
      bisectbot report 3f2a --html result.html
    """
    from ..commands.origin import origins
    from ..commands.status import is_unfinished, so_far
    from ..config.settings import load_config
    from ..errors import Mistake
    from ..reports.bisect_log import git_bisect_log
    from ..reports.html import result_html
    from ..reports.markdown import result_markdown
    from ..reports.scrubbing import remember_secrets
    from ..reports.terminal import plain
    from ..store.analyses import analysis_of
    from ..store.ci_results import ci_results
    from ..store.shrink_results import shrink_results
    from ..store.store import Store
    from ..system.home import Home
    from .ci import show_ci
    from .output import console, print_json, show_result, write_file
    from .shrink import show_shrunk

    if sum(map(bool, (html, markdown, bisect_log))) > 1:
        raise Mistake("Give one of --html, --markdown and --git-bisect-log.")
    if embed_files and not (html or markdown):
        raise Mistake("--embed-files goes with --html or --markdown.")
    store = Store(Home.default())
    search = store.search(search_id)
    settings = load_config(config)
    remember_secrets(settings.env | settings.build_env)
    if of_ci := ci_results(store).get(search.id):
        if bisect_log:
            raise Mistake(f"{search.id} holds a search for each culprit. Give one of those to --git-bisect-log.")
        show_ci(of_ci, html, markdown, as_json)
        return
    if shrunk := shrink_results(store).get(search.id):
        if html or bisect_log:
            raise Mistake(f"{search.id} is a shrink, which has no page and no log for git. Try --markdown.")
        show_shrunk(shrunk, as_json, markdown)
        return
    result = search.result
    has_gone_on = search.running or not result or search.note != result.summary
    if is_unfinished(search) and has_gone_on:
        result = so_far(search).result
    if not result:
        raise Mistake(f"Search {search.id} has no result to report. See `bisectbot status {search.id}`.")
    analysis = analysis_of(store, result)
    if origin := origins(store).get(search.id):  # the search may have been made in another folder
        with suppress(Mistake):
            its_own = load_config(origin.config_file)
            remember_secrets(its_own.env | its_own.build_env)
    if html:
        write_file(html, result_html(result, analysis, embed_files))
        if as_json:
            print_json({"id": result.id, "html": str(html.absolute())})
        else:
            console().print(plain(f"Wrote {html}"), soft_wrap=True)
    elif markdown or bisect_log:
        if markdown:
            text = result_markdown(result, analysis=analysis, embed_files=embed_files)
        else:
            text = git_bisect_log(result)
        if as_json:
            print_json({"id": result.id, "markdown" if markdown else "git_bisect_log": text})
        else:
            print(text, end="")
    else:
        show_result(result, as_json)
