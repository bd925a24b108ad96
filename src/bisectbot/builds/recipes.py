"""Which recipe a repository gets."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..config.settings import Config
from ..errors import Mistake
from ..history.repository import Repository
from ..system.gpus import Gpu
from ..system.processes import TOOLS, Launcher
from .cache import Cache
from .command import CommandRecipe
from .environments import describe
from .plain import PlainRecipe
from .recipe import Recipe
from .vllm.layout import is_vllm
from .vllm.recipe import VllmRecipe


def known_project(folder: Path, commit: str) -> str | None:
    """The project's name, if it has a recipe of its own."""
    return VllmRecipe.project.package if is_vllm(folder, commit) else None


def choose_recipe(
    repository: Repository,
    commit: str,
    config: Config,
    gpus: Sequence[Gpu],
    cache: Cache,
    notice: Callable[[str], None],
    capabilities: Sequence[str] = (),
    launcher: Launcher = TOOLS,
    native: bool = True,
) -> Recipe:
    """`capabilities` are those of GPUs to build for that aren't here.

    Without `native`, the recipe has no build step: a commit gets only its environment.
    """
    own = describe(config.python, launcher) if config.python else None
    if not config.build and is_vllm(repository.path, commit):
        return VllmRecipe(repository, config, own, gpus, cache, notice, capabilities, native)
    if capabilities:
        raise Mistake(
            "--capability is only for vLLM's own recipe. Tell a `build:` command its GPU through `build_env`."
        )
    if config.build and native:
        return CommandRecipe(repository, config, own, config.build, notice)
    return PlainRecipe(repository, config, own)
