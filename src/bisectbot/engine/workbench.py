"""Everything that it takes to test a commit, gathered and checked before any work."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..builds.cache import Cache, Kind
from ..builds.recipe import Keys, unmade_layers
from ..builds.recipes import known_project
from ..config.settings import Config
from ..errors import Mistake
from ..executors.choosing import OpenRunner, check_machine, open_runner
from ..executors.executor import Assignment, shell_settings
from ..history.contents import Parents
from ..history.repository import UPSTREAM_VLLM, Repository, enclosing_repository
from ..history.revisions import resolve
from ..model.variants import Variant
from ..probe.probe import Probe
from ..store.store import Store
from ..system.home import Home
from ..system.sandbox import Sandbox
from ..text import digest
from .experiments import experiment_of, is_for_vllm, needs_repository
from .progress import Listener
from .request import Setup


@dataclass(frozen=True)
class Context:
    """Where a search runs, and for whom."""

    home: Home
    config: Config
    listener: Listener = field(default_factory=Listener)
    sandbox: Sandbox = field(default_factory=Sandbox)
    cancel: threading.Event = field(default_factory=threading.Event)
    open_runner: OpenRunner = open_runner
    probe: Probe | None = None  # as a stored search had it, in place of what its files hold now


def choose_repository(repo: str | None, for_vllm: bool, context: Context) -> Repository:
    if repo is None:
        here = enclosing_repository(Path.cwd())
        repo = UPSTREAM_VLLM if for_vllm and not (here and known_project(here, "HEAD")) else "."
    return Repository(repo, context.home.cache, context.listener.notice)


class Workbench:
    """Use it in a `with` block, which closes its runner."""

    def __init__(self, setup: Setup, context: Context, revisions: Sequence[str], will_run: bool = True) -> None:
        """The last of `revisions` decides the recipe."""
        self.setup, self.context = setup, context
        config, notice = context.config, context.listener.notice
        self.repository = choose_repository(setup.repo, not context.probe and is_for_vllm(setup, config), context)

        def assign(commits: Sequence[str]) -> Assignment:
            experiment = experiment_of(setup, config, self.repository, commits, context.probe)
            native = setup.builds != "none"
            return Assignment(experiment, config, context.sandbox, setup.jobs, will_run, setup.ray, native)

        early = not (context.probe or needs_repository(setup, config))
        if early:  # before the repository is copied, which can take minutes
            check_machine(assign([]), notice)
        self.repository.sync()
        self.commits = [resolve(self.repository, revision) for revision in revisions]
        self.assignment = assign(self.commits)
        if not early:
            check_machine(self.assignment, notice)
        experiment = self.assignment.experiment
        self.probe, self.params, self.metric = experiment.probe, dict(experiment.params), experiment.metric
        self.store, self.cache = Store(context.home), Cache(context.home.cache)
        self.runner = context.open_runner(
            self.assignment, self.repository, self.commits, self.cache, notice, context.cancel
        )
        self.recipe = self.runner.recipe

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()

    def plain(self, commit: str) -> Variant:
        return Variant(source=commit, builds=self.setup.builds)

    def key(self, *question: object, like: Variant | None = None, probe: str | None = None) -> str:
        """Equal only if an old verdict would still hold. Confidence, budgets and jobs don't change one.

        With the digest of another `probe`, it is the key that the same question had with that one.
        """
        setup, like = self.setup, like or self.plain("")
        runner, assignment = self.runner.varied(like.settings), self.assignment.varied(like.settings)
        judging = self.metric, setup.expect, setup.any_failure, setup.tolerate, setup.timeout, setup.sanitize
        return digest(
            self.repository.key,
            probe or self.probe.digest,
            assignment.experiment.params,
            assignment.config.env,
            shell_settings(),
            judging,
            (runner.recipe.identity(), like.builds, runner.hardware()),
            question,
            *assignment.experiment.additions,
        )

    def keys_of(self, variant: Variant) -> Keys:
        return self.runner.varied(variant.settings).recipe.keys({variant.commit: ()})[variant.commit]

    def unmade(self, variant: Variant) -> set[Kind]:
        """The kinds of cache entry that would have to be made to run it."""
        return {kind for kind, _ in unmade_layers(self.keys_of(variant), variant.builds, self.runner.ready())}

    def check(self, ends: Sequence[str], commits: Parents | None = None, like: Variant | None = None) -> None:
        """Raise now for whatever testing these commits would find missing."""
        like = like or self.plain("")
        runner = self.runner.varied(like.settings)
        ready, keys = runner.ready(), runner.recipe.keys(commits or dict.fromkeys(ends, ()))
        if like.builds == "wheels" and not any(own.wheel for own in keys.values()):
            raise Mistake(
                "--builds wheels: no wheel fits these commits. Wheels are vLLM's CUDA builds, and can't honour "
                "`build`, `build_env` or a pinned torch. Use --builds auto."
            )
        examples = {own: sha for sha, own in keys.items()}
        missing = {layer: sha for own, sha in examples.items() for layer in unmade_layers(own, like.builds, ready)}
        runner.check(ends, {kind: [sha for (own, _), sha in missing.items() if own is kind] for kind in ready})

    def timing_scope(self, kind: str) -> str:
        probing = self.probe.digest, self.params, self.setup.sanitize, *self.assignment.experiment.additions
        return digest(self.repository.key, probing if kind == "probe" else self.recipe.name, kind)

    def typical_seconds(self, kind: Kind) -> float:
        return self.store.typical_seconds(self.timing_scope(kind)) or self.recipe.typical_seconds.get(kind, 0.0)

    def typical_probe_seconds(self) -> float:
        return self.store.typical_seconds(self.timing_scope("probe")) or self.recipe.project.probe_seconds
