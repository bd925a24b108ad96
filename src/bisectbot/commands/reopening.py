"""From a search's id back to its parts and its space, for the commands that are given only the id."""

import functools
import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from ..bisect.space import CommitSpace
from ..bisect.stand_ins import as_last_searched
from ..builds import compilers
from ..config.settings import Config, load_config
from ..errors import MachineFault, Mistake
from ..history.repository import without_credentials
from ..model.request import Request
from ..reports.masked_config import Place, map_texts
from ..reports.phrases import hardware
from ..reports.scrubbing import MASK
from ..store.migrations.released_commands import ask_again
from ..store.store import Store, StoredSearch
from ..system.sandbox import Sandbox
from ..system.shell_variables import shaping_variables
from .origin import Origin, origin_of, origins
from .parts import Context, Parts
from .run import key_of, open_space


@contextmanager
def reopen(
    search_id: str, context: Context, will_run: bool = True, **changes: Any
) -> Iterator[tuple[StoredSearch, Parts, CommitSpace]]:
    """The search as it was asked. This takes no lock.

    `context` gives the home, the listener and the executor, and its configuration may supply the secrets. `changes`
    are fields of the request, such as `jobs`. Without `will_run`, neither secrets nor the same hardware are needed.
    """
    store = Store(context.home)
    search = store.search(search_id)
    origin = origins(store).get(search.id) or _recovered(store, search, context, will_run)
    if origin is None:
        raise Mistake(f"{search.id} is no search of commits: it was made by `bisectbot {search.started_by}`.")
    request = replace(origin.request, fresh=False, keep_runs=None, **changes)
    if without_credentials(request.repo or "") != origin.repository:  # else it may hold the password
        request = replace(request, repo=origin.repository)
    ends = _settled_ends(search) or (origin.good, origin.bad)
    context = _context(search, origin, context, will_run)
    with open_space(request, context, will_run, ends) as (parts, space):
        if will_run:
            _require_the_same_test(search, origin, parts)
        yield search, parts, as_last_searched(space, store.runs.entries(search.id))


def _settled_ends(search: StoredSearch) -> tuple[str, str] | None:
    """A branch may have moved since, and `--good auto` has settled on a commit."""
    return (search.result.good, search.result.bad) if search.result else None


def _recovered(store: Store, search: StoredSearch, context: Context, will_run: bool) -> Origin | None:
    def ask(request: Request, config: Config) -> tuple[str, Origin]:
        here = replace(context, config=config)
        with open_space(request, here, will_run, _settled_ends(search)) as (parts, space):
            return key_of(parts, space), origin_of(request, parts, space.span.good, space.span.bad)

    origin = ask_again(store, search, context.config, ask)
    if origin:
        origins(store).put(search.id, origin)
    return origin


def _context(search: StoredSearch, origin: Origin, context: Context, will_run: bool) -> Context:
    config = _config(search, origin, context.config, will_run)
    then = {name: value for name, value in origin.shell.items() if MASK not in value}
    changed = {name: value for name, value in then.items() if os.getenv(name) != value}
    for_builds = {name: value for name, value in changed.items() if compilers.shapes_a_build(name)}
    set_since = shaping_variables(os.environ).keys() - origin.shell.keys()
    others = {name: value for name, value in os.environ.items() if name not in set_since}
    sandbox = origin.sandbox if context.sandbox == Sandbox() else context.sandbox
    return replace(
        context,
        config=config.model_copy(update={"build_env": for_builds | config.build_env}),
        sandbox=replace(sandbox, shell=others | then),
        folder=origin.folder if origin.folder.is_dir() else context.folder,
        probe=origin.probe,
    )


def _require_the_same_test(search: StoredSearch, origin: Origin, parts: Parts) -> None:
    here = parts.executor.machines.hardware()
    if here != origin.hardware:
        raise MachineFault(
            f"Search {search.id} ran on {hardware(origin.hardware)}, and this is {hardware(here)}. "
            "Its runs can't be compared with new ones, so search again."
        )
    then = origin.experiment_digest
    if then != parts.workloads.own.digest and not parts.released.is_experiment(then):
        raise Mistake(
            f"The probe of search {search.id} has changed. No copy is kept of a server's files, or of a probe "
            "that is large or holds a secret. Put it back as it was, or search again."
        )


def _config(search: StoredSearch, origin: Origin, present: Config, will_run: bool) -> Config:
    """Each secret comes from where it is now: the search's file, the present configuration, or the shell."""

    def unmasked(place: Place, text: str) -> str:
        if MASK not in text or not will_run:
            return text
        sources = [present.model_dump(mode="json"), dict.fromkeys(("env", "build_env"), os.environ)]
        with suppress(Mistake):
            sources.insert(0, load_config(origin.config_file).model_dump(mode="json"))
        for source in sources:
            with suppress(LookupError, TypeError):
                found = functools.reduce(operator.getitem, place, source)  # type: ignore[arg-type]
                if isinstance(found, str):
                    return found
        raise Mistake(
            f"Search {search.id} needs {'.'.join(map(str, place))}. That is a secret, so it wasn't stored. "
            f"Put it in {origin.config_file}."
        )

    config = Config.model_validate(map_texts(origin.config, unmasked))
    return config.model_copy(update={"bot": present.bot, "watch": present.watch, "sandbox": present.sandbox})
