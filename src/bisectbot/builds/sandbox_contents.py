"""What a sandbox must show on this machine so that commits can be built and probed."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..config.settings import Config
from ..system.needed_folders import named_in, with_installations
from ..system.sandbox import Sandbox
from .cache import Kind

_READ_BY_ALL = (Kind.ENVIRONMENT, Kind.BUILD, Kind.WHEEL, Kind.TOOLKIT, Kind.TOOL)
# Their programs look for these in the home folder, and a sandbox has another.
_TOOLCHAINS = {"PYENV_ROOT": ".pyenv", "RUSTUP_HOME": ".rustup"}
_INDEX_SETTINGS = ("pip.conf", "uv.toml", ".condarc")  # an installation may have its own
_ONLY_FOR_US = {"shared_cache": True, "wheels": True, "slurm": True, "slurm_build": True, "watch": {"repo"}}


def downloads_in(cache: Path) -> Path:
    """Where sandboxed commands keep the models and the Pythons that they fetch."""
    return cache / "sandbox"


def furnished(sandbox: Sandbox, config: Config, cache: Path) -> Sandbox:
    if not sandbox.confine:
        return sandbox
    toolchains = {
        name: str(Path.home() / folder)
        for name, folder in _TOOLCHAINS.items()
        if name not in os.environ and (Path.home() / folder).is_dir()
    }
    sandbox = replace(sandbox, granted=(*config.env, *config.build_env), variables=tuple(toolchains.items()))
    settings = config.model_dump(mode="json", exclude=_ONLY_FOR_US)  # type: ignore[arg-type]
    named = [*named_in([*sandbox.inherited().values(), *_texts(settings)])]
    named += [path.absolute() for path in (config.python, *config.probe_dirs) if path]
    named += [Path(python).absolute() for python in (sys.executable, shutil.which("python3")) if python]
    # What is in the cache was made by tested code, so it has no say in what else is shown.
    theirs = with_installations(path for path in named if not path.is_relative_to(cache))
    ours = [*(cache / f"{kind}s" for kind in _READ_BY_ALL), downloads_in(cache) / "python"]
    logins = [path / name for path in theirs for name in _INDEX_SETTINGS]
    hidden = dict.fromkeys([*sandbox.hidden, *filter(os.path.isfile, logins)])
    return replace(sandbox, hidden=tuple(hidden)).showing([*theirs, *ours])


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
