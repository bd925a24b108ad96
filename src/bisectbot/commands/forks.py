"""A fork's pull request is a stranger's code. It runs in the sandbox, and leaves nothing that another run reads."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..builds.cache import Cache, Kind
from ..builds.environments import records
from ..errors import MachineFault, Mistake
from ..executors.executor import Executor, MachineSpec
from ..history.pull_requests import Revision, first_fork
from ..history.repository import Repository
from ..history.spellings import parse_pull_request
from ..model.request import Setup
from ..probe.loading import is_for_vllm
from ..store.store import Store
from ..system import locks
from ..system.processes import why_no_sandbox
from ..system.sandbox import LOGIN_IN_URL, SECRET_NAME
from ..system.untrusted import remove_tree
from .origin import origins
from .parts import Context, choose_repository
from .sandboxing import how_to_mend, sandbox_for

_OUTSIDE_CACHES = ("CCACHE_DIR", "UV_CACHE_DIR")  # a sandboxed build may write to these


def require_leave(pull: Revision, head_in_comment: str | None, context: Context) -> None:
    """Raises unless the configuration and the comment allow this very commit."""
    if not context.config.bot.forks:
        raise Mistake(
            f"`{pull.text}` comes from a fork, and the bot runs no fork's code. "
            "The configuration's `bot.forks: true` allows it."
        )
    if not context.sandbox.confine:
        raise Mistake(f"`{pull.text}` comes from a fork, whose code runs only in the sandbox. That is switched off.")
    if head_in_comment != pull.commit:
        moved = "has moved since you named its head" if head_in_comment else "comes from a fork"
        raise Mistake(
            f"`{pull.text}` {moved}, and its code would run on the bot's machine. "
            f"Read it at its present head, and then post: `/bisect test {pull.text} {pull.commit}`"
        )
    _require_no_outside_cache(context)


@contextmanager
def guarded(context: Context, subject: Setup | str, texts: Iterable[str | None] = ()) -> Iterator[Context]:
    """For a terminal's command: isolated, if its subject or one of `texts` names a fork's pull request.

    `subject` is the command's set-up, or the id of the search that it takes that from.
    """
    pulls = [text for text in (*texts, *_added_code(subject, context)) if text and parse_pull_request(text)]
    if not pulls or context.config.sandbox == "never":
        yield context
        return
    search_id, repository = _repository_of(subject, context)
    repository.sync()
    fork = first_fork(repository, pulls)
    if not fork:
        yield context
        return
    if problem := why_no_sandbox():
        raise MachineFault(
            f"{fork.text} comes from a fork, whose code runs only in a sandbox. That doesn't work here: {problem}\n"
            f"{how_to_mend(problem)}\nIf you trust it, put `sandbox: never` in bisectbot.yaml."
        )
    _require_no_outside_cache(context)
    context.listener.notice(f"{fork.text} comes from a fork, so it runs in the sandbox, with caches of its own.")
    confined = replace(context, sandbox=sandbox_for(context.config, context.home, repository.local))
    with isolated(confined, search_id) as own:
        yield own


def _added_code(subject: Setup | str, context: Context) -> tuple[str, ...]:
    if isinstance(subject, Setup):
        return subject.added_code
    store = Store(context.home)
    origin = origins(store).get(store.search(subject).id)
    return origin.request.added_code if origin else ()


def _repository_of(subject: Setup | str, context: Context) -> tuple[str, Repository]:
    """With the id of the search, if there is one."""
    if isinstance(subject, Setup):
        return "none", choose_repository(subject.repo, is_for_vllm(subject, context.config, context.folder), context)
    store = Store(context.home)
    search = store.search(subject)
    known = search.result or origins(store).get(search.id)
    return search.id, choose_repository((known and known.repository) or None, False, context)


def _require_no_outside_cache(context: Context) -> None:
    config = context.config
    if shared := [name for name in _OUTSIDE_CACHES if name in {*os.environ, *config.env, *config.build_env}]:
        raise Mistake(f"A fork's build could write to {shared[0]}, which other builds read. Unset that.")


@contextmanager
def isolated(context: Context, search_id: str) -> Iterator[Context]:
    """A context whose caches start empty and are deleted afterwards, and whose runs no search takes up."""
    shared = Cache(context.home.cache)
    folder = shared.root / "fork"
    with locks.exclusive(shared.root / "locks" / "fork.lock", context.cancel):
        remove_tree(folder)  # what a killed bot left
        own = Cache(folder)
        folder.mkdir()
        (folder / "locks").symlink_to(shared.root / "locks")  # the GPUs are still shared out
        _copy_probe_files(shared, own, search_id)

        def open_executor(spec: MachineSpec, repository: Repository, commits: Any, _: Cache, *rest: Any) -> Executor:
            return context.open_executor(_without_secrets(spec), repository, commits, own, *rest)

        try:
            with records.kept_apart(folder / "resolutions"):
                yield replace(context, open_executor=open_executor, is_isolated=True)
        finally:
            remove_tree(folder)


def _copy_probe_files(shared: Cache, own: Cache, search_id: str) -> None:
    """A probe may compare each run with the output that it kept from the good end."""
    entry = Kind.RUNTIME, f"probe-{search_id}", "a probe's files"
    with shared.growing(*entry) as source, own.growing(*entry) as target:
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def _without_secrets(spec: MachineSpec) -> MachineSpec:
    config = spec.config
    if spec.ray is not None or config.slurm is not None or config.image or not spec.sandbox.confine:
        raise Mistake(
            "A fork's code runs only in this machine's sandbox, and that search ran on a cluster or in images."
        )

    def harmless(variables: dict[str, str]) -> dict[str, str]:
        return {
            name: value
            for name, value in variables.items()
            if not SECRET_NAME.search(name) and not LOGIN_IN_URL.search(value)
        }

    changes = {"env": harmless(config.env), "build_env": harmless(config.build_env), "shared_cache": None}
    return replace(spec, config=config.model_copy(update=changes))
