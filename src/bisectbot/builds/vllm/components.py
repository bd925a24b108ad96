"""The parts of a configured build, and a fingerprint of all that each is made from, read from CMake's own records."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...history.git import git_or_none
from ...system import untrusted
from ...text import digest
from .cmake_wrapper import REQUESTED
from .external_projects import ExternalProject, uses_a_skipped_download

_INCLUDE = re.compile(rb"""^[ \t]*#[ \t]*include\b[ \t]*(?:["<]([^">\n]+)[">])?""", re.M)


@dataclass(frozen=True)
class Component:
    """One of vLLM's libraries, or one external project."""

    name: str
    fingerprint: str | None  # None where we can't be sure of its inputs
    targets: list[str]  # CMake's
    folders: list[str]  # where it installs files besides its libraries
    reads: list[str] = field(default_factory=list)  # files in the checkout
    external: bool = False


class Configuration:
    """What CMake recorded when it configured a checkout."""

    def __init__(self, checkout: Path, downloads: str | None) -> None:
        """`downloads` is FetchContent's folder, if that isn't inside the checkout."""
        self._checkout = checkout
        roots = "|".join(re.escape(str(root)) for root in filter(None, (checkout, downloads)))
        self._paths = re.compile(rf"""(?:{roots})(?:/[^\s"';,\\]*)?""")
        self._build = next((path.parent for path in checkout.glob(f"build/*/{REQUESTED}")), checkout)
        self._replies = self._build / ".cmake/api/v1/reply"
        self.requested: list[str] = []
        self._targets: dict[str, Any] = {}
        self._installers: list[Any] = []
        self._scripts: list[str] = []
        if indexes := sorted(self._replies.glob("index-*.json")):
            self._read_replies(self._reply(indexes[-1].name)["reply"])

    def _read_replies(self, index: Any) -> None:
        self.requested = json.loads(untrusted.to_read(self._checkout, self._build / REQUESTED).read_text())
        model = self._reply(index["codemodel-v2"]["jsonFile"])["configurations"][0]
        self._targets = {one["name"]: self._reply(one["jsonFile"]) for one in model["targets"]}
        for folder in model["directories"]:
            self._installers += self._reply(folder["jsonFile"]).get("installers", [])
        scripts = self._reply(index["cmakeFiles-v1"]["jsonFile"])["inputs"]
        self._scripts = [one["path"] for one in scripts if not one.get("isExternal") and not one.get("isGenerated")]

    def _reply(self, name: str) -> Any:
        return json.loads(untrusted.to_read(self._checkout, self._replies / name).read_text())

    @property
    def needs_a_skipped_download(self) -> bool:
        return uses_a_skipped_download(json.dumps([self._targets.get(name) for name in self.requested]))

    def files_read(self) -> set[str]:
        """By the requested targets, and by the targets that they depend on."""
        names, by_id = list(self.requested), {one["id"]: name for name, one in self._targets.items()}
        for name in names:
            needs = (by_id.get(one["id"]) for one in self._targets.get(name, {}).get("dependencies", []))
            names += [need for need in needs if need and need not in names]
        return set(self._scripts).union(*(self._library(name).reads for name in names if name in self._targets))

    def components(self, projects: Sequence[ExternalProject]) -> list[Component]:
        """Empty if some requested target can't be accounted for."""
        found = [self._library(name) for name in self.requested if name in self._targets]
        found += [self._external(project, text) for project in projects if (text := project.settings(self._build))]
        return found if {name for one in found for name in one.targets} >= set(self.requested) else []

    def _library(self, name: str) -> Component:
        target = self._targets[name]
        extras = [one for one in self._installers if one["component"] == name and one["type"] in ("directory", "file")]
        settings = [target.get(part) for part in ("nameOnDisk", "sources", "compileGroups", "link")] + extras
        installed = [path if isinstance(path, str) else path["from"] for one in extras for path in one["paths"]]
        files = [self._checkout / path for path in (*(one["path"] for one in target["sources"]), *installed)]
        fingerprint, reads = self._fingerprint(json.dumps(_without_backtraces(settings), ensure_ascii=False), files)
        # What is generated while building, or made by another target, isn't there to be read yet.
        sure = target["type"] == "MODULE_LIBRARY" and not target.get("dependencies")
        sure = sure and not any(one.get("isGenerated") for one in target["sources"])
        folders = [one["destination"].rstrip("/") for one in extras]
        return Component(name, fingerprint if sure and "vllm" not in folders else None, [name], folders, reads)

    def _external(self, project: ExternalProject, settings: str) -> Component:
        """Its script holds its pin. It may also compile a file of vLLM's, and call the functions in cmake/."""
        named = re.findall(r"\b(?:csrc|tools|cmake)/[\w./-]+", project.code)
        helpers = [path for path in self._scripts if re.fullmatch(r"cmake/[^/]+", path)]
        files = [self._checkout / path for path in (*named, *helpers) if path != project.script]
        if "extension_target" in project.code:  # that puts csrc/ on its include path
            settings += f"\n{self._checkout}/csrc"
            files += self._checkout.glob("csrc/core/*")
        fingerprint, reads = self._fingerprint(settings + project.code, filter(Path.is_file, files))
        targets = [name for name in self.requested if name in project.words and name not in self._targets]
        folders = sorted({path.rstrip("/") for path in re.findall(r"(?<![\w.-])vllm/\w[\w/]*", project.code)})
        return Component(project.name, fingerprint, targets, folders, [*reads, project.script], external=True)

    def _fingerprint(self, settings: str, files: Iterable[Path]) -> tuple[str | None, list[str]]:
        """Of the settings, the files, each header that those may include, and the commit of each download.

        Every #include counts, whatever #if it is under, so this errs towards compiling.
        """
        named = {Path(path) for path in self._paths.findall(settings)}
        include_path = [path for path in named if path.is_dir() and not self._download_with(path)]
        waiting, contents, sure = [*files, *(named - set(include_path))], {}, True
        while waiting:
            path = Path(os.path.normpath(waiting.pop()))
            download = self._download_with(path)
            name = os.path.relpath(download or path, self._checkout)
            if name in contents:
                continue
            if download:
                contents[name] = git_or_none(download, "rev-parse", "HEAD")
            elif path.is_relative_to(self._checkout) and not untrusted.stays_inside(self._checkout, path):
                contents[name] = None
            elif path.is_dir():  # one that is installed
                waiting += path.iterdir()
            elif path.is_file():
                data = path.read_bytes()
                contents[name] = hashlib.sha256(data).hexdigest()
                headers = [] if path.suffix in (".cmake", ".py") else list(map(os.fsdecode, _INCLUDE.findall(data)))
                sure = sure and all(headers)  # a macro names a header that we can't know
                found = (folder / header for header in headers for folder in (path.parent, *include_path))
                waiting += filter(Path.is_file, found)
        # Each job has a workspace of its own, and nvcc's threads change only its speed.
        portable = re.sub(r"--threads=\d+", "", settings.replace(str(self._checkout.parent), ""))
        return digest(portable, contents) if sure and all(contents.values()) else None, sorted(contents)

    def _download_with(self, path: Path) -> Path | None:
        """The repository that FetchContent cloned, if `path` is in one."""
        folders = (one for one in (path, *path.parents) if not self._checkout.is_relative_to(one))
        return next((one for one in folders if (one / ".git").is_dir()), None)


def _without_backtraces(record: Any) -> Any:
    """Those point at lines of the CMake files, which move with every edit."""
    if isinstance(record, dict):
        return {key: _without_backtraces(value) for key, value in record.items() if not key.startswith("backtrace")}
    return list(map(_without_backtraces, record)) if isinstance(record, list) else record


def owners(file: str, components: Sequence[Component]) -> list[Component]:
    """Which components make this file of a finished build. None of them does for what setup.py makes by itself."""
    around = [one for one in components if any(file.startswith(f"{folder}/") for folder in one.folders)]
    library = Path(file).name.partition(".")[0] if file.endswith(".so") else None
    return [one for one in around or components if library in one.targets] or around
