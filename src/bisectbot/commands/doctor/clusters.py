"""Slurm, the container runtime and the registry, where they are asked for."""

import os
from collections.abc import Iterator

from ...config.settings import Config
from ...errors import BisectbotError
from ...executors.slurm.client import Slurm
from ...executors.slurm.options import read_options
from ...images.registry import Registry
from ...images.runtimes import choose_runtime
from ...images.templates import reference_for
from ...system.home import Home
from ...text import duration
from .diagnosis import Diagnosis

_ON_EACH_NODE = ("/tmp", "/var/tmp", "/dev/shm", "/run")
_NO_COMMIT = "0" * 40


def examine_clusters(config: Config, home: Home) -> Iterator[Diagnosis]:
    if config.slurm is not None:
        yield _slurm("Slurm", config.slurm, with_gpus=config.target != "cpu")
        if config.slurm_build is not None:
            yield _slurm("Slurm builds", config.slurm_build, with_gpus=False)
        yield _shared_home(home)
    if config.image:
        yield _runtime(config)
        yield _registry(config.image)


def _slurm(name: str, text: str, with_gpus: bool) -> Diagnosis:
    """It submits nothing."""
    slurm = Slurm(os.environ)
    try:
        options = read_options(text)
        slurm.require()
        slurm.try_out([*options.words, "--time=1"])
    except BisectbotError as error:
        return Diagnosis(name, "broken", str(error), "Give the options that your cluster's own jobs need.")
    most = slurm.partition(options.partition).most_minutes
    limit = f"of up to {duration(60 * most)}" if most < float("inf") else "of any length"
    detail = f"{slurm.version()} takes jobs {limit}"
    if not with_gpus:
        return Diagnosis(name, "ok", detail)
    try:
        slurm.try_out([*options.words, "--time=1", f"--gres={options.gres(max(1, options.gpus))}"])
    except BisectbotError as error:
        fix = "Name a partition that has GPUs, or set `target: cpu`."
        return Diagnosis(name, "limited", f"{detail}, but none with GPUs. {error}", fix)
    return Diagnosis(name, "ok", f"{detail}, with GPUs and without")


def _shared_home(home: Home) -> Diagnosis:
    if any(home.cache.is_relative_to(folder) for folder in _ON_EACH_NODE):
        detail = f"{home.cache} is probably this machine's alone, and jobs must see it"
        return Diagnosis("shared disk", "limited", detail, "Set BISECTBOT_HOME to a shared folder.")
    return Diagnosis("shared disk", "ok", f"jobs will look for {home.cache}; the first shows if they find it")


def _runtime(config: Config) -> Diagnosis:
    try:
        runtime = choose_runtime(os.environ, config.container_runtime)
        return Diagnosis("containers", "ok", runtime.describe())
    except BisectbotError as error:
        if config.slurm is not None:
            return Diagnosis("containers", "limited", str(error), "It is enough if the nodes have one.")
        fix = "Install or start it, or name another with `container_runtime:`."
        return Diagnosis("containers", "broken", str(error), fix)


def _registry(template: str) -> Diagnosis:
    try:
        reference = reference_for(template, _NO_COMMIT)
        Registry().digest(reference)
    except BisectbotError as error:
        return Diagnosis("registry", "broken", str(error), "Mend `image:` or --image, or log in.")
    detail = f"{reference.registry} answers; `bisectbot plan` shows which commits have an image"
    return Diagnosis("registry", "ok", detail)
