"""Everything that it takes to test a commit, gathered and checked before any work."""

import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from ..probing import needs
from ..probing.catalog import find_probe
from ..probing.header import with_defaults
from ..probing.probe import Probe, from_command
from ..probing.running import Experiment
from ..runners.local import LocalRunner
from ..runners.runner import Runner
from ..store.store import Store
from ..system.gpus import visible_gpus
from ..system.sandbox import SECRET_NAME, Sandbox
from ..text import digest
from .progress import Listener
from .request import Setup

# The shell's variables that change what vLLM does, and so what a verdict means.
_SHAPES_A_RUN = re.compile(r"(VLLM|TORCH|PYTORCH|TRITON|NCCL)_\w+|CUDA_LAUNCH_BLOCKING")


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
        if config.python and not os.access(config.python, os.X_OK):
            raise Mistake(f"python: {config.python} isn't a program. Give the path of an environment's bin/python.")
        for_vllm = load_probe(setup, config, None).declared.project == "vllm"
        self.repository = choose_repository(setup.repo, for_vllm, context)
        self.probe = probe = load_probe(setup, config, self.repository.local)
        self.params = with_defaults(probe.header, setup.params, probe.name)
        judged_otherwise = setup.expect or setup.any_failure
        self.metric = setup.metric or (None if judged_otherwise else probe.declared.metric)
        experiment = Experiment(probe, self.params, self.metric, setup.expect, setup.sanitize)

        gpus_each = needs.gpus_needed(probe, self.params)
        gpus = needs.fitting_gpus(probe, gpus_each if will_run else 0, visible_gpus())
        if gpus_each and config.target == "cpu":
            raise Mistake(f"The probe {probe.name} needs a GPU, but the configuration says `target: cpu`.")
        if warning := needs.hardware_warning(probe, gpus):
            notice(warning)

        self.repository.sync()
        self.commits = [resolve(self.repository, revision) for revision in revisions]
        self.store, self.cache = Store(context.home), Cache(context.home.cache)
        self.recipe = choose_recipe(self.repository, self.commits[-1], config, gpus, self.cache, notice)
        if self.recipe.uses_gpu and (probe.header or setup.jobs > 1):
            gpus_each = max(gpus_each, 1)
        used = gpus[: gpus_each * setup.jobs] if gpus_each else gpus if self.recipe.uses_gpu else []
        self.runner: Runner = LocalRunner(
            experiment, config, self.repository, self.recipe, self.cache, context.sandbox, used, gpus_each
        )

    def key(self, *question: object) -> str:
        """Equal only if an old verdict would still hold. Confidence, budgets and jobs don't change one."""
        setup = self.setup
        shell = {
            name: value
            for name, value in os.environ.items()
            if _SHAPES_A_RUN.fullmatch(name) and not SECRET_NAME.search(name)
        }
        judging = self.metric, setup.expect, setup.any_failure, setup.timeout, setup.sanitize
        building = self.recipe.identity(), setup.builds, self.runner.hardware()
        return digest(
            self.repository.key,
            self.probe.digest,
            self.params,
            self.context.config.env,
            shell,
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
