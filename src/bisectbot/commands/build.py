"""`bisectbot build`: make commits' builds and run no probe, so that a search here or elsewhere finds them ready."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Literal

from ..builds.cache import Cache, Kind
from ..builds.recipe import BuildJob, Recipe, Unbuildable, ready_keys, unmade_layers
from ..builds.recipes import choose_recipe
from ..errors import Mistake
from ..executors.machine import gpus_in_sight
from ..history.ranges import range_between
from ..history.repository import Repository
from ..history.revisions import resolve
from ..model.request import BuildMode
from ..system.processes import Launcher
from .parts import Context, choose_repository


@dataclass(frozen=True)
class BuiltCommit:
    commit: str
    state: Literal["built", "cached", "downloaded", "wheel", "failed"]
    seconds: float
    libraries: dict[str, str] = field(default_factory=dict)  # where each came from
    shared: bool = False  # it is in the shared cache
    error: str | None = None
    log: str | None = None


def build_commits(
    repo: str | None, revisions: Sequence[str], capabilities: Sequence[str], mode: BuildMode, context: Context
) -> Iterator[BuiltCommit]:
    """One commit for each distinct build, as each is done."""
    if mode == "none":
        raise Mistake("--builds none leaves nothing to build. Give it to `run` or `check`.")
    for capability in capabilities:
        if not re.fullmatch(r"[1-9]\d?\.\d", capability):
            raise Mistake(f"--capability takes a compute capability such as 9.0, not '{capability}'.")
    repository, cache = choose_repository(repo, bool(capabilities), context), Cache(context.home.cache)
    repository.sync()
    groups = [_commits(repository, revision) for revision in revisions]
    gpus = [] if capabilities else gpus_in_sight(context.config)
    notice = context.listener.notice
    recipe = choose_recipe(repository, [*groups[-1]][-1], context.config, gpus, cache, notice, capabilities)
    keys = {sha: own for commits in groups for sha, own in recipe.keys(commits).items()}
    if not any(own.build for own in keys.values()):
        raise Mistake("This project has no build step. Give one under `build:` in the configuration.")
    distinct: dict[str | None, str] = {}
    for sha, own in keys.items():
        distinct.setdefault(own.build, sha)

    ready = ready_keys(cache, recipe.shared)
    needed: dict[Kind, list[str]] = {}
    for sha in distinct.values():
        for kind, _ in unmade_layers(keys[sha], mode, ready):
            needed.setdefault(kind, []).append(sha)
    recipe.check([*distinct.values()], needed)
    for sha in distinct.values():
        yield _build(recipe, repository, cache, sha, mode, context)


def _commits(repository: Repository, revision: str) -> dict[str, tuple[str, ...]]:
    """A..B holds both ends, since a search between them needs both."""
    first, dots, last = revision.partition("..")
    if not dots:
        return {resolve(repository, revision): ()}
    old, new = resolve(repository, first), resolve(repository, last or "HEAD")
    parents = {old: ()} if old == new else range_between(repository, old, new).parents
    return {sha: parents[sha] for sha in TopologicalSorter(parents).static_order()}


def _build(
    recipe: Recipe, repository: Repository, cache: Cache, sha: str, mode: BuildMode, context: Context
) -> BuiltCommit:
    log, started = context.home.logs("build") / f"{sha[:9]}-build.log", time.monotonic()
    log.parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)

    def activity(doing: str) -> None:
        context.listener.notice(f"{sha[:9]}: {doing}")

    with ExitStack() as held:
        site = BuildJob(
            repository, cache, Launcher(context.cancel, context.sandbox), log, activity, held, sha, sha, sha, mode
        )
        try:
            site.check_out(sha)
            entry = recipe.native(site, recipe.environment(site))
        except Unbuildable as error:
            return BuiltCommit(sha, "failed", time.monotonic() - started, error=str(error), log=str(log))
        assert entry
        cache.prune(context.config.cache_limit_gb * 1e9)
    state: Literal["built", "cached", "downloaded", "wheel"] = "cached"
    if entry.kind is Kind.WHEEL:
        state = "wheel"
    elif site.made.keys() & {Kind.BUILD, "download"}:
        state = "built" if Kind.BUILD in site.made else "downloaded"
    libraries, shared = entry.facts.get("libraries", {}), entry.key in recipe.shared.listed()
    return BuiltCommit(
        sha, state, time.monotonic() - started, libraries, shared, log=str(log) if log.exists() else None
    )
