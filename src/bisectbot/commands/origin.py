"""All that a search was started with, stored so that it can be opened again from anywhere."""

from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from ..config.settings import DEFAULT_FILE
from ..model.request import Request
from ..model.stored import Stored
from ..probe.probe import Probe
from ..reports.masked_config import map_texts, masked, masked_config
from ..reports.scrubbing import scrub
from ..store.store import Records, Store
from ..system.sandbox import Sandbox
from ..system.shell_variables import shaping_variables, variable_digests
from ..text import decode
from .parts import Parts

_LARGEST_PROBE = 1_000_000  # bytes; a larger one is read from its files again


class Origin(Stored):
    """The configuration's secrets are masked, and a probe that holds one is left out."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    request: Request
    folder: Path  # the working folder
    repository: str
    good: str
    bad: str
    config: dict[str, Any]
    config_file: Path
    probe: Probe | None
    experiment_digest: str
    shell: dict[str, str]  # the shell's variables that are known to shape a run
    variable_digests: dict[str, str] = {}  # of all that might
    sandbox: Sandbox
    hardware: dict[str, str]


def origins(store: Store) -> Records[Origin]:
    return Records(store, "origin", Origin)


def origin_of(request: Request, parts: Parts, good: str, bad: str) -> Origin:
    context, experiment = parts.context, parts.workloads.own
    config = masked_config(context.config)  # first, so that its secrets are known in the probe too
    shell = context.sandbox.inherited()
    return Origin(
        request=request,
        folder=context.folder,
        repository=parts.repository.name,
        good=good,
        bad=bad,
        config=config,
        config_file=context.folder / (request.config or DEFAULT_FILE),
        probe=experiment.probe if _can_be_stored(experiment.probe) else None,
        experiment_digest=experiment.digest,
        shell=map_texts(shaping_variables(shell, experiment.text), masked),
        variable_digests=variable_digests(shell, experiment.text),
        sandbox=context.sandbox,
        hardware=parts.executor.machines.hardware(),
    )


def _can_be_stored(probe: Probe) -> bool:
    if sum(len(file.data) for file in probe.files) > _LARGEST_PROBE:
        return False
    texts = [word for word in probe.words if isinstance(word, str)] + [decode(file.data) for file in probe.files]
    return all(scrub(text) == text for text in texts)
