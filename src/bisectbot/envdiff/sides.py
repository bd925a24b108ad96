"""One side of a comparison, from the file that describes it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import field_validator

from ..config.documents import Section
from ..config.settings import Package, Variables
from ..errors import Mistake

Kind = Literal["build_env", "packages", "env", "params"]
KINDS: tuple[Kind, ...] = ("build_env", "packages", "env", "params")
Name = tuple[Kind, str]


@dataclass
class Side:
    path: Path
    form: Literal["yaml", "freeze", "collect_env"]
    settings: dict[Name, str] = field(default_factory=dict)  # a package's value is its whole requirement
    facts: dict[str, str] = field(default_factory=dict)  # what it says of its machine, which can't be varied
    left_out: dict[Name, str] = field(default_factory=dict)  # with the reason

    def add_package(self, requirement: Requirement) -> None:
        if requirement.marker and not requirement.marker.evaluate():
            return
        requirement.marker, requirement.name = None, canonicalize_name(requirement.name)
        text = self.settings.setdefault(("packages", requirement.name), str(requirement))
        if Requirement(text) != requirement:
            raise Mistake(f"{self.path} gives {requirement.name} twice: {text} and {requirement}. Keep one.")

    def packages(self) -> dict[str, str]:
        return {name: value for (kind, name), value in self.settings.items() if kind == "packages"}

    def leave_out(self, name: Name, why: str) -> None:
        self.settings.pop(name, None)
        self.left_out[name] = why


class SideFile(Section):
    build_env: Variables = {}
    env: Variables = {}
    packages: list[Package] = []
    params: dict[str, str] = {}

    @field_validator("build_env", "env", "params", mode="before")
    @classmethod
    def _as_in_a_compose_file(cls, value: Any) -> Any:
        """A list of NAME=value."""
        if isinstance(value, list) and all(isinstance(item, str) and "=" in item for item in value):
            return dict(item.split("=", 1) for item in value)
        return value

    @field_validator("packages", mode="before")
    @classmethod
    def _versions_by_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and all(isinstance(own, str) for own in value.values()):
            return [name + re.sub(r"^(?=v?\d)", "==", own) for name, own in value.items()]
        return value


def pinned_version(requirement: str) -> str | None:
    found = list(Requirement(requirement).specifier)
    return found[0].version if len(found) == 1 and found[0].operator == "==" and "*" not in found[0].version else None


def with_version(requirement: str, version: str) -> str:
    parsed = Requirement(requirement)
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras}=={version}"
