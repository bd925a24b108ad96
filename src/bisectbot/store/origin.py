"""What a search depends on besides its command line, stored so that it can be opened again from anywhere."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from ..bisect.space import CommitSpace
from ..config.settings import DEFAULT_FILE, Config
from ..executors.executor import shell_settings
from ..model.stored import Stored
from ..probe.probe import Probe
from ..reports.scrubbing import MASK, remember_secrets, scrub
from ..system.sandbox import SECRET_NAME, Sandbox
from ..text import decode, digest
from .store import Records, Store

Place = tuple[str | int, ...]  # the keys that lead to a value
_LARGEST_PROBE = 1_000_000  # bytes; a larger one is read from its files again
_NOT_THE_SEARCHS = {"bot", "watch"}


class Origin(Stored):
    """It holds no secret: each is masked, or else the probe that holds it is left out."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    folder: Path  # the working folder
    repository: str
    good: str
    bad: str
    config: dict[str, Any]
    config_file: Path
    probe: Probe | None
    probe_digest: str
    experiment: str  # a digest
    shell: dict[str, str]  # the shell's variables that shape a run
    sandbox: Sandbox
    hardware: dict[str, str]


def origins(store: Store) -> Records[Origin]:
    return Records(store, "origin", Origin)


def remember_origin(search_id: str, space: CommitSpace) -> None:
    bench, probe = space.bench, space.bench.probe
    config = masked_config(bench.context.config)
    texts = [word for word in probe.words if isinstance(word, str)]
    small = sum(len(file.data) for file in probe.files) <= _LARGEST_PROBE
    storable = small and all(scrub(text) == text for text in (*texts, *(decode(file.data) for file in probe.files)))
    origin = Origin(
        folder=Path.cwd(),
        repository=bench.repository.name,
        good=space.span.good,
        bad=space.span.bad,
        config=config,
        config_file=(space.request.config or DEFAULT_FILE).absolute(),
        probe=probe if storable else None,
        probe_digest=probe.digest,
        experiment=experiment_digest(space),
        shell=map_texts(shell_settings(), _masked),
        sandbox=bench.context.sandbox,
        hardware=bench.runner.hardware(),
    )
    origins(bench.store).put(search_id, origin)


def experiment_digest(space: CommitSpace) -> str:
    return digest(space.bench.probe.digest, *space.bench.assignment.experiment.additions)


def masked_config(config: Config) -> dict[str, Any]:
    """The keys that were set and that bear on a search, with each secret masked."""
    remember_secrets(config.env | config.build_env)
    masked: dict[str, Any] = map_texts(
        config.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_THE_SEARCHS), _masked
    )
    return masked


def map_texts(value: Any, change: Callable[[Place, str], str], place: Place = ()) -> Any:
    """A copy of nested dicts and lists, with each text changed."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change, (*place, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change, (*place, index)) for index, inner in enumerate(value)]
    return change(place, value) if isinstance(value, str) else value


def _masked(place: Place, text: str) -> str:
    return MASK if SECRET_NAME.search(str(place[-1])) else scrub(text)
