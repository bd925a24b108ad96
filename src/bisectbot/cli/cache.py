"""`cache list` and `cache prune`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from . import options

if TYPE_CHECKING:
    from ..builds.cache import Entry

app = Typer(help="See and shrink the cache.\n\n\b\nExample:\n  bisectbot cache list", no_args_is_help=True)


@app.command("list")
def list_entries(config: options.Config = None, as_json: options.Json = False) -> None:
    """List the cached environments, builds and tools, the least recently used first.

    \b
    Example:
      bisectbot cache list
    """
    import time

    from ..builds.cache import Cache, total_bytes
    from ..config.settings import load_config
    from ..reports.terminal import plain, table
    from ..system.home import Home
    from ..text import size
    from .output import console, print_json

    cache, limit = Cache(Home.default().cache), load_config(config).cache_limit_gb * 1e9
    entries = cache.entries()
    if as_json:
        totals = {"bytes": total_bytes(entries), "limit": int(limit), "folder": str(cache.root)}
        print_json({"entries": list(map(_as_json, entries)), **totals})
        return
    rows = table("Kind", "Size", "Used", "What")
    for entry in (shown := [entry for entry in entries if entry.bytes]):
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
        rows.add_row(entry.kind, size(entry.bytes), used, plain(entry.facts.get("label", entry.key)))
    if shown:
        console().print(rows)
    console().print(plain(f"{size(total_bytes(entries))} of {size(limit)}, in {cache.root}"), soft_wrap=True)


@app.command()
def prune(
    everything: Annotated[bool, Option("--all", help="Remove everything that isn't in use.")] = False,
    limit_gb: Annotated[float | None, Option(metavar="GB", min=0, help="By default `cache_limit_gb`, or 100.")] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Remove the least recently used entries, down to the limit. What a search is using stays.

    \b
    Example:
      bisectbot cache prune --limit-gb 20
    """
    from ..builds.cache import Cache, total_bytes
    from ..config.settings import load_config
    from ..errors import Mistake
    from ..system.home import Home
    from ..text import size
    from .output import console, print_json

    if limit_gb is not None and not limit_gb >= 0:
        raise Mistake(f"--limit-gb must be a number from 0 up, not {limit_gb}.")
    cache = Cache(Home.default().cache)
    before = total_bytes(cache.entries())
    limit = 0 if everything else load_config(config).cache_limit_gb if limit_gb is None else limit_gb
    removed = cache.prune(1e9 * limit)
    left = total_bytes(cache.entries())
    if as_json:
        print_json({"removed": list(map(_as_json, removed)), "bytes": left})
    else:
        console().print(
            f"Removed {len(removed)} of the cache's entries ({size(max(0, before - left))}). {size(left)} remain."
        )


def _as_json(entry: "Entry") -> dict[str, object]:
    return {
        "kind": entry.kind,
        "key": entry.key,
        "label": entry.facts.get("label"),
        "bytes": entry.bytes,
        "used": entry.used,
    }
