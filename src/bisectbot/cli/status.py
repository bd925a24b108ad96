"""`status`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from . import options

if TYPE_CHECKING:
    from ..store.store import StoredSearch


def status(
    search_id: Annotated[str | None, Argument(metavar="[ID]", help="A search's id, or its start.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the latest searches, or show one.

    \b
    Example:
      bisectbot status 3f2a
    """
    from ..home import Home
    from ..store.store import Store

    store = Store(Home.default())
    if search_id is None:
        _list(store.searches(), as_json)
    else:
        _show(store.search(search_id), str(store.home.logs(store.search(search_id).id)), as_json)


def _state(search: "StoredSearch") -> str:
    if search.running:
        return "running"
    return "finished" if search.result or search.command.startswith("bisectbot check") else "stopped"


def _as_json(search: "StoredSearch") -> dict[str, object]:
    outcome, culprit = (search.result.outcome, search.result.culprit) if search.result else (None, None)
    found = {"outcome": outcome, "culprit": culprit, "summary": search.note}
    return {"id": search.id, "state": _state(search), **found, "command": search.command}


def _list(searches: list["StoredSearch"], as_json: bool) -> None:
    import time

    from ..reports.terminal import plain, table
    from ..text import shorten
    from .output import console, print_json

    if as_json:
        print_json({"searches": list(map(_as_json, searches))})
        return
    rows = table("Id", "When", "Search", "State", "")
    for search in searches:
        state = search.result.outcome if search.result and not search.running else _state(search)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(search.updated))
        rows.add_row(
            plain(search.id, "cyan"), when, plain(shorten(search.title, 60)), state, plain(shorten(search.note, 80))
        )
    console().print(rows if searches else "No searches yet. Try `bisectbot demo`.")


def _show(search: "StoredSearch", logs: str, as_json: bool) -> None:
    from ..reports.as_json import result_json
    from ..reports.terminal import plain, print_result, print_rows
    from .output import console, print_json

    if as_json:
        print_json(_as_json(search) | (result_json(search.result) if search.result else {"logs": logs}))
    elif search.result and not search.running:
        print_result(console(), search.result)
    else:
        console().print(plain(f"Search {search.id} is {_state(search)}: {search.note}", "bold"), soft_wrap=True)
        label = "Resume" if _state(search) == "stopped" else "Command"
        print_rows(
            console(), [("Search", plain(search.title)), (label, plain(search.command, "cyan")), ("Logs", plain(logs))]
        )
