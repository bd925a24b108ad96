"""The keys of bisectbot.yaml."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, PositiveFloat, ValidationInfo, model_validator

from .bot import BotSettings
from .documents import RelativePath, Section, load
from .watch import Watch

DEFAULT_FILE = Path("bisectbot.yaml")


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"'{name}' isn't a variable's name. Write `NAME: value`.")
    return name


def _requirement(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError(f"'{text}' isn't a requirement such as transformers==4.46.2.") from None


def _inside_the_checkout(pattern: str) -> str:
    path = PurePosixPath(pattern.replace("\\", "/"))
    if not pattern or path.is_absolute() or ".." in path.parts:
        raise ValueError(f"'{pattern}' must be a path inside the checkout.")
    return str(path)


def _beside_the_file(place: str, info: ValidationInfo) -> str:
    if not place.strip():
        raise ValueError("it is empty. Give a folder or a URL.")
    return place if "://" in place else str(Path((info.context or {}).get("folder", "")) / Path(place).expanduser())


FolderOrUrl = Annotated[str, AfterValidator(_beside_the_file)]
Variables = dict[Annotated[str, AfterValidator(_variable_name)], str]
Package = Annotated[str, AfterValidator(_requirement)]
CheckoutPattern = Annotated[str, AfterValidator(_inside_the_checkout)]


class Build(Section):
    command: str
    inputs: list[CheckoutPattern] = []
    outputs: list[CheckoutPattern] = []


class Wheels(Section):
    index: FolderOrUrl | None = None  # for releases: an index's URL or a folder; by default, uv's own index
    commits: str | None = None  # the per-commit site, or "none"; by default vLLM's, for upstream's history


class Config(Section):
    may_be_empty = ("slurm", "slurm_build")

    build: Build | None = None
    target: Literal["auto", "cuda", "cpu"] = "auto"
    build_env: Variables = {}
    env: Variables = {}
    requirements: list[CheckoutPattern] = []
    packages: list[Package] = []
    named_indexes: bool = True  # whether the indexes that a commit's requirements name may be asked
    python: RelativePath | None = None
    wheels: Wheels = Wheels()
    probe_dirs: list[RelativePath] = []
    min_timeout: PositiveFloat = 10
    cache_limit_gb: PositiveFloat = 100
    shared_cache: FolderOrUrl | None = None
    sandbox: Literal["auto", "always", "never"] = "auto"
    slurm: str | None = None  # options of sbatch
    slurm_build: str | None = None  # in their place, for the jobs that build
    image: str | None = None
    container_runtime: Literal["auto", "apptainer", "singularity", "podman", "docker"] = "auto"
    bot: BotSettings = BotSettings()
    watch: Watch = Watch()

    @model_validator(mode="after")
    def _packages_need_an_environment(self) -> Self:
        for key in ("packages", "requirements"):
            if self.python and getattr(self, key):
                raise ValueError(f"`{key}` can't be used with `python`, which installs nothing. Remove one of them.")
        return self


def load_config(path: Path | None = None) -> Config:
    """The named file, else bisectbot.yaml in the current folder, else the defaults."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    return load(path or DEFAULT_FILE, Config, "configuration")
