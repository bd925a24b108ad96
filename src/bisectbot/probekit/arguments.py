"""Fit one set of engine arguments to whichever vLLM is installed."""

import dataclasses
import json
import os
from collections.abc import Collection, Mapping
from typing import Any

from .verdicts import untestable


@dataclasses.dataclass(frozen=True)
class Release:
    """What this commit understands. It is asked, as a commit between releases has no telling version."""

    defaults: Mapping[str, Any]
    variables: Collection[str]
    cpu: bool

    @classmethod
    def installed(cls) -> "Release":
        from vllm import envs
        from vllm.engine.arg_utils import EngineArgs

        defaults = {field.name: field.default for field in dataclasses.fields(EngineArgs)}
        return cls(defaults, envs.environment_variables, _runs_on_the_cpu())


def _runs_on_the_cpu() -> bool:
    from vllm.platforms import current_platform

    if hasattr(current_platform, "is_cpu"):
        return bool(current_platform.is_cpu())
    from vllm.utils import is_cpu  # before 0.6.1

    return bool(is_cpu())


def fit(wanted: Mapping[str, Any], release: Release, *, tiny: bool) -> dict[str, Any]:
    """Spell `wanted` as this release does, setting variables where it has no argument.

    Nothing wanted is ever dropped: a run without it could pass on a commit that has the bug.
    """
    # The user's `--set` of an argument that the probe doesn't declare outranks the probe's own value.
    arguments = {**wanted, **json.loads(os.environ.get("BISECTBOT_ENGINE_ARGUMENTS") or "{}")}
    if "attention_backend" in arguments and "attention_backend" not in release.defaults:
        _set_variable(release, "VLLM_ATTENTION_BACKEND", arguments.pop("attention_backend"))
    if version := arguments.pop("flash_attn_version", None):
        if "attention_config" in release.defaults:
            arguments["attention_config"] = {"flash_attn_version": version}
        elif version != 2 or "VLLM_FLASH_ATTN_VERSION" in release.variables:  # Before 0.7 there was only version 2.
            _set_variable(release, "VLLM_FLASH_ATTN_VERSION", version)
    if missing := sorted(arguments.keys() - release.defaults.keys()):
        untestable(f"this commit's engine has no argument {', '.join(missing)}")
    return {**_economies(release, tiny), **arguments}


def _set_variable(release: Release, name: str, value: object) -> None:
    if name not in release.variables:
        untestable(f"this commit has neither {name} nor an argument in its place")
    os.environ[name] = str(value)


def _economies(release: Release, tiny: bool) -> dict[str, Any]:
    """Defaults that let a probe run on any machine, and which no bug depends on."""
    if release.cpu:
        return {"dtype": "float32"}  # Half precision depends on the processor.
    if not tiny:
        return {}
    # Left alone, vLLM takes nine tenths of the GPU for a model of 14 MB.
    if "kv_cache_memory_bytes" in release.defaults:
        return {"kv_cache_memory_bytes": 2**28, "gpu_memory_utilization": 0.02}
    return {"num_gpu_blocks_override": 8192, "gpu_memory_utilization": 0.5}


def as_flags(arguments: Mapping[str, Any], release: Release) -> list[str]:
    """The same arguments for `vllm serve`."""
    flags = []
    for name, value in arguments.items():
        flag = name.replace("_", "-")
        if value is True:
            flags.append(f"--{flag}")
        elif isinstance(value, list):
            flags += [f"--{flag}", *map(str, value)]
        elif value is not False:
            flags += [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]
        # A switch that is off unless given has no --no- form in older releases.
        elif name != "enforce_eager" and release.defaults[name] is not False:
            flags.append(f"--no-{flag}")
    return flags
