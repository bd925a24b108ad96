"""What vLLM is built for on this machine, and with which settings and compilers."""

import functools
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...config.settings import Config
from ...system.sandbox import Sandbox
from ...text import digest
from .. import compilers
from . import toolkits
from .inputs import wants_rust


class Toolchain:
    def __init__(
        self, config: Config, target: str, capabilities: Sequence[str], python: str, own_torch: str | None
    ) -> None:
        """`python` is a version. `own_torch` is the version in the user's own environment, if there is one."""
        self.target, self.own_torch, self._python = target, own_torch, python
        self.name = f"vLLM for {target.upper()}"
        self._build_env = config.build_env
        detected = {"TORCH_CUDA_ARCH_LIST": " ".join(sorted(set(capabilities)))} if capabilities else {}
        if target == "cpu":  # for AVX-512, vLLM would clone and build oneDNN too
            detected = {"VLLM_CPU_DISABLE_AVX512": "true"}
        inherited = Sandbox(withhold_secrets=True).inherited()
        self.variables: Mapping[str, str] = {"PATH": os.defpath, **detected, **inherited, **config.build_env}
        self.shaping = {**detected, **compilers.shaping(config.build_env)}
        self.rust = wants_rust([*self.variables, *config.env])

    @functools.cached_property
    def portable(self) -> str:
        """The same on every machine that can run the same build."""
        settings = compilers.without_paths(self.shaping, self._build_env)
        # A CPU build takes this CPU's instructions.
        processor = platform.machine(), self.target == "cpu" and _cpu_flags()
        return digest(self.target, self._python, processor, settings, self.own_torch)

    @functools.cached_property
    def compilers(self) -> str:
        """The choice of nvcc follows from torch and from what is installed."""
        return digest(self._tools(), self.shaping)

    @functools.cached_property
    def identity(self) -> str:
        """Stored runs are found by this, so a change to it needs a migration."""
        return digest(self.target, self._python, platform.machine(), self.shaping, self._tools(), self.own_torch)

    def _tools(self) -> list[object]:
        own = toolkits.installed_toolkits(self.variables) if self.target == "cuda" else [_cpu_flags()]
        return [compilers.version_line(self.variables.get("CXX", "g++")), *own]


def _cpu_flags() -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), "").split()
    return sorted(flag for flag in flags if flag.startswith(("avx", "amx", "asimd", "sve", "bf16")))
