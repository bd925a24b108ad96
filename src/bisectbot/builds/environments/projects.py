"""What a Python project says about itself in pyproject.toml, setup.cfg and setup.py, read without running any of it."""

import ast
import configparser
import posixpath
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .lines import name_of, parsed, plain_lines

Read = Callable[[str], str | None]  # a file of one commit, by its path
PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
EntryPoints = Mapping[str, Mapping[str, str]]
_COMPUTED: Any = object()  # only the project's build backend knows this value
_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"


@dataclass(frozen=True)
class Metadata:
    """None stands for a value that only the project's build backend knows."""

    name: str | None = None
    version: str | None = None
    requires_python: str | None = ""
    dependencies: Sequence[str] | None = ()
    extras: Mapping[str, Sequence[str]] | None = field(default_factory=dict)
    entry_points: EntryPoints | None = field(default_factory=dict)

    def lines(self, extras: Sequence[str]) -> list[str]:
        """Its dependencies with these extras. An extra may name others, as `all = ["project[test]"]` does."""
        by_name = {name_of(name): lines for name, lines in (self.extras or {}).items()}
        lines, chosen = [], [name_of(extra) for extra in extras]
        pending = [*(self.dependencies or ()), *(line for extra in chosen for line in by_name.get(extra, ()))]
        for line in pending:
            if not (self.name and name_of(line) == name_of(self.name) and (itself := parsed(line))):
                lines.append(line)
                continue
            for extra in sorted(set(map(name_of, itself.extras)) - set(chosen)):
                chosen.append(extra)
                pending += by_name.get(extra, ())
        return lines


@dataclass(frozen=True)
class PythonProject:
    folder: str
    metadata: Metadata
    groups: Mapping[str, Sequence[str]]  # its [dependency-groups]
    build_requires: Sequence[str]
    backend: str
    backend_path: Sequence[str]
    source_roots: Sequence[str]  # the folders that hold its packages
    scripts: Sequence[str]  # files that are installed as programs
    version_files: Sequence[str]  # that its build writes


def read_project(read: Read, folder: str) -> PythonProject | None:
    def inside(*paths: Any) -> list[str]:
        joined = (posixpath.normpath(posixpath.join(folder, path)) for path in paths if isinstance(path, str))
        return [path for path in dict.fromkeys(joined) if not path.startswith(("..", "/"))]

    toml, cfg, script = (read(path) for path in inside(*PROJECT_FILES))
    pyproject = _parsed_toml(toml or "")
    build_system, tool = _at(pyproject, "build-system") or {}, _at(pyproject, "tool") or {}
    if not (
        build_system
        or "project" in pyproject
        or "dependency-groups" in pyproject
        or script
        or "[metadata]" in (cfg or "")
    ):
        return None
    backend = build_system.get("build-backend", _LEGACY_BACKEND)
    setup = _setup_cfg(cfg or "") | _setup_call(script)
    for key, argument in (("dependencies", "install_requires"), ("optional-dependencies", "extras_require")):
        if listed := _at(tool, "setuptools", "dynamic", key):
            setup[argument] = _from_files(listed, lambda path: read(inside(path, ".")[0]))
    # Another backend may take from anywhere what pyproject.toml doesn't state.
    rest_unknown = not backend.startswith("setuptools") or setup.get("**") is _COMPUTED

    def value(argument: str, *keys: str) -> Any:
        table = pyproject.get("project")
        if isinstance(table, dict) and not set(keys) & set(table.get("dynamic", ())):
            return _entry_points(table) if argument == "entry_points" else table.get(keys[0], ())
        found = setup.get(argument, _COMPUTED if rest_unknown else ())
        return None if found is _COMPUTED else found

    dependencies, extras = value("install_requires", "dependencies"), value("extras_require", "optional-dependencies")
    if extras and any(":" in name for name in extras):  # an old way to give dependencies a marker
        dependencies = extras = None
    name, version, python = (
        value("name", "name"),
        value("version", "version"),
        value("python_requires", "requires-python"),
    )
    points = value("entry_points", "scripts", "gui-scripts", "entry-points")
    metadata = Metadata(
        name=str(name) if name else None,
        version=str(version) if version else None,
        requires_python=None if python is None else str(python or ""),
        dependencies=None if dependencies is None else _requirements(dependencies),
        extras=None if extras is None else {name: _requirements(lines) for name, lines in dict(extras).items()},
        entry_points=None if points is None else _as_groups(points),
    )
    roots = [
        _at(setup, "package_dir", ""),
        _at(tool, "setuptools", "package-dir", ""),
        _at(tool, "maturin", "python-source"),
    ]
    roots += _at(tool, "setuptools", "packages", "find", "where") or ()
    roots += map(posixpath.dirname, _at(tool, "hatch", "build", "targets", "wheel", "packages") or ())
    written = [_at(tool, "setuptools_scm", key) for key in ("write_to", "version_file")]
    written += [_at(tool, "hatch", "build", "hooks", "vcs", "version-file"), _at(setup, "use_scm_version", "write_to")]
    return PythonProject(
        folder,
        metadata,
        groups={name: list(_group(pyproject, name)) for name in _at(pyproject, "dependency-groups") or {}},
        build_requires=build_system.get("requires", ["setuptools", "wheel"]),
        backend=backend,
        backend_path=build_system.get("backend-path", ()),
        source_roots=inside(*roots, ".", "src"),
        scripts=inside(*setup["scripts"]) if isinstance(setup.get("scripts"), list) else [],
        version_files=inside(*written),
    )


def _parsed_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"pyproject.toml isn't valid TOML: {error}") from error


def _at(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _requirements(value: str | Sequence[str]) -> list[str]:
    return plain_lines(value if isinstance(value, str) else "\n".join(value))


def _from_files(listed: Mapping[str, Any], read: Read) -> Any:
    """setuptools' `{file = [...]}`, or a table of those."""
    if not isinstance(files := listed.get("file"), str | list):
        return {name: _from_files(inner, read) for name, inner in listed.items()}
    return "\n".join(read(path) or "" for path in ([files] if isinstance(files, str) else files))


def _group(pyproject: Mapping[str, Any], name: str, outer: Sequence[str] = ()) -> Iterator[str]:
    for item in _at(pyproject, "dependency-groups", name) or ():
        if isinstance(item, str):
            yield item
        elif item["include-group"] not in outer:
            yield from _group(pyproject, item["include-group"], [*outer, name])


def _entry_points(table: Mapping[str, Any]) -> EntryPoints:
    scripts = {"console_scripts": table.get("scripts", {}), "gui_scripts": table.get("gui-scripts", {})}
    return {group: points for group, points in (scripts | table.get("entry-points", {})).items() if points}


def _as_groups(points: Any) -> EntryPoints:
    """From any of the forms that setuptools takes, of which the text of entry_points.txt is one."""
    if isinstance(points, str):
        return _sections("\n".join(map(str.strip, points.splitlines())))
    return {
        group: own if isinstance(own, dict) else _sections("\n".join(["[_]", *_requirements(own)]))["_"]
        for group, own in dict(points).items()
    }


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _setup_cfg(text: str) -> dict[str, Any]:
    """As the arguments of setup() that it stands for."""
    try:
        sections = _sections(text)
    except configparser.Error:
        return {"**": _COMPUTED}
    found: dict[str, Any] = {
        key.replace("-", "_"): own for name in ("metadata", "options") for key, own in sections.get(name, {}).items()
    }
    found |= {
        key: sections[f"options.{key}"] for key in ("extras_require", "entry_points") if f"options.{key}" in sections
    }
    if "package_dir" in found:
        pairs = (line.partition("=") for line in found["package_dir"].splitlines())
        found["package_dir"] = {name.strip(): path.strip() for name, _, path in pairs}
    found["scripts"] = found.get("scripts", "").split()
    directives = ("attr:", "file:", "%(")
    return {key: _COMPUTED if any(word in str(own) for word in directives) else own for key, own in found.items()}


def _setup_call(script: str | None) -> dict[str, Any]:
    """The arguments of its one call to setup(), where they are literals or names that stand for one."""
    if script is None:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return {"**": _COMPUTED}
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setup", "setuptools.setup")
    ]
    if len(calls) != 1:
        return {"**": _COMPUTED}
    uses = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    arguments = {}
    for keyword in calls[0].keywords:
        node, name = keyword.value, keyword.arg or "**"
        if isinstance(node, ast.Name) and uses.count(node.id) == 2:  # a third use might change it
            node = assigned.get(node.id, node)
        arguments[name] = _COMPUTED
        with suppress(ValueError, TypeError):
            arguments[name] = _COMPUTED if name in ("**", "pbr") else ast.literal_eval(node)
    return arguments | ({"**": _COMPUTED} if "pbr" in arguments else {})
