"""One run of uv's resolver."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import MachineFault
from ...system import untrusted
from .lines import versions_in
from .pythons import interpreter
from .uv_runner import Uv, explanation

ExtraIndexes = tuple[tuple[str, str], ...]  # a package, and the index that it alone comes from


@dataclass(frozen=True)
class ResolverInput:
    python: str  # a minor version, such as 3.12
    lines: tuple[str, ...]  # of a requirements file
    overrides: tuple[str, ...] = ()  # each replaces every requirement on its package, other packages' too
    constraints: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()  # pins to keep wherever that is possible
    as_of: str | None = None  # later uploads are ignored
    undated: frozenset[str] = frozenset()  # packages that are exempt from the date
    wheels_only: frozenset[str] = frozenset()
    extra_indexes: ExtraIndexes = ()
    dependencies: bool = True

    def alone(self, line: str) -> "ResolverInput":
        """Does the index have a release for this one line, whatever that release requires?"""
        return replace(self, lines=(line,), overrides=(), constraints=(), preferred=(), dependencies=False)

    def options(self) -> list[str]:
        words = ["--python", interpreter(self.python)]
        if not self.dependencies:
            words.append("--no-deps")
        words += [f"--only-binary={name}" for name in sorted(self.wheels_only)]
        if self.as_of:
            words += [f"--exclude-newer={self.as_of}"]
            words += [f"--exclude-newer-package={name}=false" for name in sorted(self.undated)]
        return words


@dataclass(frozen=True)
class Answer:
    pins: tuple[str, ...] | None  # None if there is no solution
    explanation: str = ""

    @property
    def ok(self) -> bool:
        return self.pins is not None

    @property
    def versions(self) -> dict[str, str]:
        return versions_in(self.pins or ())


class NoUploadTimes(MachineFault):
    pass


def solve(uv: Uv, question: ResolverInput) -> Answer:
    words: list[str | Path] = [uv.write("wanted.txt", question.lines), *index_files(uv, question.extra_indexes)]
    for option, given in (("override", question.overrides), ("constraint", question.constraints)):
        # By a relative name, since uv splits these options' values at spaces.
        words += [f"--{option}={uv.write(f'{option}.txt', given).name}"] if given else []
    output = uv.write("resolved.txt", question.preferred)  # uv keeps the versions that it finds in its output file
    done = uv.run("pip", "compile", *words, *question.options(), "--no-header", "--no-annotate", "-o", output)
    if done.ok:
        lines = untrusted.to_read(uv.folder, output).read_text().splitlines()
        return Answer(tuple(line for line in lines if line and not line.startswith("#")))
    if "missing an upload date" in done.output:
        raise NoUploadTimes(
            "The package index gives no upload times, so requirements can't be resolved as of their date. "
            f"Use an index that does, or an environment of your own with `python:`. The log: {uv.log}"
        )
    if "No interpreter found" in done.output or "python-build-standalone" in done.output:
        raise MachineFault(f"uv can't get Python {question.python}: {explanation(done.output)}")
    return Answer(None, explanation(done.output))


def index_files(uv: Uv, extra_indexes: ExtraIndexes) -> Sequence[Path]:
    """Further input for uv. Only a project's file can tie a package to an index that nothing else comes from."""
    if not extra_indexes:
        return []
    names = {url: f"extra-{number}" for number, (_, url) in enumerate(extra_indexes)}
    lines = ["[project]", 'name = "bisectbot-extra-indexes"', 'version = "0"']
    lines += [f"dependencies = {json.dumps([package for package, _ in extra_indexes])}", "[tool.uv.sources]"]
    lines += [f'{package} = {{index = "{names[url]}"}}' for package, url in extra_indexes]
    for url, name in names.items():
        lines += ["[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(url)}", "explicit = true"]
    return [uv.write("indexes/pyproject.toml", lines)]
