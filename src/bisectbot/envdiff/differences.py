"""What two sides differ in, and the workbench for any mixture of them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from ..builds import compilers
from ..builds.environments import name_of
from ..builds.vllm.layout import is_vllm
from ..engine.workbench import Workbench
from ..errors import Mistake
from ..probing.header import with_defaults
from ..results import Cause
from ..text import listed, shorten
from .sides import KINDS, Kind, Name, Side, pinned_version

# Installs nothing. With it, a mixture that has no packages gets an environment like the others, not the user's Python.
_NOTHING = 'nothing; sys_platform == "never"'


def builds_vllm(bench: Workbench) -> bool:
    return not bench.context.config.build and is_vllm(bench.repository.path, bench.commits[0])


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


class Mixer:
    """Both sides lie over the configuration and --set. A mixture is the good side with some of the differences."""

    def __init__(self, bench: Workbench, good: Side, bad: Side) -> None:
        self._bench, config = bench, bench.context.config
        self._beneath: dict[Name, str] = {("packages", name_of(pin)): pin for pin in config.packages}
        self._beneath |= {("build_env", name): value for name, value in config.build_env.items()}
        self._beneath |= {("env", name): value for name, value in config.env.items()}
        self._beneath |= {("params", name): value for name, value in bench.params.items()}
        self._good, theirs = self._settings(good), self._settings(bad)
        names = sorted(self._good.keys() | theirs.keys(), key=lambda name: (KINDS.index(name[0]), name[1]))
        everything = (Difference(*name, self._good.get(name), theirs.get(name)) for name in names)
        self.differences = [found for found in everything if self._is_real(found)]
        self.is_vllm = builds_vllm(bench)
        self._needs_an_environment = not self.is_vllm and any(kind == "packages" for kind, _ in names)
        self._setup = bench.setup
        # A wheel ignores build settings, so a mixture without any would run a wheel, and the others a source build.
        if self.is_vllm and any(map(self.rebuilds, self.differences)):
            if bench.setup.builds == "wheels":
                needing = listed(found.name for found in self.differences if self.rebuilds(found))
                raise Mistake(f"--builds wheels: no wheel can show a difference in {needing}. Use --builds source.")
            self._setup = replace(bench.setup, builds="source")
        self.builds = self._setup.builds

    def rebuilds(self, found: Difference) -> bool:
        if found.kind == "packages":
            return self.is_vllm and found.name == "torch"
        return found.kind == "build_env" and bool(compilers.configured({found.name: ""}))

    def tiers(self, differences: Iterable[Difference]) -> list[list[Difference]]:
        """Those that cost a build, those that cost an environment, and those that cost nothing."""
        tiers: list[list[Difference]] = [[], [], []]
        for found in differences:
            tiers[0 if self.rebuilds(found) else 1 if found.kind == "packages" else 2].append(found)
        return tiers

    def settings(self, changes: Iterable[Difference]) -> dict[Name, str]:
        chosen = {**self._good, **{(found.kind, found.name): found.bad for found in changes}}
        return self._beneath | {name: value for name, value in chosen.items() if value is not None}

    def bench(self, settings: Mapping[Name, str]) -> Workbench:
        by_kind = {kind: {name: value for (own, name), value in settings.items() if own == kind} for kind in KINDS}
        packages = sorted(by_kind["packages"].values()) or [_NOTHING] * self._needs_an_environment
        changes = {"build_env": by_kind["build_env"], "env": by_kind["env"], "packages": packages}
        config = self._bench.context.config.model_copy(update=changes)
        return self._bench.varied(config, replace(self._setup, params=by_kind["params"]))

    def inherited(self) -> list[str]:
        """Variables that one side doesn't give, and so takes from this shell."""
        return [
            found.name
            for found in self.differences
            if found.kind in ("env", "build_env") and None in (found.good, found.bad) and found.name in os.environ
        ]

    def _settings(self, side: Side) -> dict[Name, str]:
        probe, settings = self._bench.probe, {}
        for (kind, name), value in side.settings.items():
            if kind == "params":
                known = with_defaults(probe.header, {name: value}, probe.name)
                name = name if name in known else name.replace("-", "_")
            settings[kind, name] = value
        return settings

    def _is_real(self, found: Difference) -> bool:
        beneath = self._beneath.get((found.kind, found.name))
        good, bad = (beneath if value is None else value for value in (found.good, found.bad))
        if found.kind == "packages" and good and bad:
            return Requirement(good) != Requirement(bad)
        return good != bad
