"""Release 0.1.0 stored only a search's command. To reopen one, that is asked again in this folder."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ...config.settings import Config, load_config
from ...errors import Mistake
from ...history.repository import without_credentials
from ...model.request import Request
from ...model.stored import Stored
from ..store import Records, Store, StoredSearch
from .run_log import ONLY_A_COMMAND

Found = TypeVar("Found")


class _Command(Stored):
    request: Request


def ask_again(
    store: Store,
    search: StoredSearch,
    config: Config,
    ask: Callable[[Request, Config], tuple[str, Found]],
) -> Found | None:
    """What `ask` finds out, if the key that it gives is the search's. None for any other search."""
    stored = Records(store, ONLY_A_COMMAND, _Command).get(search.id)
    if not stored:
        return None
    request = replace(stored.request, fresh=False)
    if search.result and without_credentials(request.repo or "") != search.result.repository:
        request = replace(request, repo=search.result.repository)
    try:
        if request.config or config == Config():
            config = load_config(request.config)
        key, found = ask(request, config)
        if key == store.search(search.id).key:
            return found
        problem = "The probe, the configuration or the machine differs from what it had."
    except Mistake as error:
        problem = str(error)
    raise Mistake(
        f"Search {search.id} is from an older bisectbot, which stored only its command. {problem} "
        f"Try again in the folder where this was typed: {search.command}"
    )
