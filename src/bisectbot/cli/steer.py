"""`mark`, `logs` and `shell`: for a person who takes a hand in a search."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Exit

from ..text import figure
from . import completion, options

if TYPE_CHECKING:
    from ..engine.marks import Mark
    from ..model.observations import JournalEntry, Observation
    from ..model.request import BuildMode
    from ..model.results import Run
    from ..store.store import Store, StoredSearch

SearchId = Annotated[str, Argument(metavar="ID", help="A search's id, or its start.")]
Revision = Annotated[str, Argument(metavar="REV", autocompletion=completion.revisions, help="The commit.")]
_VERDICTS = ("good", "bad", "skip", "none")
_UNTESTABLE = 125


def mark(
    search_id: SearchId,
    revision: Revision,
    verdict: Annotated[str, Argument(metavar="good|bad|skip|none", help="`none` takes a mark back.")],
    as_json: options.Json = False,
) -> None:
    """Give your own verdict on a commit. The search then doesn't run it, and its result says whose verdict it was.

    \b
    Example:
      bisectbot mark 3f2a d7bf010 bad
    """
    from ..commands import mark as marking
    from ..errors import Mistake, did_you_mean
    from ..reports.terminal import sentence
    from .live import watching
    from .output import console, print_json

    if verdict not in _VERDICTS:
        raise Mistake(f"A mark is good, bad, skip or none, not '{verdict}'.{did_you_mean(verdict, _VERDICTS)}")
    with watching(None) as context:
        search, sha = marking.mark(search_id, revision, None if verdict == "none" else cast("Mark", verdict), context)
    if as_json:
        print_json({"id": search.id, "commit": sha, "verdict": verdict, "command": search.command})
        return
    then = "The search takes that up after its present run." if search.running else f"To go on: `{search.command}`"
    console().print(sentence(f"Marked {sha[:9]} {verdict}. {then}"), soft_wrap=True)


def logs(
    search_id: SearchId,
    revision: Annotated[str | None, Argument(metavar="[REV]", help="A commit that it has tested.")] = None,
    as_json: options.Json = False,
) -> None:
    """List a search's runs and their logs, or print the logs of one commit.

    \b
    Example:
      bisectbot logs 3f2a d7bf010 | less
    """
    from ..reports.terminal import plain, table
    from ..store.store import Store
    from ..system.home import Home
    from ..text import printable, without_colours
    from .output import console, print_json

    store = Store(Home.default())
    search = store.search(search_id)
    entries, folder = store.runs.entries(search.id), store.home.logs(search.id)
    if revision:
        entries = _at(revision, entries, search, store)
    judged = {_logs_of(run): run for run in search.result.runs} if search.result else {}
    rows = [
        {
            "commit": entry.variant.source,
            "purpose": entry.purpose.label or entry.purpose.kind,
            "outcome": _outcome(entry.observation, judged.get(_logs_of(entry.observation))),
            "path": os.path.normpath(folder / name),
        }
        for entry in entries
        for name in filter(None, _logs_of(entry.observation))
    ]
    if as_json:
        print_json({"id": search.id, "logs": rows})
    elif revision:
        for row in rows:
            print(printable(f"==> {row['path']} ({row['purpose']}: {row['outcome']})"))
            log = folder / row["path"]
            text = log.read_text(errors="replace") if log.exists() else "It has been deleted."
            print(printable(without_colours(text)).rstrip("\n"))
    else:
        listing = table("Commit", "Why", "Outcome", "Log")
        for row in rows:
            listing.add_row(
                plain(row["commit"][:9], "cyan"),
                *map(plain, (row["purpose"], row["outcome"], row["path"].rpartition("/")[2])),
            )
        console().print(listing if rows else "No run has ended yet.")
        console().print(
            plain(f"They are in {folder}. `bisectbot logs {search.id} REV` prints a commit's."), soft_wrap=True
        )


def _logs_of(run: "Observation | Run") -> tuple[str | None, ...]:
    return run.build_log, run.server_log, run.probe_log


def _outcome(seen: "Observation", judged: "Run | None") -> str:
    """As the result has it. An exit status alone is no verdict, so a run that no result has judged gets none."""
    from ..logparse.causes import failures_of
    from ..text import shorten

    if seen.passed and not seen.probe_log:
        return "built"
    if judged is None and not seen.passed:
        return shorten(seen.untestable or failures_of(seen)[0].line, 70)
    if seen.value is not None and (judged is None or judged.verdict in ("pass", "fail")):
        return figure(seen.value)
    if judged is None:
        return "exit status 0"
    if judged.verdict == "pass":
        return "passes"
    return shorten(judged.detail, 70) or "fails"


def _at(revision: str, entries: list["JournalEntry"], search: "StoredSearch", store: "Store") -> list["JournalEntry"]:
    """The start of a hash needs no repository."""
    from ..commands.origin import origins
    from ..errors import Mistake
    from ..history.repository import Repository
    from ..history.revisions import resolve

    tested = {entry.variant.source for entry in entries if entry.purpose.kind != "mark"}
    found = [sha for sha in tested if len(revision) > 3 and sha.startswith(revision.lower())]
    if len(found) != 1 and (source := search.result or origins(store).get(search.id)) and source.repository:
        repository = Repository(source.repository, store.home.cache)
        repository.sync()
        found = [resolve(repository, revision)]
    if len(found) != 1 or found[0] not in tested:
        raise Mistake(f"Search {search.id} hasn't tested {revision}. `bisectbot logs {search.id}` lists what it has.")
    return [entry for entry in entries if entry.variant.source == found[0]]


def shell(
    revision: Revision,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="By default your shell.", show_default=False)
    ] = None,
    repo: options.Repo = None,
    config: options.Config = None,
    builds: options.Builds = "auto",
    patch: options.Patch = None,
) -> None:
    """Open a shell in a commit's checkout, with its build and environment. It exits as the shell or command does.

    \b
    Examples:
      bisectbot shell v0.6.4
      bisectbot shell d7bf010 -- python -c 'import vllm; print(vllm.__version__)'
    """
    from ..commands.shell import prepared_shell
    from ..model.request import Setup
    from .live import plain_context
    from .output import warn

    setup = Setup(command=("true",), repo=repo, config=config, builds=cast("BuildMode", builds))
    context = plain_context(config)
    with prepared_shell(setup, revision, patch or [], context) as ready:
        if ready.unbuilt:
            warn(f"It has no build or environment: {ready.unbuilt}")
            if command:
                raise Exit(_UNTESTABLE)
        if not command and sys.stdin.isatty():
            context.listener.notice(f"This is {revision} as a probe sees it. What you change here is lost at `exit`.")
        status = ready.run(command or [os.environ.get("SHELL") or "/bin/sh"])
    sys.exit(status)  # not through Typer, or 130 would be reported as our own interruption
