"""From a search's id back to its parts and its space, for the commands that are given only the id."""

import functools
import operator
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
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
from ..store.store import Store, StoredSearch
from ..system.sandbox import Sandbox
from ..system.shell_variables import shaping_variables
from .origin import Origin, origins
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
    origin = origins(store).get(search.id)
    if origin is None:
        raise Mistake(f"{search.id} is no search of commits: it was made by `bisectbot {search.started_by}`.")
    request = _request(search, origin, changes)
    # A branch may have moved since, and `--good auto` has settled on a commit.
    ends = (search.result.good, search.result.bad) if search.result else (origin.good, origin.bad)
    context = _context(search, origin, context, will_run)
    with ExitStack() as held:
        try:
            parts, space = held.enter_context(open_space(request, context, will_run, ends if all(ends) else None))
        except Mistake as error:
            if origin.folder:
                raise
            raise Mistake(f"{error} {_where_it_was_typed(search)}") from error
        if will_run or not origin.folder:
            _require_the_same_test(search, origin, parts, space)
        yield search, parts, as_last_searched(space, store.runs.entries(search.id))


def _request(search: StoredSearch, origin: Origin, changes: dict[str, Any]) -> Request:
    request = replace(origin.request, fresh=False, keep_runs=None, **changes)
    repository = origin.repository or (search.result.repository if search.result else None)
    if repository and without_credentials(request.repo or "") != repository:  # else the request may hold its password
        return replace(request, repo=repository)
    return request


def _context(search: StoredSearch, origin: Origin, context: Context, will_run: bool) -> Context:
    if not origin.folder:
        reads_a_file = origin.request.config or context.config == Config()
        return replace(context, config=load_config(origin.request.config)) if reads_a_file else context
    config = _config(search, origin, context.config, will_run)
    then = {name: value for name, value in origin.shell.items() if MASK not in value}
    for_builds = {name: then[name] for name in then if compilers.shapes_a_build(name) and os.getenv(name) != then[name]}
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


def _require_the_same_test(search: StoredSearch, origin: Origin, parts: Parts, space: CommitSpace) -> None:
    here = parts.executor.machines.hardware()
    if origin.folder and here != origin.hardware:
        raise MachineFault(
            f"Search {search.id} ran on {hardware(origin.hardware)}, and this is {hardware(here)}. "
            "Its runs can't be compared with new ones, so search again."
        )
    if origin.experiment_digest:
        if origin.experiment_digest != parts.workloads.own.digest:
            raise Mistake(
                f"The probe of search {search.id} has changed. No copy is kept of a server's files, or of a probe "
                "that is large or holds a secret. Put it back as it was, or search again."
            )
    elif not (origin.probe and not space.request.serve) and key_of(parts, space) != parts.store.search(search.id).key:
        raise Mistake(
            f"The probe, the configuration or the machine differs from what it had. {_where_it_was_typed(search)}"
        )


def _where_it_was_typed(search: StoredSearch) -> str:
    return (
        f"Search {search.id} is from an older bisectbot, which stored less. "
        f"Try again in the folder where this was typed: {search.command}"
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
                if isinstance(found := functools.reduce(operator.getitem, place, source), str):  # type: ignore[arg-type]
                    return found
        raise Mistake(
            f"Search {search.id} needs {'.'.join(map(str, place))}. That is a secret, so it wasn't stored. "
            f"Put it in {origin.config_file}."
        )

    config = Config.model_validate(map_texts(origin.config, unmasked))
    return config.model_copy(update={"bot": present.bot, "watch": present.watch})
