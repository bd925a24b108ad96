"""Find the model to test with, the same bytes at every commit of a search."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from . import tiny
from .folders import locked_state
from .verdicts import ProbeExit, fault, mistake

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.jinja", "*.py"]
# Many repositories hold their weights several times: in shards and consolidated, or in two formats. The first will do.
_WEIGHTS = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin", "adapter_model.bin", "*.pt")
_WEIGHTS_BY_FORMAT = {"mistral": "consolidated*.safetensors", "pt": "*.pt", "npcache": "*.bin"}
# Heads beside the main weights, as in 2_Dense/. Offline, vLLM skips some that are missing without a word.
_HEADS = ["[0-9]*_*/*.safetensors", "[0-9]*_*/*.bin", "*_linear.pt", "mask_embedding.pt"]


@dataclass(frozen=True)
class Model:
    path: Path
    tiny: bool


def model(name: str = "", *, marlin: bool = False) -> Model:
    """A folder, a Hugging Face `NAME` or `NAME@REVISION`, or with no name a tiny seeded Llama.

    `marlin` quantizes the tiny model to the 4-bit GPTQ format that Marlin's kernels take.
    """
    if not name:
        return Model(_tiny(marlin), tiny=True)
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        return Model(folder.resolve(), tiny=False)
    if name.startswith(("/", ".", "~")):
        mistake(f"model={name} is no folder with a config.json; give an absolute path or a Hugging Face name")
    snapshot = fetch(name)
    os.environ["HF_HUB_OFFLINE"] = "1"
    return Model(snapshot, tiny=False)


def _tiny(marlin: bool) -> Path:
    with locked_state() as state:
        folder = state / ("tiny-gptq" if marlin else "tiny")
        if not folder.exists():
            unfinished = folder.with_suffix(".part")
            shutil.rmtree(unfinished, ignore_errors=True)
            try:
                unfinished.mkdir()
                tiny.write(unfinished, gptq=marlin)
            except OSError as error:
                fault(f"couldn't write the tiny model: {error}")
            unfinished.rename(folder)
        return folder


def fetch(name: str, load_format: str = "auto") -> Path:
    """The snapshot of `NAME` or `NAME@REVISION` that this search uses. `load_format` is vLLM's."""
    repository, _, revision = name.partition("@")
    with locked_state() as state:
        pin = state / f"model-{quote(name, safe='')}.json"
        pinned = Path(json.loads(pin.read_text())) if pin.exists() else None
        # One search may run a model with dummy weights first, and with its own later.
        lacks_weights = pin.with_suffix(".dummy")
        needs_more = load_format != "dummy" and lacks_weights.exists()
        if pinned is None or needs_more or not any(file.exists() for file in pinned.glob("*.json")):
            # A snapshot's folder is named for its revision, so an emptied cache is refilled with the same one.
            pinned = _download(repository, pinned.name if pinned else revision or None, load_format)
            if load_format == "dummy":
                lacks_weights.touch()
            else:
                lacks_weights.unlink(missing_ok=True)
            unfinished = pin.with_suffix(".part")
            unfinished.write_text(json.dumps(str(pinned)))
            unfinished.replace(pin)
    return pinned


def _download(repository: str, revision: str | None, load_format: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=_SMALL_FILES))
        if load_format == "dummy":
            return folder
        asked_for = [[_WEIGHTS_BY_FORMAT[load_format]]] if load_format in _WEIGHTS_BY_FORMAT else []
        for patterns in [*asked_for, *_indexed_shards(folder), *([kind] for kind in _WEIGHTS)]:
            snapshot_download(repository, revision=folder.name, allow_patterns=[*patterns, *_HEADS])
            if any(any(folder.glob(pattern)) for pattern in patterns):
                return folder
        # Given a hash, the library hides the hub's refusal and returns what is cached. This brings it out.
        from huggingface_hub import list_repo_files

        revision = folder.name
        list_repo_files(repository, revision=revision)
        raise FileNotFoundError("it has no safetensors or PyTorch weights")
    except Exception as error:
        # By name, as these classes have moved between the library's releases.
        if type(error).__name__ in ("HFValidationError", "RepositoryNotFoundError", "RevisionNotFoundError"):
            mistake(f"Hugging Face has no model {repository} at {revision or 'main'} that you may read")
        raise ProbeExit("fault", f"couldn't download {repository}: {error}") from error


def _indexed_shards(folder: Path) -> list[list[str]]:
    """Shards can have unusual names, which only their index gives."""
    indexes = folder.glob("model.safetensors.index.json")
    return [sorted(set(json.loads(index.read_text())["weight_map"].values())) for index in indexes]
