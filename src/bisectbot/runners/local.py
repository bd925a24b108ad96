"""Tests on this machine."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..builds import environments
from ..builds.cache import Cache, Facts, Kind
from ..builds.compilers import program_exists
from ..builds.recipe import Prepared, Recipe, Site, Unbuildable
from ..config.settings import Config
from ..errors import MachineFault
from ..history.checkouts import check_out, update_submodules
from ..history.git import GitFailed
from ..history.repository import Repository
from ..observations import Observation
from ..probing.running import SANITIZER, Experiment, Stage, run_probe
from ..system.gpus import Gpu, visible_gpus
from ..system.processes import Launcher, ask
from ..system.sandbox import Sandbox
from ..text import digest, shorten
from . import sharing
from .runner import Errand, Job


class LocalRunner:
    def __init__(
        self,
        experiment: Experiment,
        config: Config,
        repository: Repository,
        recipe: Recipe,
        cache: Cache,
        sandbox: Sandbox,
        gpus: Sequence[Gpu] = (),
        gpus_each: int = 0,  # 0: the probe isn't given any of its own
    ) -> None:
        self._experiment, self._config, self._repository, self._recipe = experiment, config, repository, recipe
        self._cache, self._sandbox, self._gpus = cache, sandbox, gpus
        self._locks = cache.root / "locks"
        self._pool = sharing.GpuPool(gpus, gpus_each, self._locks)
        header = experiment.probe.header
        # A number from a probe that declares nothing may well be a time.
        self._timing = header.timing if header else experiment.metric is not None

    def hardware(self) -> dict[str, str]:
        facts = {"system": f"{platform.system()} {platform.machine()}"}
        for gpu in self._gpus[:1]:
            facts |= {"gpu": gpu.name, "capability": str(gpu.capability), "driver": gpu.driver}
        return facts

    def ready(self) -> Mapping[Kind, set[str]]:
        return {kind: self._cache.keys(kind) for kind in (Kind.ENVIRONMENT, Kind.BUILD, Kind.WHEEL)}

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        if self._experiment.sanitize and not program_exists(SANITIZER, self._config.env.get("PATH")):
            raise MachineFault(f"--sanitize needs {SANITIZER} on PATH. It comes with the CUDA toolkit, in its bin/.")
        self._recipe.check(ends, needed)

    def run(self, job: Job, errand: Errand) -> Observation:
        with ExitStack() as held:
            site = self._site(job, errand, held)
            try:
                with sharing.busy(self._locks, errand):
                    site.reset()
                    prepared = self._recipe.prepare(site)
                    tools = self._pytest(site, prepared.python)
            except Unbuildable as error:
                seen = Observation(
                    commit=job.commit, untestable=str(error), broken_entry=error.key, surely_broken=error.certain
                )
            else:
                seen = (
                    Observation(commit=job.commit)
                    if job.build_only
                    else self._probe(job, errand, site, prepared, tools)
                )
                facts = {"built_from": prepared.built_from, "machine": self.hardware() | prepared.facts}
                seen = seen.model_copy(update=facts | {"packages": prepared.packages if job.list_packages else {}})
            if site.made:  # while this job's entries are still held
                self._cache.prune(self._config.cache_limit_gb * 1e9)
        return seen.model_copy(update={"made": site.made, "build_log": site.log.name if site.log.exists() else None})

    def _site(self, job: Job, errand: Errand, held: ExitStack) -> Site:
        workspace = held.enter_context(self._cache.workspace(self._repository.key, self._repository.name))

        def reset() -> None:
            check_out(self._repository, workspace / "checkout", job.commit)
            try:
                update_submodules(self._repository, workspace / "checkout")
            except GitFailed as error:
                raise Unbuildable(shorten(f"its submodules can't be checked out: {error}", 300)) from error

        launcher, log = Launcher(errand.cancel, self._sandbox), errand.log("build")
        environment_of = job.environment_of or job.commit
        return Site(
            job.commit,
            environment_of,
            job.builds,
            job.cold,
            workspace,
            self._cache,
            launcher,
            log,
            errand.activity,
            reset,
            held,
        )

    def _pytest(self, site: Site, python: Path) -> list[Path]:
        """A folder with pytest in it, for an environment that has none. The environment itself stays as resolved."""
        if self._experiment.probe.pytest_id is None or ask([python, "-c", "import pytest"]) is not None:
            return []

        def make(folder: Path) -> Facts:
            if not environments.uv(
                site, "pip", "install", "--python", python, "--target", folder, "pytest", writable=[folder]
            ).ok:
                raise MachineFault(f"{python} has no pytest, and installing it failed. The log: {site.log}")
            return {"label": "pytest"}

        return [site.use(Kind.TOOL, f"pytest-{digest(ask([python, '--version']))}", make).path]

    def _probe(self, job: Job, errand: Errand, site: Site, prepared: Prepared, tools: list[Path]) -> Observation:
        with ExitStack() as held:
            gpus = held.enter_context(self._pool.take(job.commit, errand))
            held.enter_context((sharing.quiet if self._timing else sharing.busy)(self._locks, errand))
            state = held.enter_context(
                self._cache.growing(Kind.RUNTIME, f"probe-{errand.search_id}", "a probe's files")
            )
            variables = prepared.variables | self._config.env
            if gpus:  # nvidia-smi numbers GPUs by their bus; CUDA, by default, by their speed
                variables |= {
                    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
                    "CUDA_VISIBLE_DEVICES": ",".join(gpu.index for gpu in gpus),
                }
            stage = Stage(
                commit=job.commit,
                checkout=site.checkout,
                scratch=site.workspace / "probe",
                state=state,
                python=prepared.python,
                variables=variables,
                path=prepared.path,
                python_path=[*prepared.python_path, *tools],
                writable=prepared.writable,
            )
            errand.activity("probing")
            seen = run_probe(self._experiment, stage, site.launcher, errand.log("probe"), job.timeout)
            if (
                self._gpus
                and not seen.passed
                and not {gpu.uuid for gpu in self._gpus} <= {gpu.uuid for gpu in visible_gpus()}
            ):
                raise MachineFault(
                    f"A GPU was lost while the probe ran: nvidia-smi doesn't list it. The log: {errand.log('probe')}"
                )
            return seen
