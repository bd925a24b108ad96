"""What two sides differ in, and the variant for any mixture of them."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from ..builds import compilers
from ..builds.environments import name_of
from ..engine.build_catalog import BuildCatalog
from ..engine.linear_space import Arm, LinearSpace
from ..engine.rules import Rules
from ..errors import Mistake
from ..model.results import Cause
from ..model.variants import Settings, Variant
from ..probe.experiment import Experiment
from ..probe.header import with_defaults
from ..text import digest, listed, shorten
from .sides import KINDS, Kind, Name, Side, pinned_version

# Installs nothing. With it, a mixture that has no packages gets an environment like the others, not the user's Python.
_NOTHING = 'nothing; sys_platform == "never"'


@dataclass(frozen=True)
class Difference:
    kind: Kind
    name: str
    good: str | None  # None: that side doesn't give it
    bad: str | None

    @property
    def cause(self) -> Cause:
        return Cause(kind=self.kind, name=self.name, good=self._shown(self.good), bad=self._shown(self.bad))

    def _shown(self, value: str | None) -> str | None:
        if value is None or self.kind != "packages":
            return value
        return pinned_version(value) or value.removeprefix(self.name).strip() or "any"

    def __str__(self) -> str:
        value = self.cause.bad
        if value is None:
            return f"no pin on {self.name}" if self.kind == "packages" else f"{self.name} unset"
        return f"{self.name} {value}" if self.kind == "packages" else f"{self.name}={shorten(value, 60)}"


class Comparison:
    """Two sides, each on top of the configuration and --set.

    A mixture is the good side with some of the differences applied.
    """

    def __init__(
        self, good: Side, bad: Side, commit: Variant, catalog: BuildCatalog, experiment: Experiment, rules: Rules
    ) -> None:
        self._commit, self.catalog, self._experiment, self._rules = commit, catalog, experiment, rules
        config, project = catalog.config, catalog.recipe.project
        self._configured: dict[Name, str] = {("packages", name_of(pin)): pin for pin in config.packages}
        self._configured |= {("build_env", name): value for name, value in config.build_env.items()}
        self._configured |= {("env", name): value for name, value in config.env.items()}
        self._configured |= {("params", name): value for name, value in experiment.params.items()}
        self._good, theirs = self._settings(good), self._settings(bad)
        names = sorted(self._good.keys() | theirs.keys(), key=lambda name: (KINDS.index(name[0]), name[1]))
        everything = (Difference(*name, self._good.get(name), theirs.get(name)) for name in names)
        self.differences = [found for found in everything if self._is_real(found)]
        self.in_empty_environments = not project.package and any(kind == "packages" for kind, _ in names)
        self.builds = commit.builds
        # A wheel ignores build settings, so a mixture without any would run a wheel, and the others a source build.
        if project.package and self.builds != "none" and any(map(self.rebuilds, self.differences)):
            if commit.builds == "wheels":
                needing = listed(found.name for found in self.differences if self.rebuilds(found))
                raise Mistake(f"--builds wheels: no wheel can show a difference in {needing}. Use --builds source.")
            self.builds = "source"

    def rebuilds(self, found: Difference) -> bool:
        if found.kind == "packages":
            return found.name in self.catalog.recipe.project.compiled_against
        return found.kind == "build_env" and bool(compilers.configured({found.name: ""}))

    def tiers(self, differences: Iterable[Difference]) -> list[list[Difference]]:
        """Those that cost a build, those that cost an environment, and those that cost nothing."""
        builds, environments, free = [], [], []
        for found in differences:
            if self.rebuilds(found):
                builds.append(found)
            elif found.kind == "packages":
                environments.append(found)
            else:
                free.append(found)
        return [builds, environments, free]

    def variant(self, changes: Iterable[Difference]) -> Variant:
        chosen = self._chosen(changes)
        by_kind = {kind: {name: value for (own, name), value in chosen.items() if own == kind} for kind in KINDS}
        pins = sorted(by_kind.pop("packages").values())
        nothing = self.in_empty_environments and not pins and not self.catalog.config.packages
        settings = Settings.model_validate({"packages": [_NOTHING] if nothing else pins, **by_kind})
        return self._commit.but(builds=self.builds, settings=settings)

    def arm(self, changes: Collection[Difference]) -> Arm:
        variant = self.variant(changes)
        side = {frozenset(): "the good side", frozenset(self.differences): "the bad side"}.get(frozenset(changes))
        return Arm(side or f"with {listed(sorted(map(str, changes)), 3)}", variant)

    def line(self, mixtures: Sequence[Collection[Difference]], stage: str) -> LinearSpace:
        series = digest(list(map(self.name_of, mixtures)))
        line = LinearSpace(self._rules, list(map(self.arm, mixtures)), series, stage)
        line.end = "side"
        return line

    def name_of(self, changes: Iterable[Difference]) -> str:
        return digest(sorted((self._configured | self._chosen(changes)).items()))

    def _chosen(self, changes: Iterable[Difference]) -> dict[Name, str]:
        chosen = {**self._good, **{(found.kind, found.name): found.bad for found in changes}}
        return {name: value for name, value in chosen.items() if value is not None}

    def inherited(self) -> list[str]:
        """Variables that one side doesn't give, and so takes from this shell."""
        return [
            found.name
            for found in self.differences
            if found.kind in ("env", "build_env") and None in (found.good, found.bad) and found.name in os.environ
        ]

    def _settings(self, side: Side) -> dict[Name, str]:
        probe, settings = self._experiment.probe, {}
        for (kind, name), value in side.settings.items():
            if kind == "params":
                engine_arguments = self._experiment.engine_arguments
                known = with_defaults(probe.header, {name: value}, probe.name, engine_arguments)
                name = name if name in known else name.replace("-", "_")
            settings[kind, name] = value
        return settings

    def _is_real(self, found: Difference) -> bool:
        configured = self._configured.get((found.kind, found.name))
        good, bad = (configured if value is None else value for value in (found.good, found.bad))
        if found.kind == "packages" and good and bad:
            return Requirement(good) != Requirement(bad)
        return good != bad
