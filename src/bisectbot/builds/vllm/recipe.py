"""vLLM with no configuration: an environment, then native code from a wheel or a compiler, then the commit's Python."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from ...config.settings import Config
from ...errors import MachineFault, Mistake
from ...history.contents import Parents
from ...history.repository import Repository
from ...model.repairs import Repair
from ...system import cuda_driver, faults
from ...system.gpus import Gpu, driver_fault
from ...system.limits import own_limits
from ...system.processes import TOOLS
from .. import environments, outputs
from ..cache import Cache, Entry, Facts, Kind
from ..environments.pythons import RUNNING
from ..recipe import BuildJob, Environment, Keys, Project, ReadyCheckout, Unbuildable
from ..shared_cache import SharedCache
from . import cuda12, installation, jit, source, toolkits
from .inputs import native_inputs
from .keys import Survey
from .native import NativeCode
from .requirements import add_vllm_files
from .runtime_caches import runtime_caches
from .toolchain import Toolchain

_PYTHONS = ("3.12", "3.11")  # each fits every release since 0.6.1
_FIRST_ENVIRONMENT_BYTES = 5e9  # 0.6.1's takes 5.6 GB. Later ones share its files.
_QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
_NOT_FOR_BUILD_ENV = {
    **dict.fromkeys(source.PRECOMPILED, "it can give every commit the same wheel's kernels. Use --builds wheels"),
    "VLLM_TARGET_DEVICE": "set `target:` instead",
}


class VllmRecipe:
    project = Project(
        package="vllm",
        probe_seconds=60,  # an engine takes a minute to start
        compiled_against={"torch": r"torch(vision|audio)|triton|xformers|vllm-flash-attn|nvidia-.*-cu\d+|cuda-toolkit"},
    )
    # Guesses, which only `plan` shows.
    typical_bytes: Mapping[Kind, float] = {Kind.ENVIRONMENT: 6e8, Kind.BUILD: 5e8, Kind.WHEEL: 8e8}

    def __init__(
        self,
        repository: Repository,
        config: Config,
        own: Facts | None,
        gpus: Sequence[Gpu],
        cache: Cache,
        notice: Callable[[str], None],
        capabilities: Sequence[str] = (),
        native: bool = True,
    ) -> None:
        for name in _NOT_FOR_BUILD_ENV.keys() & config.build_env.keys():
            raise Mistake(f"build_env can't hold {name}: {_NOT_FOR_BUILD_ENV[name]}.")
        self._repository, self._config, self._gpus, self._notice = repository, config, gpus, notice
        self._has_native_code = native
        self.target = _choose_target(config, bool(gpus or capabilities), native)
        self.uses_gpu = self.target == "cuda" and bool(gpus)
        self.typical_seconds: Mapping[Kind, float] = {
            Kind.ENVIRONMENT: 60.0,
            Kind.WHEEL: 60.0,
            Kind.BUILD: 1800.0 if self.target == "cuda" else 240.0,
        }
        self._cache = cache

        self._own = own  # describes the Python that the configuration names
        self._own_torch: Facts | None = None
        if self._own and "torch" not in self._own["packages"]:
            raise Mistake(
                f"python: {config.python} has no torch. Install vLLM's requirements there, or remove `python:`."
            )
        usual_python = RUNNING if RUNNING in _PYTHONS else _PYTHONS[0]
        self._python = own["version"] if own else usual_python
        self._probe_variables = TOOLS.sandbox.inherited() | config.env
        chooses_torch = config.python or "torch" in map(environments.name_of, config.packages)
        self._cuda_12 = self.uses_gpu and not chooses_torch and cuda12.is_needed(gpus[0], self._probe_variables)
        ray = "BISECTBOT_NEEDS_RAY" in config.env
        fill = functools.partial(add_vllm_files, self.target, config.requirements, cuda_12=self._cuda_12, ray=ray)
        pythons = tuple(dict.fromkeys([self._python, *_PYTHONS]))
        self._environments = environments.CommitEnvironments(repository, config, fill, pythons)

        own_torch = self._own["packages"]["torch"] if self._own else None
        built_for = capabilities or [str(gpu.capability) for gpu in gpus]
        self._toolchain = toolchain = Toolchain(config, self.target, built_for, self._python, own_torch)
        if capabilities and toolchain.variables.get("TORCH_CUDA_ARCH_LIST") != " ".join(sorted(set(capabilities))):
            raise Mistake("--capability can't be used with `target: cpu`, or with another TORCH_CUDA_ARCH_LIST.")
        inputs = native_inputs(self.target, toolchain.rust)
        self._survey = Survey(repository, self._environments, config.packages, inputs)
        self._native = NativeCode(repository, config, toolchain, self._survey, cache, notice)
        self.name = toolchain.name if native else f"{toolchain.name}, with no native code"
        self.shared = self._native.shared if native else SharedCache(None, notice)

    def identity(self) -> object:
        if not self._has_native_code:
            wanted = sorted(self._config.packages), sorted(self._config.requirements)
            return self.name, self._python, self._own, wanted
        settings = self._toolchain.identity, self._own, sorted(self._config.packages), self._config.wheels.model_dump()
        return (*settings, sorted(self._config.requirements)) if self._config.requirements else settings

    def keys(self, commits: Parents) -> dict[str, Keys]:
        if not self._has_native_code:
            found = dict.fromkeys(commits) if self._own else self._environments.keys(commits)
            return {sha: Keys(environment=key) for sha, key in found.items()}
        keys_of = functools.cache(self._native.keys)
        return {sha: keys_of(own.native, own) for sha, own in self._survey.contents(commits).items()}

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        for name in self._toolchain.shaping:
            if name.endswith("_SRC_DIR") or name.startswith("FETCHCONTENT_SOURCE_DIR"):
                self._notice(f"{name} gives every commit the same source, so a change of that pin can't be found.")
        self._environments.check(ends)
        room = 0.0
        if unbuilt := needed.get(Kind.BUILD):
            self._native.check_tools(unbuilt)
            room += source.SCRATCH_BYTES[self.target]
        if needed.get(Kind.ENVIRONMENT) and not self._cache.keys(Kind.ENVIRONMENT):
            room += _FIRST_ENVIRONMENT_BYTES
        faults.require_disk(self._cache.root, room)

    def resolve(self, job: BuildJob) -> tuple[Repair, ...]:
        return () if self._own else self._environments.resolve(job)

    def environment(self, job: BuildJob) -> Environment:
        if job.mode == "wheels" and not self._native.keys_at(job).wheel:
            raise Unbuildable("no wheel has its native inputs")
        if self._own and self._config.python:
            self._own_torch = self._own_torch or installation.describe_torch(job, self._config.python)
            return Environment(self._config.python, self._own | {"torch": self._own_torch}, None)
        if self._cuda_12:
            cuda12.require_its_torch(job, self._environments, self._gpus[0])
        return self._environments.provide(
            job, self._toolchain.name, lambda python: {"torch": installation.describe_torch(job, python)}
        )

    def native(self, job: BuildJob, environment: Environment) -> Entry | None:
        if self.target == "cuda":
            toolkits.check_gpus(self._gpus, environment.facts["torch"], self._probe_variables)
        if self.uses_gpu:
            jit.require_for_triton(environment.facts["include"], self._probe_variables)
        return self._native.get(job, environment) if self._has_native_code else None

    def activate(self, job: BuildJob, environment: Environment, native: Entry | None) -> ReadyCheckout:
        torch = environment.facts["torch"]
        extras = installation.install(job, self.target)

        packages = environment.root.name if environment.root else (environment.python, environment.facts["packages"])
        caches, writable = runtime_caches(job, packages, (native and native.key, self._config.env))
        variables = _QUIET | caches
        variables |= installation.make_up_for_repairs(extras, environment)
        variables |= {"VLLM_TARGET_DEVICE": self.target, "BISECTBOT_PYTHON": str(environment.python)}
        if environment.root:  # container images often forbid bytecode, and compiling torch's takes longer than a probe
            variables["PYTHONDONTWRITEBYTECODE"] = ""
        if self.target == "cpu":
            gigabytes = max(1, min(4, int(own_limits().total_memory / 8e9)))
            variables["VLLM_CPU_KVCACHE_SPACE"] = os.environ.get("VLLM_CPU_KVCACHE_SPACE", str(gigabytes))
            variables["CUDA_VISIBLE_DEVICES"] = ""
        facts = {"torch": torch["version"], "cuda": torch["cuda"] if self.target == "cuda" else None}
        prepared = ReadyCheckout(
            environment.python,
            variables,
            path=(extras / "bin", environment.python.parent),
            python_path=(extras,),
            writable=tuple(writable),
            facts={name: value for name, value in facts.items() if value},
            packages=environment.facts["packages"],
        )
        if native:
            prepared = _with_native_code(prepared, job, native)
        return self._for_the_gpu(prepared, job, environment) if self.uses_gpu else prepared

    def _for_the_gpu(self, prepared: ReadyCheckout, job: BuildJob, environment: Environment) -> ReadyCheckout:
        cuda = Version(environment.facts["torch"]["cuda"])
        compat = cuda_driver.variables_for(cuda.major, self._gpus[0], self._probe_variables | prepared.variables)
        prepared = replace(prepared, variables=prepared.variables | (compat or {}))
        return jit.with_flashinfer(prepared, job, environment, self._gpus, self._probe_variables)


def _choose_target(config: Config, has_gpu: bool, native: bool) -> str:
    if config.target != "auto":
        return config.target
    if not native:  # vLLM's CUDA platform can't be imported without its native library
        return "cpu"
    if has_gpu:
        return "cuda"
    if fault := driver_fault():
        raise MachineFault(f"nvidia-smi fails: {fault} To build for the CPU instead, set `target: cpu`.")
    return "cpu"


def _with_native_code(prepared: ReadyCheckout, job: BuildJob, native: Entry) -> ReadyCheckout:
    # On an H100 the driver compiles FlashAttention 2 and Marlin from PTX, for minutes.
    # That depends on no Python, so all commits with this native code share the result.
    ptx = job.held.enter_context(job.cache.growing(Kind.RUNTIME, f"ptx-{native.key}", "compiled PTX"))
    variables = source.library_path(native.path) | {"CUDA_CACHE_PATH": str(ptx)}
    facts = {name: native.facts.get(name) for name in ("wheel", "nvcc", "compiler", "architectures")}
    facts["libraries"] = outputs.origins_text(native.facts.get("libraries", {}))
    return replace(
        prepared,
        variables=prepared.variables | variables,
        writable=(*prepared.writable, ptx),
        built_from="wheel" if native.kind is Kind.WHEEL else "source",
        facts=prepared.facts | {name: value for name, value in facts.items() if value},
    )
