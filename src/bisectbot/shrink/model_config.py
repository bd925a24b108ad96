"""Read the configuration of a server's model, with no weights fetched."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..engine.loop import Loop
from ..engine.rules import Rules
from ..engine.trials import repeat
from ..engine.verdicts import Judge
from ..model.request import Workload
from ..model.variants import Job, Purpose, Variant
from ..serving.command import ServerCommand
from ..serving.model_size import model_folder
from ..serving.options import parse_json
from ..system.logs import read_tail

_PURPOSE = Purpose(kind="trial", label="reading the model's configuration", series="configuration")
_LARGEST = 4_000_000  # bytes
_MARK = "config.json: "


def config_on_disk(server: ServerCommand, hub_caches: Sequence[Path]) -> dict[str, Any] | None:
    name, revision = _name(server), server.option("revision")
    download_dir = server.option("download-dir")
    caches = [Path(download_dir)] if download_dir else hub_caches
    folder = model_folder(str(server.folder / name), []) or model_folder(name, caches, revision)
    try:
        config = json.loads((folder / "config.json").read_bytes()) if folder else None
    except (OSError, ValueError):  # the server will say so
        return None
    return config if isinstance(config, dict) else None


def fetch_config(server: ServerCommand, loop: Loop, rules: Rules, at: Variant) -> dict[str, Any] | None:
    """A run fetches it, since only a run has Hugging Face's library."""
    name = "@".join(filter(None, (_name(server), server.option("revision"))))
    if name not in server.models:
        return None
    variables = [f"{key}={value}" for key, value in server.variables.items() if key.startswith("HF_")]
    workload = Workload(command=("env", *variables, "python", "-m", "probekit.model_config", name))
    journal = loop.journal
    journal.forget(lambda entry: entry.purpose == _PURPOSE and not _printed(journal.logs, entry.observation.probe_log))
    job = Job(at.but(workload=workload), _PURPOSE, rules.time_limit([]), improvised=True)
    (seen,) = repeat(loop, job, 1, Judge.of_single_runs(rules.criterion))[-1:]
    return _printed(journal.logs, seen.probe_log)


def _printed(logs: Path, name: str | None) -> dict[str, Any] | None:
    if not name or not (logs / name).is_file():
        return None
    pieces = [line for line in read_tail(logs / name, _LARGEST).splitlines() if line.startswith(_MARK)]
    config = parse_json("".join(piece.removeprefix(_MARK) for piece in pieces))
    return config if isinstance(config, dict) else None


def _name(server: ServerCommand) -> str:
    return server.option("hf-config-path") or (server.served[-1] if server.served else "")
