"""Each commit's own environment. The vLLM recipe and `requirements` in the configuration both get theirs here."""

import functools
import platform
from collections.abc import Callable, Sequence
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ...config.settings import Config
from ...errors import Mistake, did_you_mean
from ...history.contents import Parents
from ...history.repository import Repository
from ...model.repairs import Repair
from ...text import digest
from ..recipe import BuildJob, Environment, Unbuildable
from . import install, pythons, records
from .backend import ask_backend
from .lines import name_of
from .requirements import Requirements, RequirementsReader, split_extras
from .resolution import Wanted


class CommitEnvironments:
    def __init__(
        self,
        repository: Repository,
        config: Config,
        fill: Callable[[Requirements], None],
        allowed_pythons: Sequence[str] = (),
    ) -> None:
        """`fill` adds a commit's files. Without `allowed_pythons`, each commit's `requires-python` decides."""
        self._repository, self._config, self._pythons = repository, config, tuple(allowed_pythons)
        self.requirements = RequirementsReader(repository, fill)

    def key(self, requirements: Requirements) -> str:
        python = self._pythons[0] if self._pythons else pythons.RUNNING
        return digest(python, platform.machine(), requirements.key(self._config.packages))

    def keys(self, commits: Parents) -> dict[str, str]:
        found = self.requirements.at_each(commits)
        keys = {own: self.key(own) for own in set(found.values())}
        return {sha: keys[own] for sha, own in found.items()}

    def check(self, ends: Sequence[str]) -> None:
        """A mistyped file or extra would silently give every commit too little."""
        for entry in self._config.requirements:
            (path, extras), found = split_extras(entry), RequirementsReader(self._repository, _only(entry))
            at_ends = found.at_each(dict.fromkeys(ends, ())).values()
            if not any(own.files or own.unreadable for own in at_ends):
                known = self._repository.git("ls-tree", "-r", "--name-only", ends[-1]).splitlines()[:20_000]
                hint = " It describes no Python project." if path in known else did_you_mean(path, known)
                raise Mistake(f"requirements: '{path}' is at neither end of the range.{hint}")
            projects = [project for own in at_ends for project in own.projects]
            if all(project.metadata.extras is not None for project in projects):
                offered = {name for project in projects for name in (*(project.metadata.extras or ()), *project.groups)}
                for extra in (extra for extra in extras if name_of(extra) not in map(name_of, offered)):
                    raise Mistake(f"requirements: {path} has no extra '{extra}'.{did_you_mean(extra, offered)}")

    def resolve(self, job: BuildJob) -> tuple[Repair, ...]:
        """Installs nothing, unless a build backend has to be asked."""
        return install.resolved(job, *self._key_and_wanted(job)).repairs

    def provide(self, job: BuildJob, label: str, examine: install.Examine = lambda _: {}) -> Environment:
        return install.provide(job, *self._key_and_wanted(job), label, examine)

    def wanted(self, commit: str) -> Wanted:
        """Without the dependencies that only a build backend knows."""
        own = self.requirements.at(commit)
        provided = sorted(name_of(project.metadata.name) for project in own.projects if project.metadata.name)
        return Wanted(
            lines=sorted(line for line in own.lines if name_of(line) not in provided),
            constraints=sorted(own.constraints),
            as_of=own.changed(self._repository, commit),
            pythons=self._allowed([project.metadata.requires_python for project in own.projects]),
            pins=self._config.packages,
            provided=provided,
            named_indexes=self._config.named_indexes,
        )

    def _key_and_wanted(self, job: BuildJob) -> tuple[str, Callable[[], Wanted]]:
        commit = job.environment_of
        own = self.requirements.at(commit)
        key = self.key(own)
        if own.unreadable:
            raise Unbuildable(own.unreadable, key, certain=True)
        if not own.computed:
            return key, functools.partial(self.wanted, commit)
        wanted = self.wanted(commit)
        asked = {project.folder: ask_backend(job, commit, project, wanted).metadata for project in own.computed}
        lines = {*wanted.lines, *(line for folder, one in asked.items() for line in one.lines(own.extras[folder]))}
        provided = sorted({*wanted.provided, *(name_of(str(one.name)) for one in asked.values())})
        required = [asked.get(project.folder, project.metadata).requires_python for project in own.projects]
        wanted = replace(wanted, lines=sorted(lines), provided=provided, pythons=self._allowed(required))
        # A setup.py can read any file, so the foreseen key counts only for the lines that it was first used for.
        exact = digest(key, wanted.lines)
        return (key if records.claim(key, exact) else exact), lambda: wanted

    def _allowed(self, required: Sequence[str | None]) -> Sequence[str]:
        try:
            fitting = pythons.fitting(SpecifierSet(",".join(filter(None, required))))
        except InvalidSpecifier:
            fitting = ()
        return self._pythons or fitting or (pythons.RUNNING,)


def _only(entry: str) -> Callable[[Requirements], None]:
    return lambda requirements: requirements.add(entry)
