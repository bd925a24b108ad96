"""`status`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from . import options

if TYPE_CHECKING:
    from ..commands.status import SoFar
    from ..model.ci import CiResult
    from ..model.shrinking import Shrunk
    from ..model.watch import Track
    from ..store.store import StoredSearch

_LISTED = 20
_OF_AN_UNFINISHED_SEARCH = ("candidates", "seconds_to_go", "runs", "builds", "failure", "untestable")


def status(
    search_id: Annotated[str | None, Argument(metavar="[ID]", help="A search's id, or its start.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the latest searches and the watched probes, or show one search.

    \b
    Example:
      bisectbot status 3f2a
    """
    from ..model.ci import CiResult
    from ..store.store import Store
    from ..store.tracks import tracks_in
    from ..system.home import Home
    from .ci import show_ci
    from .shrink import show_shrunk

    store = Store(Home.default())
    if search_id is None:
        tracks = list(tracks_in(store).all().values())
        # A watched probe's own runs are filed as a search, for their logs.
        latest = store.searches(_LISTED + len(tracks))
        _list([one for one in latest if one.started_by != "watch"][:_LISTED], tracks, as_json)
    else:
        search = store.search(search_id)
        found = _other_result(search)
        if isinstance(found, CiResult):
            show_ci(found, as_json=as_json)
        elif found:
            show_shrunk(found, as_json)
        else:
            _show(search, str(store.home.logs(search.id)), as_json)


def _other_result(search: "StoredSearch") -> "CiResult | Shrunk | None":
    """Of a `ci` or a `shrink` that has ended, and hasn't gone on since."""
    from ..store.ci_results import ci_results
    from ..store.shrink_results import shrink_results
    from ..store.store import Store
    from ..system.home import Home

    if search.running or search.started_by not in ("ci", "shrink"):
        return None
    store = Store(Home.default())
    shrunk = shrink_results(store).get(search.id)
    found = shrunk if shrunk and shrunk.outcome != "unfinished" else ci_results(store).get(search.id)
    return found if found and found.summary == search.note else None


def _state(search: "StoredSearch") -> str:
    if search.running:
        return "running"
    if _other_result(search):
        return "finished"
    finished = search.result.summary == search.note if search.result else search.started_by == "check"
    return "finished" if finished else "stopped"  # a search that went on after its result keeps that until the next


def _as_json(search: "StoredSearch") -> dict[str, object]:
    outcome, culprit = (search.result.outcome, search.result.culprit) if search.result else (None, None)
    found = {"outcome": outcome, "culprit": culprit, "summary": search.note}
    return {"id": search.id, "state": _state(search), **found, "command": search.command}


def _list(searches: list["StoredSearch"], tracks: list["Track"], as_json: bool) -> None:
    import time

    from ..model.comparisons import WORSE
    from ..reports.terminal import plain, table
    from ..reports.watch_ticks import track_json, tracks_table
    from ..text import shorten
    from .output import console, print_json

    if as_json:
        print_json({"searches": list(map(_as_json, searches)), "watched": list(map(track_json, tracks))})
        return
    rows = table("Id", "When", "Search", "State", "")
    for search in searches:
        # A comparison that found a difference names no commit, but "inconclusive" would read as a failure.
        result = search.result
        state = result.outcome if result and not search.running and result.ending != WORSE else _state(search)
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(search.updated))
        title, note = plain(shorten(search.title, 60)), plain(shorten(search.note, 80))
        rows.add_row(plain(search.id, "cyan"), when, title, state, note)
    if searches or not tracks:
        console().print(rows if searches else "No searches yet. Try `bisectbot demo`.")
    if searches and tracks:
        console().print()
    if tracks:
        console().print(tracks_table(tracks))


def _so_far(search: "StoredSearch") -> "SoFar | None":
    """None also if its repository is gone: the stored note is then all that is known."""
    from contextlib import suppress

    from ..commands.status import is_unfinished, so_far
    from ..errors import MachineFault, Mistake

    with suppress(Mistake, MachineFault):
        return so_far(search) if is_unfinished(search) else None
    return None


def _show(search: "StoredSearch", logs: str, as_json: bool) -> None:
    from ..reports.as_json import result_json
    from ..reports.terminal import plain, print_result, print_rows
    from .output import console, print_json

    progress = _so_far(search)
    if as_json:
        stored = result_json(search.result) if search.result else {"logs": logs}
        now = {} if not progress else result_json(progress.result) | {"seconds_to_go": round(progress.seconds_to_go)}
        print_json(_as_json(search) | stored | {key: now[key] for key in _OF_AN_UNFINISHED_SEARCH if key in now})
    elif progress:
        print_result(console(), progress.result)
    elif search.result and not search.running:
        print_result(console(), search.result)
    else:
        console().print(plain(f"Search {search.id} is {_state(search)}: {search.note}", "bold"), soft_wrap=True)
        label = "Resume" if _state(search) == "stopped" else "Command"
        rows = [("Search", plain(search.title)), (label, plain(search.command, "cyan")), ("Logs", plain(logs))]
        print_rows(console(), rows)
