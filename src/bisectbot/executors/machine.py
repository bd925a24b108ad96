"""Run one job on this machine: check out, build, probe. Ray's nodes use the same code."""

import functools
import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from ..builds.cache import Cache, Kind
from ..builds.compilers import program_exists
from ..builds.environments import default_python
from ..builds.recipe import BuildJob, ReadyCheckout, Recipe, Unbuildable, prepare, ready_keys
from ..builds.recipes import choose_recipe
from ..builds.sandbox_contents import downloads_in, furnished
from ..config.settings import Config
from ..errors import MachineFault, Mistake
from ..history.repository import Repository
from ..model.observations import Observation
from ..model.variants import EAGER, PACKED, Settings
from ..probe import needs
from ..probe.experiment import Experiment, Stage
from ..probe.models_in_sandbox import own_caches
from ..probe.running import run_probe, shell_in
from ..probe.sanitizer import SANITIZER
from ..serving import ports
from ..serving.model_size import hub_cache
from ..system import cuda_driver
from ..system.faults import SuspectedFault
from ..system.gpus import Gpu, has_amd_gpus, visible_gpus
from ..system.limits import own_limits
from ..system.processes import Launcher
from ..text import digest
from . import sharing
from .executor import JobHandle, MachineSpec, Submission
from .gpu_faults import excused_by_neighbours, require_sound_gpus
from .packing import Packing, SizeUnknown, packing_for
from .tools import Tools, tools_for


def examine_machine(spec: MachineSpec, notice: Callable[[str], None]) -> list[Gpu]:
    """The GPUs that suit the probe. Raises if this machine can't do the work."""
    config, probe = spec.config, spec.experiment.probe
    if config.python and not config.image and not os.access(config.python, os.X_OK):
        raise Mistake(f"python: {config.python} isn't a program. Give the path of an environment's bin/python.")
    count = spec.gpus_needed(spec.experiment)
    if count and config.target == "cpu":
        raise Mistake(f"The probe {probe.name} needs a GPU, but the configuration says `target: cpu`.")
    at_hand = gpus_in_sight(config) if spec.gpus is None else spec.gpus
    gpus = needs.fitting_gpus(probe, count if spec.will_run else 0, at_hand)
    if warning := needs.hardware_warning(probe, gpus):
        notice(warning)
    return gpus


def gpus_in_sight(config: Config) -> list[Gpu]:
    return visible_gpus(config.env.get("CUDA_VISIBLE_DEVICES"))


def _launcher_for(site: BuildJob, prepared: ReadyCheckout, gpus: Sequence[Gpu]) -> Launcher:
    if prepared.container is None:
        return site.launcher
    # The checkout's .git leads to the repository.
    return site.launcher.inside(prepared.container.with_gpus(gpus)).showing(site.repository.path, *prepared.shown)


@dataclass(frozen=True)
class Shell:
    run: Callable[[Sequence[str]], int]
    unbuilt: str | None  # why it has only the commit's source


class Machine:
    def __init__(
        self,
        spec: MachineSpec,
        repository: Repository,
        commit: str,
        cache: Cache,
        notice: Callable[[str], None],
        scheduler: sharing.GpuScheduler | None = None,
    ) -> None:
        """`commit` decides the recipe. With a scheduler, that gives out the GPUs."""
        self._spec, self._config = spec, spec.config
        self._sandbox = furnished(spec.sandbox, self._config, cache.root).showing([repository.path])
        self._repository, self._cache = repository, cache
        self._locks = cache.root / "locks" / spec.node
        self._with = functools.cache(
            lambda settings: Machine(spec.varied(settings), repository, commit, cache, notice, scheduler)
        )
        self._all_gpus = gpus = examine_machine(spec, lambda _: None)[: scheduler.count if scheduler else None]
        self._recipe = self._choose_recipe(commit, gpus, notice)
        self.gpus_each = self._gpus_for(spec.experiment)
        # Others may be using this machine too.
        self.gpus = sorted(gpus, key=lambda gpu: -round(min(gpu.free_gb, 1e6)))[: self.gpus_each * spec.jobs]
        self._default_gpu = [] if self._config.target == "cpu" else gpus[:1]  # for a probe that was lent none
        self._take_gpus: sharing.TakeGpus = sharing.GpuPool(self.gpus, self._locks).take
        if scheduler and self.gpus:
            self._take_gpus = scheduler.lender(self.gpus_each)
        self._shared_gpus = sharing.SharedGpus(self._take_gpus)
        self._limits = own_limits()
        self._packings: dict[str, Packing | None] = {}

    def _choose_recipe(self, commit: str, gpus: Sequence[Gpu], notice: Callable[[str], None]) -> Recipe:
        spec, repository, config, cache = self._spec, self._repository, self._config, self._cache
        if not config.image:
            launcher = Launcher(sandbox=self._sandbox)
            return choose_recipe(repository, commit, config, gpus, cache, notice, launcher=launcher, native=spec.native)
        from ..images.recipe import ImageRecipe, Surroundings  # it imports requests, which is slow

        around = Surroundings(
            shell=self._sandbox.offered,
            workload_text=spec.experiment.text,
            has_nvidia_gpus=bool(gpus),
            has_amd_gpus=spec.unlisted_gpus and has_amd_gpus(),
            runs_here=spec.gpus is None,
            begins_a_search=spec.will_run and not spec.node,
            may_borrow=spec.may_borrow,
        )
        return ImageRecipe(repository, commit, config, around, cache, notice)

    def width(self, experiment: Experiment, shortcuts: Sequence[str]) -> int:
        """How many packed runs fit on one GPU, or 0. Raises `SizeUnknown` until the model has been downloaded."""
        packing = self._packing(experiment)
        if not packing:
            return 0
        free_bytes = min(min(gpu.free_gb for gpu in self.gpus) * 1e9, 1e15)
        return packing.width(shortcuts, free_bytes, self._limits)

    def _packing(self, experiment: Experiment) -> Packing | None:
        """Only vLLM's recipe can show a run a slice of the GPU."""
        if self._config.image or not (self._recipe.uses_gpu and self.gpus and self._gpus_for(experiment) == 1):
            return None
        if experiment.digest not in self._packings:
            variables = {
                **self._sandbox.offered,
                **self._config.env,
                **(experiment.serve.variables if experiment.serve else {}),
            }
            caches = [hub_cache(variables), own_caches(downloads_in(self._cache.root))["HF_HUB_CACHE"]]
            self._packings[experiment.digest] = packing_for(experiment, caches)
        return self._packings[experiment.digest]

    def _gpus_for(self, experiment: Experiment) -> int:
        count = self._spec.gpus_needed(experiment)
        if count or not self._recipe.uses_gpu:
            return count
        # A probe that declares nothing may use every GPU, unless other jobs need theirs.
        return 1 if experiment.probe.header or experiment.serve or self._spec.jobs > 1 else len(self._all_gpus)

    def varied(self, settings: Settings) -> "Machine":
        return self if settings == Settings() else self._with(settings)

    def recipe(self, settings: Settings) -> Recipe:
        return self.varied(settings)._recipe

    def hardware(self) -> dict[str, str]:
        facts = {"system": f"{platform.system()} {platform.machine()}"}
        for gpu in self.gpus[:1] or (self._default_gpu if self._config.build else []):
            facts |= {"gpu": gpu.name, "capability": str(gpu.capability), "driver": gpu.driver}
        return facts

    def ready(self) -> Mapping[Kind, set[str]]:
        return ready_keys(self._cache, self._recipe.shared)

    def check(self, settings: Settings, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        runs_here = self._spec.gpus is None and not self._config.image
        if runs_here and self._spec.experiment.sanitize and not program_exists(SANITIZER, self._config.env.get("PATH")):
            raise MachineFault(f"--sanitize needs {SANITIZER} on PATH. It comes with the CUDA toolkit, in its bin/.")
        self.recipe(settings).check(ends, needed)

    def run(self, submission: Submission, handle: JobHandle) -> Observation:
        """Any thread may call this. A broken commit is an observation, and a broken machine raises."""
        settings = submission.job.variant.settings
        experiment = submission.experiment.with_params(settings.params)
        return self.varied(settings)._run(replace(submission, experiment=experiment), handle)

    def _run(self, submission: Submission, handle: JobHandle) -> Observation:
        job = submission.job
        seen = Observation(commit=job.variant.commit)
        with ExitStack() as held:
            site = self._site(submission, handle, held)
            try:
                with sharing.busy(self._locks, handle):
                    if job.resolve_only:
                        return seen.but(repairs=self._recipe.resolve(site))
                    prepared = prepare(self._recipe, site)
                    needs_none = job.build_only or prepared.container  # nothing can be added to an image
                    tools = Tools() if needs_none else tools_for(submission.experiment.probe, site, prepared)
            except Unbuildable as error:
                seen = seen.but(untestable=str(error), broken_entry=error.key, surely_broken=error.certain)
            except SuspectedFault as fault:
                seen = seen.but(untestable=fault.claim, broken_entry=fault.build, blames_the_machine=True)
            else:
                seen = seen if job.build_only else self._probe(submission, handle, site, prepared, tools)
                seen = seen.but(built_from=prepared.built_from, machine=self.hardware() | prepared.facts)
                seen = seen.but(outputs=prepared.outputs)
                seen = seen.but(packages=prepared.packages if job.build_only else {}, repairs=prepared.repairs)
            if site.made:  # while this job's entries are still held
                self._cache.prune(self._config.cache_limit_gb * 1e9)
        return seen.but(made=site.made, build_log=site.log.name if site.log.exists() else None)

    @contextmanager
    def shell(self, submission: Submission, handle: JobHandle) -> Iterator[Shell]:
        """It holds no GPU, so a running search isn't kept waiting."""
        with ExitStack() as held:
            site, unbuilt = self._site(submission, handle, held), None
            try:
                with sharing.busy(self._locks, handle):
                    prepared = prepare(self._recipe, site)
            except Unbuildable as error:
                prepared, unbuilt = ReadyCheckout(default_python()), f"{error}. The log: {site.log}"
            stage = self._stage(submission, site, prepared, Tools(), [])
            yield Shell(shell_in(submission.experiment, stage, _launcher_for(site, prepared, []), site.log), unbuilt)

    def _site(self, submission: Submission, handle: JobHandle, held: ExitStack) -> BuildJob:
        variant = submission.job.variant
        means = self._repository, self._cache, Launcher(handle.cancel, self._sandbox), submission.log("build")
        commits = variant.commit, variant.environment or variant.commit, variant.native or variant.commit
        job = BuildJob(*means, handle.activity, held, *commits, variant.builds, variant.cold, variant.beside)
        job.shortcuts, job.isolated = variant.shortcuts, submission.experiment.is_timing
        return job

    def _stage(
        self, submission: Submission, site: BuildJob, prepared: ReadyCheckout, tools: Tools, gpus: Sequence[Gpu]
    ) -> Stage:
        state = site.held.enter_context(
            self._cache.growing(Kind.RUNTIME, f"probe-{submission.search_id}", "a probe's files")
        )
        commits = site.commit, site.environment_of, site.native_of, site.mode, site.cold, site.beside
        settings = self._config.model_dump_json(), dict(submission.experiment.params), self._sandbox.confine
        beside_others = site.workspace.name if PACKED in site.shortcuts else None
        key = f"home-{digest(submission.search_id, commits, settings, beside_others)}"
        home = site.held.enter_context(self._cache.growing(Kind.RUNTIME, key, f"the home of {site.commit[:9]}"))
        variables = prepared.variables | self._config.env
        if gpus and self._sandbox.confine:
            cuda_driver.load_kernel_module()
        if gpus:  # nvidia-smi numbers GPUs by their bus; CUDA, by default, by their speed
            numbers = prepared.container.gpu_numbers(gpus) if prepared.container else [gpu.index for gpu in gpus]
            variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(numbers)}
        return Stage(
            commit=site.commit,
            checkout=site.checkout,
            scratch=site.workspace / "probe",
            state=state,
            python=prepared.python,
            variables=variables,
            path=prepared.path,
            python_path=[*prepared.python_path, *tools.python_path],
            writable=prepared.writable,
            probe_python=tools.python,
            home=home,
            environment=prepared.python.parents[1] if prepared.python.is_relative_to(self._cache.root) else None,
            downloads=downloads_in(self._cache.root),
        )

    def _probe(
        self, submission: Submission, handle: JobHandle, site: BuildJob, prepared: ReadyCheckout, tools: Tools
    ) -> Observation:
        job, experiment = submission.job, submission.experiment
        if PACKED in job.variant.shortcuts:
            return self._probe_packed(submission, handle, site, prepared, tools)
        with ExitStack() as held:
            gpus = held.enter_context(self._take_gpus(self._gpus_for(experiment), site.commit, handle))
            held.enter_context((sharing.quiet if experiment.is_timing else sharing.busy)(self._locks, handle))
            stage = replace(self._stage(submission, site, prepared, tools, gpus), traced=job.variant.traced)
            handle.activity("probing")
            launcher = _launcher_for(site, prepared, gpus)
            seen = run_probe(experiment, stage, launcher, submission.log("probe"), job.timeout)
            if (used := gpus or self._default_gpu) and not seen.passed:
                require_sound_gpus(seen, used, lambda: gpus_in_sight(self._config), submission.log("probe"))
            return seen

    def _probe_packed(
        self, submission: Submission, handle: JobHandle, site: BuildJob, prepared: ReadyCheckout, tools: Tools
    ) -> Observation:
        """Whatever goes wrong with the machine gives no verdict. If it is no neighbour's doing, exact runs show it."""
        job, experiment = submission.job, submission.experiment
        shortcuts, packing = job.variant.shortcuts, None
        with suppress(SizeUnknown):
            packing = self._packing(experiment)
        if not packing:
            return Observation(commit=site.commit, untestable="it can't share a GPU here")
        with ExitStack() as held:
            width = max(1, self.width(experiment, shortcuts))
            gpus = held.enter_context(self._shared_gpus.join(width, site.commit, handle))
            held.enter_context(sharing.busy(self._locks, handle))
            stage = self._stage(submission, site, prepared, tools, gpus)
            variables = {**stage.variables, "BISECTBOT_GPU_SLICE": str(int(packing.slice_bytes))}
            if EAGER in shortcuts:  # a spawned engine imports everything again
                variables["VLLM_WORKER_MULTIPROC_METHOD"] = "fork"
            stage = replace(stage, traced=job.variant.traced, variables=variables)
            experiment = packing.applied(experiment, shortcuts, ports.any_free(handle.cancel))
            handle.activity("probing")
            log = submission.log("probe")
            try:
                return excused_by_neighbours(run_probe(experiment, stage, site.launcher, log, job.timeout))
            except MachineFault as fault:
                return Observation(commit=site.commit, untestable=str(fault).partition("\n")[0], probe_log=log.name)
