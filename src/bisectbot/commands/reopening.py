"""From a search's id back to its request, context and space, for the commands that are given only the id."""

import functools
import operator
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..bisect.space import CommitSpace
from ..config.settings import Config, load_config
from ..engine.request import Request, parse_params
from ..engine.workbench import Context
from ..errors import MachineFault, Mistake
from ..executors.executor import shell_settings
from ..history.repository import without_credentials
from ..reports.phrases import hardware
from ..reports.scrubbing import MASK
from ..store.origin import Origin, Place, experiment_digest, map_texts, origins
from ..store.store import Store, StoredSearch
from ..system.sandbox import Sandbox
from .run import key_of, open_space


@contextmanager
def reopen(
    search_id: str, context: Context, will_run: bool = True, **changes: Any
) -> Iterator[tuple[StoredSearch, CommitSpace]]:
    """The search as it was asked: see `space.request` and `space.bench.context`. This takes no lock.

    `context` gives the home, the listener and the runner, and its configuration may supply the secrets. `changes` are
    fields of the request, such as `jobs`. Without `will_run`, neither secrets nor the same hardware are needed.
    """
    store = Store(context.home)
    search = store.search(search_id)
    if search.started_by != "run":
        raise Mistake(f"{search.id} is no search of commits: it was made by `bisectbot {search.started_by}`.")
    request, origin = replace(request_of(search.command), **changes), origins(store).get(search.id)
    with ExitStack() as held:
        if origin:
            yield search, _as_it_was(search, request, origin, context, will_run, held)
        else:
            yield search, _from_its_command(search, request, context, will_run, held)


def request_of(command: str) -> Request:
    """The reverse of `Request.command_line`."""
    options = {"--" + option.name.replace("_", "-"): option for option in fields(Request)}
    words = iter(shlex.split(command)[2:])
    given: dict[str, Any] = {"params": {}}
    try:
        for flag in words:
            if flag == "--":
                given["command"] = list(words)
            elif flag == "--set":
                given["params"] |= parse_params([next(words)])
            elif (option := options[flag]).default == ():
                given.setdefault(option.name, []).append(next(words))
            else:
                given[option.name] = True if option.default is False else next(words)
        return TypeAdapter(Request).validate_python(given)
    except (KeyError, StopIteration, ValidationError) as error:
        raise Mistake(f"This version of bisectbot can't read the search's command: {command}") from error


def _as_it_was(
    search: StoredSearch, request: Request, origin: Origin, context: Context, will_run: bool, held: ExitStack
) -> CommitSpace:
    config = _config(search, origin, context.config, will_run)
    sandbox = origin.sandbox if context.sandbox == Sandbox() else context.sandbox
    if without_credentials(request.repo or "") != origin.repository:  # else the command line may hold its password
        request = replace(request, repo=origin.repository)
    held.enter_context(_shell_as_it_was(origin.shell))
    with chdir(origin.folder if origin.folder.is_dir() else "."):  # the command line may name files
        context = replace(context, config=config, sandbox=sandbox, probe=origin.probe)
        space = held.enter_context(open_space(request, context, will_run, _ends(search) or (origin.good, origin.bad)))
    if will_run and experiment_digest(space) != origin.experiment:
        raise Mistake(
            f"The probe of search {search.id} has changed. No copy is kept of a server's files, or of a probe that is "
            "large or holds a secret. Put it back as it was, or search again."
        )
    if will_run and (here := space.bench.runner.hardware()) != origin.hardware:
        raise MachineFault(
            f"Search {search.id} ran on {hardware(origin.hardware)}, and this is {hardware(here)}. "
            "Its runs can't be compared with new ones, so search again."
        )
    return space


def _from_its_command(
    search: StoredSearch, request: Request, context: Context, will_run: bool, held: ExitStack
) -> CommitSpace:
    """Release 0.1.0 stored nothing else. The key shows whether the command still asks the same question here."""
    if search.result and without_credentials(request.repo or "") != search.result.repository:
        request = replace(request, repo=search.result.repository)
    try:
        config = load_config(request.config) if request.config or context.config == Config() else context.config
        space = held.enter_context(open_space(request, replace(context, config=config), will_run, _ends(search)))
        if key_of(space) == search.key:
            return space
        problem = "The probe, the configuration or the machine differs from what it had."
    except Mistake as error:
        problem = str(error)
    raise Mistake(
        f"Search {search.id} is from an older bisectbot, which stored only its command. {problem} "
        f"Try again in the folder where this was typed: {search.command}"
    )


def _ends(search: StoredSearch) -> tuple[str, str] | None:
    """A branch may have moved since, and `--good auto` has settled on a commit."""
    return (search.result.good, search.result.bad) if search.result else None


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


@contextmanager
def _shell_as_it_was(then: Mapping[str, str]) -> Iterator[None]:
    now = shell_settings()

    def switch(old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for name in old.keys() - new.keys():
            os.environ.pop(name, None)
        os.environ.update({name: value for name, value in new.items() if MASK not in value})

    switch(now, then)
    try:
        yield
    finally:
        switch(then, now)
