"""Where vLLM keeps its requirements and native code, from 0.6.1 on."""

import platform
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from ...history.git import git_or_none, git_paths
from ...history.repository import Repository
from ..environments import name_of

NATIVE_INPUTS = (
    *("csrc", "cmake", "CMakeLists.txt", "setup.py"),
    *("rust", "rust-toolchain.toml", "tools/build_rust.py", "tools/build_deepgemm_C.py"),
)
# The build writes these, but they describe one commit, so they are written anew for each.
VERSION_FILES = ("vllm/_version.py", "vllm/commit_id.py")
REQUIREMENT_PATHS = ("requirements-*.txt", "requirements")
# Before 0.6.2 only pyproject.toml lists these, and it changes too often to be part of a key.
_BUILD_TOOLS = ("cmake>=3.26", "ninja", "packaging", "setuptools", "setuptools-scm", "wheel", "jinja2")
# Its old releases are gone from the index. Only an airport-code type in outlines uses it.
OVERRIDES = ('pyairports; sys_platform == "never"',)
# Each release of these works with one torch only.
_FOLLOW_TORCH = ("torchvision", "torchaudio", "xformers", "vllm-flash-attn")


def is_vllm(folder: Path, commit: str) -> bool:
    marks = ["vllm/__init__.py", "setup.py", "CMakeLists.txt"]
    return len((git_or_none(folder, "ls-tree", "--full-tree", "--name-only", commit, "--", *marks) or "").split()) == 3


@dataclass(frozen=True)
class Requirements:
    files: tuple[str, ...]
    lines: tuple[str, ...]  # without comments, includes or order

    @property
    def torch(self) -> str | None:
        """The pinned release, if there is one."""
        pins = [
            re.search(r"==\s*([^\s;,]+)", line) for line in self.lines if name_of(line) == "torch" and _applies(line)
        ]
        return next((pin[1] for pin in pins if pin), None)

    def loosened_for(self, pins: Sequence[str]) -> list[str]:
        names = {name_of(pin) for pin in pins}
        freed = names | set(_FOLLOW_TORCH if "torch" in names else ())
        return [_unpinned(line) if name_of(line) in freed else line for line in self.lines]

    def changed(self, repository: Repository, commit: str) -> datetime:
        time = repository.git("log", "-1", "--format=%ct", commit, *(("--", *self.files) if self.files else ()))
        return datetime.fromtimestamp(int(time), UTC)


def read_requirements(repository: Repository, commits: Iterable[str], target: str) -> dict[str, Requirements]:
    """Many commits at once, with one run of git for each level of includes."""
    running = [f"requirements/{target}.txt", f"requirements-{target}.txt"]
    building = [f"requirements/build/{target}.txt", f"requirements/{target}-build.txt"]
    building += ["requirements/build.txt", "requirements-build.txt"]
    texts: dict[str, dict[str, str | None]] = {sha: {} for sha in commits}
    wanted = [(sha, path) for sha in texts for path in (*running, *building)]
    while wanted:
        for (sha, path), text in zip(wanted, repository.read(wanted), strict=True):
            texts[sha][path] = text
        included = {(sha, inner) for sha, path in wanted for inner in _includes(path, texts[sha][path])}
        wanted = [(sha, path) for sha, path in included if path not in texts[sha]]
    return {sha: _assembled(own, running, building) for sha, own in texts.items()}


def oldest_gcc(cmake_text: str, target: str) -> Version:
    """CMake files state their limits in the errors with which they stop."""
    limits = [Version("9")]
    for error in re.findall(r'FATAL_ERROR\s+"([^"]*)"', cmake_text):
        for_others = ("CUDA" in error and target != "cuda") or ("X86" in error and platform.machine() != "x86_64")
        if not for_others and (limit := re.search(r"(?:GCC|gcc/g\+\+) >= (\d+(\.\d+)?)", error)):
            limits.append(Version(limit[1]))
    return max(limits)


def tracked_files(repository: Repository, commit: str) -> dict[str, str]:
    """The blob of each file under vllm/."""
    rows = (row.split(None, 3) for row in git_paths(repository.path, "ls-tree", "-r", "-z", commit, "--", "vllm"))
    return {path: blob for _, _, blob, path in rows}


def _assembled(texts: Mapping[str, str | None], running: list[str], building: list[str]) -> Requirements:
    def closure(choices: list[str]) -> list[str]:
        files = [path for path in choices if texts[path] is not None][:1]
        for path in files:
            files += [inner for inner in _includes(path, texts[path]) if inner not in files]
        return files

    run_files, build_files = closure(running), closure(building)
    lines = {line for path in run_files for line in _lines(texts[path])}
    # Where both name a package (torch, setuptools), the run-time file is the one written for this device.
    for extra in ([line for path in build_files for line in _lines(texts[path])], _BUILD_TOOLS):
        named = {name_of(line) for line in lines if _applies(line)}
        lines |= {line for line in extra if name_of(line) not in named}
    return Requirements(tuple(dict.fromkeys([*run_files, *build_files])), tuple(sorted(lines)))


def _includes(path: str, text: str | None) -> list[str]:
    names = re.findall(r"^(?:-r|--requirement)[ =]\s*(\S+)", text or "", re.M)
    return [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names]


def _lines(text: str | None) -> list[str]:
    lines = (
        " ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in (text or "").replace("\\\n", " ").splitlines()
    )
    # torch comes from the default index, which has upload dates and no +cpu builds. Its CUDA build runs on a CPU too.
    return [
        re.sub(r"^(torch\w* ?== ?[\d.]+)\+\w+", r"\1", line)
        for line in lines
        if line and not re.match(r"-r|--requirement|--(extra-)?index-url.*pytorch\.org", line)
    ]


def _applies(line: str) -> bool:
    try:
        marker = Requirement(line).marker if ";" in line else None
    except InvalidRequirement:
        return True
    return marker is None or marker.evaluate()


def _unpinned(line: str) -> str:
    name, marker = re.match(r"[\w.-]+(\[.*?\])?", line), line.partition(";")[2]
    return (name[0] if name else line) + (f";{marker}" if marker else "")
