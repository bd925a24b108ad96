"""`shrink`."""

from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ..errors import Mistake
from ..model.request import ShrinkRequest, flag_of
from . import completion, options

if TYPE_CHECKING:
    from ..model.shrinking import Shrunk

_BESIDE_A_SEARCH = ("config", "jobs", "max_runs", "max_time", "confidence", "min_rate", "fresh", "no_pack")


@options.taking(ShrinkRequest, *(one.name for one in fields(ShrinkRequest) if one.name != "command"))
def shrink(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="REV [-- COMMAND...]",
            autocompletion=completion.revisions,
            help="A commit that fails, and any command to use as the client.",
        ),
    ] = None,
    search: Annotated[str | None, Option(metavar="ID", help="Shrink the workload of this search.")] = None,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Find the cheapest server and request that fail alike, and their cures. It resumes.

    \b
    Examples:
      bisectbot shrink v0.10.0 --good v0.9.2 --serve 'vllm serve MODEL -tp 2 --enable-lora'
      bisectbot shrink --search 3f2a9c
    """
    from ..commands.shrink import shrink as shrink_workload
    from ..commands.shrink_search import shrink_search
    from .live import watching_run

    revision, named["command"] = _revision_and_command(words)
    if search:
        changes = _beside_a_search(revision, named)
        with watching_run(changes.pop("config", None), search) as context:
            shrunk = shrink_search(search, context, **changes)
    elif revision and named.get("serve"):
        request = ShrinkRequest(**named)
        with watching_run(request.config, request) as context:
            shrunk = shrink_workload(request, revision, context)
    else:
        raise Mistake("Give a commit that fails and --serve 'vllm serve ...', or else --search ID.")
    show_shrunk(shrunk, as_json)
    raise Exit(0 if shrunk.outcome == "shrunk" else 1)


def show_shrunk(shrunk: "Shrunk", as_json: bool, markdown: bool = False) -> None:
    from ..reports.shrinking import print_shrunk, shrunk_json, shrunk_markdown
    from .output import console, print_json

    if as_json:
        print_json({"id": shrunk.id, "markdown": shrunk_markdown(shrunk)} if markdown else shrunk_json(shrunk))
    elif markdown:
        print(shrunk_markdown(shrunk), end="")
    else:
        print_shrunk(console(), shrunk)


def _revision_and_command(words: list[str] | None) -> tuple[str | None, tuple[str, ...]]:
    revisions, command = options.revisions_and_command(words)
    if len(revisions) > 1:
        raise Mistake(f"Give one commit, not also {revisions[1]}. A good end goes after --good, and a client after --.")
    return next(iter(revisions), None), command


def _beside_a_search(revision: str | None, named: dict[str, Any]) -> dict[str, Any]:
    """The options that were given. None of them may change what is tested."""
    given = {name: value for name, value in named.items() if value not in ({}, getattr(ShrinkRequest, name, None))}
    refused = [flag_of(name) for name in given if name not in _BESIDE_A_SEARCH]
    if named["command"]:
        refused = ["the command after --"]
    if revision or refused:
        raise Mistake(f"--search gives the commits and the workload, so leave out {revision or refused[0]}.")
    return given
