"""A project with no build step. It gets an environment only for the packages that the user lists."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..config.settings import Config
from ..history.contents import Parents
from ..text import digest
from . import environments
from .cache import Facts, Kind
from .recipe import Keys, Prepared, Site


def existing_python(config: Config) -> Prepared:
    if config.python:
        return Prepared(config.python, path=(config.python.parent,))
    return Prepared(environments.default_python())


def python_identity(config: Config) -> object:
    return (config.python, environments.describe(config.python)) if config.python else environments.default_python()


class PlainRecipe:
    name = "no build"
    uses_gpu = False
    typical_seconds: Mapping[Kind, float] = {Kind.ENVIRONMENT: 20}
    typical_bytes: Mapping[Kind, float] = {Kind.ENVIRONMENT: 1e8}

    def __init__(self, config: Config) -> None:
        self._config = config
        self._key = digest(sys.version, sorted(config.packages)) if config.packages else None

    def identity(self) -> object:
        return self._key or python_identity(self._config)

    def keys(self, commits: Parents) -> dict[str, Keys]:
        return dict.fromkeys(commits, Keys(environment=self._key))

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        if self._key:
            environments.uv_program()

    def prepare(self, site: Site) -> Prepared:
        if not self._key:
            return existing_python(self._config)

        def make(folder: Path) -> Facts:
            facts = environments.create(site, folder, environments.Wanted(sys.executable, pins=self._config.packages))
            environments.flush(folder)
            return facts | {"label": ", ".join(self._config.packages)}

        entry = site.use(Kind.ENVIRONMENT, self._key, make)
        return Prepared(entry.path / "bin" / "python", path=(entry.path / "bin",), packages=entry.facts["packages"])
