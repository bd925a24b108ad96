"""Which recipe a repository gets."""

from collections.abc import Callable, Sequence

from ..config.settings import Config
from ..history.repository import Repository
from ..system.gpus import Gpu
from .cache import Cache
from .command import CommandRecipe
from .plain import PlainRecipe
from .recipe import Recipe
from .vllm.layout import is_vllm
from .vllm.recipe import VllmRecipe


def choose_recipe(
    repository: Repository,
    commit: str,
    config: Config,
    gpus: Sequence[Gpu],
    cache: Cache,
    notice: Callable[[str], None],
) -> Recipe:
    if config.build:
        return CommandRecipe(repository, config, config.build, notice)
    if is_vllm(repository.path, commit):
        return VllmRecipe(repository, config, gpus, cache, notice)
    return PlainRecipe(config)
