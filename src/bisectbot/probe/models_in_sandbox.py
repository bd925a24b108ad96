"""In a sandbox the user's model caches are read-only, and downloads go to a folder of ours."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from ..system.processes import Launcher

_LINKER = Path(__file__).with_name("link_models.py")
_OUR_PYTHON = (Path(sys.prefix), Path(sys.base_prefix))
_linked: set[tuple[Path, Path, int]] = set()


def users_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def own_caches(downloads: Path) -> dict[str, Path]:
    """By the variable that names each."""
    return {
        "HF_HUB_CACHE": downloads / "huggingface/hub",
        "HF_DATASETS_CACHE": downloads / "huggingface/datasets",
        "MODELSCOPE_CACHE": downloads / "modelscope/hub",
        "TORCH_HOME": downloads / "torch",
        "VLLM_ASSETS_CACHE": downloads / "vllm-assets",
    }


def showing_models(launcher: Launcher, downloads: Path, log: Path) -> Launcher:
    """Link the user's models into our own caches, and show what the links lead to."""
    for name, theirs in _users_models().items():
        if os.access(theirs, os.R_OK):
            launcher = launcher.showing(theirs)
            state = theirs, downloads, theirs.stat().st_mtime_ns
            if state not in _linked:
                ours = own_caches(downloads)[name]
                command = [sys.executable, "-I", "-S", str(_LINKER), str(theirs), str(ours)]
                outside = replace(launcher, container=None).showing(_LINKER, *_OUR_PYTHON)
                outside.run(command, cwd=Path("/"), variables={}, log=log, writable=[ours])
                _linked.add(state)
    return launcher


def _users_models() -> dict[str, Path]:
    """Not the folders above these, where the tokens are."""
    hugging_face = Path(os.environ.get("HF_HOME") or users_cache() / "huggingface")
    defaults = {
        "HF_HUB_CACHE": hugging_face / "hub",
        "HF_DATASETS_CACHE": hugging_face / "datasets",
        "MODELSCOPE_CACHE": Path.home() / ".cache/modelscope/hub",
        "TORCH_HOME": users_cache() / "torch",
    }
    return {name: Path(os.environ.get(name) or folder).expanduser().absolute() for name, folder in defaults.items()}
