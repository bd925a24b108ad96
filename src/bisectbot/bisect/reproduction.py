"""What someone on another machine needs to see the failure: the probe, the configuration, and the lines to type."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import yaml

from ..config.settings import DEFAULT_FILE
from ..model.request import Request, Setup, part_of
from ..model.results import Reproduction, Result
from ..probe.catalog import BUNDLED
from ..reports.masked_config import masked_config
from ..reports.scrubbing import scrub
from ..system.shell_variables import shaping_variables
from ..text import decode
from ..userfiles.snapshots import File
from .space import CommitSpace

_LARGEST_FILE, _MOST_FILES = 100_000, 20
_LOCAL_OPTIONS = ("config", "jobs", "ray", "slurm", "max_time", "max_runs", "keep_runs", "hint")
_ABOUT_THIS_MACHINE = (
    "probe_dirs",
    "cache_limit_gb",
    "sandbox",
    "shared_cache",
    "wheels",
    "slurm",
    "slurm_build",
    "container_runtime",
)


def reproduction_of(space: CommitSpace, result: Result, shell: Mapping[str, str]) -> Reproduction:
    """Each local file is named as the reader would save it. `reports.public` decides what is shown."""
    files = _files(space)
    request = _portable(space, result, files)
    texts = {
        name: decode(file.data)
        for name, file in list(files.items())[:_MOST_FILES]
        if len(file.data) <= _LARGEST_FILE and b"\0" not in file.data
    }
    stored = {name: scrub(text) for name, text in texts.items()}
    if config := _config(space):
        stored[str(DEFAULT_FILE)] = config
    variables = sorted(shaping_variables(shell, space.experiment.text).items())
    return Reproduction(
        files=stored,
        missing=tuple(name for name in files if name not in stored),
        in_a_clone=request.repo is None,
        exports=tuple(f"export {name}={shlex.quote(scrub(value))}" for name, value in variables),
        checks=tuple(_checks(request, result)),
        search=request.command_line(),
    )


def _files(space: CommitSpace) -> dict[str, File]:
    """Those that the reader lacks, by name: not bisectbot's own probes, nor a test that was read from a commit."""
    probe, server = space.experiment.probe, space.experiment.serve
    own = [file for file in probe.files if file.path.parent != BUNDLED and str(file.path) != f"/{file.inside}"]
    home = own[0].path.parent if own else Path()
    patches = [Path(text).expanduser() for text in space.request.patch]
    own += [*(server.files if server else ()), *(File(path, path.read_bytes()) for path in patches if path.is_file())]
    return {
        file.inside or str(file.path.relative_to(home) if file.path.is_relative_to(home) else file.path.name): file
        for file in own
    }


def _portable(space: CommitSpace, result: Result, files: dict[str, File]) -> Request:
    """The request without this machine's paths, ends that move, and options that only change how quickly it ends."""
    request, repository, probe = space.request, space.repository, space.experiment.probe
    names = {os.path.realpath(file.path): name for name, file in files.items()}

    def name_of(path: str) -> str | None:
        name = names.get(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (pathlib's raises on ~nobody)
        return name if name in (None, path) else f"./{name}"

    def renamed(text: str) -> str:
        """A path, or shell text with paths in it."""
        return name_of(text) or re.sub(r"[\w~./+-]+", lambda word: name_of(word[0]) or word[0], text)

    def fixed(typed: str, sha: str) -> str:
        return typed if repository.tags().get(typed) == sha else sha[:12]

    own_probe = request.probe and probe.files and names.get(os.path.realpath(probe.files[0].path))
    defaults: dict[str, Any] = {field.name: field.default for field in fields(Request) if field.name in _LOCAL_OPTIONS}
    changes: dict[str, Any] = {
        "good": fixed(request.good, result.good),
        "bad": fixed(request.bad, result.bad),
        "repo": None if repository.local else repository.name,
        "probe": own_probe + (probe.pytest_id or "") if own_probe else request.probe,
        "command": tuple(map(renamed, request.command)),
        "serve": request.serve and renamed(request.serve),
        "patch": tuple(map(renamed, request.patch)),
    }
    return replace(request, **defaults, **changes)


def _config(space: CommitSpace) -> str:
    config = masked_config(space.builds.config)
    config = {key: value for key, value in config.items() if key not in _ABOUT_THIS_MACHINE}
    if "python" in config:
        config["python"] = "YOUR-ENVIRONMENT/bin/python"
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=200) if config else ""


def _checks(request: Request, result: Result) -> list[str]:
    """None where the two carried patches, since `--patch` can't spell them all, such as a revert."""
    if not result.culprit or result.patches:
        return []
    flags = part_of(request, Setup).flags()
    culprit, parent = result.culprit, result.parents[0]
    failing = parent if result.kind == "fix" else culprit
    proof = [run.verdict for run in result.runs if (run.commit, run.phase) == (failing, "proof")]
    # A failure that doesn't always show needs as many tries as it took here.
    if "pass" in proof or (proof and result.metric):
        flags = ["--repeat", str(len(proof)), *flags]
    bad, good = ("worse", "better") if result.metric else ("fails", "passes")
    lines = []
    for sha, who in ((culprit, "this commit"), (parent, "its parent")):
        line = shlex.join(["bisectbot", "check", sha[:12], *flags])
        lines.append(f"{line}  # {who}: {bad if sha == failing else good}")
    return lines
