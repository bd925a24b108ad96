"""A project with no build step. It gets an environment only for the packages that the user lists."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..config.settings import Config
from ..history.contents import Parents
from ..text import digest
from . import environments
from .cache import Entry, Facts, Kind
from .recipe import Environment, Keys, Prepared, Project, Site


class PlainRecipe:
    name = "no build"
    uses_gpu = False
    project = Project()
    typical_seconds: Mapping[Kind, float] = {Kind.ENVIRONMENT: 20}
    typical_bytes: Mapping[Kind, float] = {Kind.ENVIRONMENT: 1e8}

    def __init__(self, config: Config) -> None:
        self._config = config
        self._key = digest(sys.version, sorted(config.packages)) if config.packages else None

    def identity(self) -> object:
        python = self._config.python
        return self._key or ((python, environments.describe(python)) if python else environments.default_python())

    def keys(self, commits: Parents) -> dict[str, Keys]:
        return dict.fromkeys(commits, Keys(environment=self._key))

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        if self._key:
            environments.uv_program()

    def environment(self, site: Site) -> Environment:
        if not self._key:
            return self._existing()

        def make(folder: Path) -> Facts:
            facts = environments.create(site, folder, environments.Wanted(sys.executable, pins=self._config.packages))
            environments.flush(folder)
            return facts | {"label": ", ".join(self._config.packages)}

        entry = site.use(Kind.ENVIRONMENT, self._key, make)
        return Environment(entry.path / "bin" / "python", entry.facts, entry.path)

    def native(self, site: Site, environment: Environment) -> Entry | None:
        return None

    def activate(self, site: Site, environment: Environment, native: Entry | None) -> Prepared:
        return Prepared(
            environment.python,
            path=self._first_on_path(environment),
            built_from="source" if native else None,
            packages=environment.facts.get("packages", {}),
        )

    def _existing(self) -> Environment:
        return Environment(self._config.python or environments.default_python())

    def _first_on_path(self, environment: Environment) -> tuple[Path, ...]:
        return (environment.python.parent,) if environment.root or self._config.python else ()
