"""A project with no build step. It gets an environment if the configuration has `requirements` or `packages`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..config.settings import Config
from ..history.contents import Parents
from ..history.repository import Repository
from ..model.repairs import Repair
from ..text import digest
from . import environments, python_project
from .cache import Entry, Facts, Kind
from .recipe import BuildJob, Environment, Keys, Project, ReadyCheckout
from .shared_cache import SharedCache


class PlainRecipe:
    name = "no build"
    uses_gpu = False
    project = Project()
    shared = SharedCache(None, print)
    typical_seconds: Mapping[Kind, float] = {Kind.ENVIRONMENT: 20}
    typical_bytes: Mapping[Kind, float] = {Kind.ENVIRONMENT: 1e8}

    def __init__(self, repository: Repository, config: Config, own: Facts | None) -> None:
        """`own` describes the Python that the configuration names, if it names one."""
        self._repository, self._config, self._own = repository, config, own
        self._by_commit = (
            environments.CommitEnvironments(repository, config, self._fill) if config.requirements else None
        )
        self._packages_key = digest(sys.version, sorted(config.packages)) if config.packages else None

    def _fill(self, requirements: environments.Requirements) -> None:
        for path in self._config.requirements:
            requirements.add(path)
        if self._config.build:
            requirements.fill_in([line for project in requirements.projects for line in project.build_requires])

    def identity(self) -> object:
        python = self._config.python
        if self._by_commit:
            return sys.version_info[:2], sorted(self._config.requirements), sorted(self._config.packages)
        return self._packages_key or ((python, self._own) if python else environments.default_python())

    def keys(self, commits: Parents) -> dict[str, Keys]:
        found = self._by_commit.keys(commits) if self._by_commit else dict.fromkeys(commits, self._packages_key)
        return {sha: Keys(environment=key) for sha, key in found.items()}

    def check(self, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        if self._by_commit:
            self._by_commit.check(ends)

    def resolve(self, job: BuildJob) -> tuple[Repair, ...]:
        if self._by_commit:
            return self._by_commit.resolve(job)
        return environments.resolved(job, self._packages_key, self._only_packages).repairs if self._packages_key else ()

    def environment(self, job: BuildJob) -> Environment:
        if self._by_commit:
            environment = self._by_commit.provide(job, Path(self._repository.name).name)
            computed = python_project.computed_metadata(job, self._by_commit)  # now, while the checkout holds no build
            return replace(environment, facts=environment.facts | {"computed": computed})
        if self._packages_key:
            return environments.provide(job, self._packages_key, self._only_packages, ", ".join(self._config.packages))
        return self._existing()

    def native(self, job: BuildJob, environment: Environment) -> Entry | None:
        return None

    def activate(self, job: BuildJob, environment: Environment, native: Entry | None) -> ReadyCheckout:
        path, variables = self._first_on_path(environment), {}
        python_path: tuple[Path, ...] = ()
        if self._by_commit:
            projects = self._by_commit.requirements.at(job.commit).projects
            scripts, python_path = python_project.lay_out(job, projects, environment.facts["computed"])
            path, variables = (scripts, *path), {"BISECTBOT_PYTHON": str(environment.python)}
        return ReadyCheckout(
            environment.python,
            variables,
            path=path,
            python_path=python_path,
            built_from="source" if native else None,
            outputs=native.facts.get("outputs") if native else None,
            facts={"compiler": native.facts["compiler"]} if native else {},
            packages=environment.facts.get("packages", {}),
        )

    def _only_packages(self) -> environments.Wanted:
        return environments.Wanted(pins=self._config.packages)

    def _existing(self) -> Environment:
        return Environment(self._config.python or environments.default_python())

    def _first_on_path(self, environment: Environment) -> tuple[Path, ...]:
        return (environment.python.parent,) if environment.root or self._config.python else ()
