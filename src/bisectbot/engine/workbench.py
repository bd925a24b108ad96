"""Everything that it takes to test a commit, gathered and checked before any work."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..builds.cache import Cache, Kind
from ..builds.recipe import BuildMode, layers_for
from ..builds.recipes import choose_recipe
from ..builds.vllm.layout import is_vllm
from ..config.settings import Config
from ..errors import Mistake
from ..history.contents import Parents
from ..history.repository import UPSTREAM_VLLM, Repository, enclosing_repository
from ..history.revisions import resolve
from ..home import Home
from ..probing.catalog import find_probe
from ..probing.header import with_defaults
from ..probing.probe import Probe, from_command
from ..probing.running import Experiment
from ..runners.cluster import joining
from ..runners.local import LocalRunner, examine_machine
from ..runners.runner import Assignment, Runner, shell_settings
from ..store.store import Store
from ..system.gpus import Gpu
from ..system.sandbox import Sandbox
from ..text import digest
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


def choose_repository(repo: str | None, for_vllm: bool, context: Context) -> Repository:
    if repo is None:
        here = enclosing_repository(Path.cwd())
        repo = UPSTREAM_VLLM if for_vllm and not (here and is_vllm(here, "HEAD")) else "."
    return Repository(repo, context.home.cache, context.listener.notice)


def load_probe(setup: Setup, config: Config, root: Path | None) -> Probe:
    return find_probe(setup.probe, config.probe_dirs, root) if setup.probe else from_command(setup.command, root)


class Workbench:
    def __init__(self, setup: Setup, context: Context, revisions: Sequence[str], will_run: bool = True) -> None:
        """The last of `revisions` decides the recipe."""
        self.setup, self.context = setup, context
        config, notice = context.config, context.listener.notice
        for_vllm = load_probe(setup, config, None).declared.project == "vllm"
        self.repository = choose_repository(setup.repo, for_vllm, context)
        self.probe = probe = load_probe(setup, config, self.repository.local)
        self.params = with_defaults(probe.header, setup.params, probe.name)
        judged_otherwise = setup.expect or setup.any_failure or setup.no_metric
        self.metric = setup.metric or (None if judged_otherwise else probe.declared.metric)
        experiment = Experiment(probe, self.params, self.metric, setup.expect, setup.sanitize)
        assignment = Assignment(experiment, config, context.sandbox, setup.jobs, will_run)

        # Before the repository is copied, which can take minutes.
        if setup.ray is not None:
            joining.join(setup.ray)
        gpus = examine_machine(assignment, notice) if setup.ray is None else []

        self.repository.sync()
        self.commits = [resolve(self.repository, revision) for revision in revisions]
        self.store, self.cache = Store(context.home), Cache(context.home.cache)
        self._equip(assignment, gpus)

    def varied(self, config: Config, setup: Setup | None = None) -> "Workbench":
        """The same probe and commits, under other settings or parameters."""
        other = copy.copy(self)
        other.setup, other.context = setup or self.setup, replace(self.context, config=config)
        other.params = with_defaults(self.probe.header, other.setup.params, self.probe.name)
        experiment = replace(self._assignment.experiment, params=other.params)
        assignment = replace(self._assignment, experiment=experiment, config=config)
        other._equip(assignment, examine_machine(assignment, lambda _: None) if self.setup.ray is None else [])
        return other

    def _equip(self, assignment: Assignment, gpus: Sequence[Gpu]) -> None:
        setup, context, self._assignment = self.setup, self.context, assignment
        config, notice = context.config, context.listener.notice
        self.runner: Runner
        if setup.ray is None:
            recipe = choose_recipe(self.repository, self.commits[-1], config, gpus, self.cache, notice)
            self.runner = LocalRunner(assignment, self.repository, recipe, self.cache, gpus)
        else:
            from ..runners.cluster.runner import ClusterRunner  # it imports Ray

            self.runner = ClusterRunner(assignment, self.repository, self.commits, notice, context.cancel)
        self.recipe = self.runner.recipe

    def key(self, *question: object) -> str:
        """Equal only if an old verdict would still hold. Confidence, budgets and jobs don't change one."""
        setup = self.setup
        judging = self.metric, setup.expect, setup.any_failure, setup.tolerate, setup.timeout, setup.sanitize
        building = self.recipe.identity(), setup.builds, self.runner.hardware()
        return digest(
            self.repository.key,
            self.probe.digest,
            self.params,
            self.context.config.env,
            shell_settings(),
            judging,
            building,
            question,
        )

    def unmade(self, commits: Parents, builds: BuildMode | None = None) -> dict[Kind, list[str]]:
        """One commit for each cache entry that these commits need and that isn't there."""
        ready = self.runner.ready()
        examples = {keys: sha for sha, keys in self.recipe.keys(commits).items()}
        layers = {
            layer: sha
            for keys, sha in examples.items()
            for layer in layers_for(keys, builds or self.setup.builds, ready)
        }
        return {
            kind: [sha for (own, key), sha in layers.items() if own is kind and key not in ready[kind]]
            for kind in ready
        }

    def check(self, ends: Sequence[str], commits: Parents | None = None) -> None:
        """Raise now for whatever testing these commits would find missing."""
        commits = commits or dict.fromkeys(ends, ())
        if self.setup.builds == "wheels" and not any(keys.wheel for keys in self.recipe.keys(commits).values()):
            raise Mistake(
                "--builds wheels: no wheel fits these commits. Wheels are vLLM's CUDA builds, and can't honour "
                "`build`, `build_env` or a pinned torch. Use --builds auto."
            )
        self.runner.check(ends, self.unmade(commits))

    def timing_scope(self, kind: str) -> str:
        what = (self.probe.digest, self.params, self.setup.sanitize) if kind == "probe" else self.recipe.name
        return digest(self.repository.key, what, kind)

    def typical_seconds(self, kind: Kind) -> float:
        return self.store.typical_seconds(self.timing_scope(kind)) or self.recipe.typical_seconds.get(kind, 0.0)
