"""Python environments, made with uv as they would have resolved on a given date."""

import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from packaging.utils import canonicalize_name

from ..errors import MachineFault, Mistake
from ..system.processes import Finished, ask
from ..text import shorten
from .cache import Facts, Kind
from .recipe import Site, Unbuildable

# A pin can land before its release is uploaded, and releases get yanked, so later dates are tried in turn.
_DAYS_OF_GRACE = (1, 14, 90)
_RESOLVED = "resolved.txt"
_INDEX_FAULTS = {
    r"missing an upload date": (
        "The package index gives no upload times, so requirements can't be resolved as of their date. "
        "Use an index that does, or an environment of your own with `python:`."
    ),
    r"401 Unauthorized|403 Forbidden|429 Too Many": "The package index refused uv.",
    r"[Nn]etwork (connectivity is|was) disabled": "uv is offline, and lacks a package. Set `python:`, or go online.",
    r"[Hh]ash mismatch": "A package doesn't match its published hash.",
}
_DESCRIBE = """
import importlib.metadata, json, sys, sysconfig
found = reversed(list(importlib.metadata.distributions()))
packages = {one.metadata["Name"]: one.version for one in found if one.metadata["Name"]}
version = "%d.%d" % sys.version_info[:2]
print(json.dumps({"version": version, "packages": packages, "include": sysconfig.get_path("include")}))
"""


@dataclass(frozen=True)
class Wanted:
    python: str  # a path, or a version for uv to find
    requirements: Sequence[str] = ()
    overrides: Sequence[str] = ()
    as_of: datetime | None = None
    pins: Sequence[str] = ()  # the user's: exempt from the date
    loosened: Sequence[str] = ()  # requirements to use in place of `requirements` beside the pins


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
    raise MachineFault("uv isn't installed. Run `pip install uv`.")


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def uv(site: Site, *words: str | Path, writable: Sequence[Path] = ()) -> Finished:
    with site.cache.growing(Kind.TOOL, "uv", "downloaded packages") as own_cache:
        cache = Path(os.environ.get("UV_CACHE_DIR", own_cache))
        # Run from the workspace, so that a tested commit's uv settings are never read.
        command = [uv_program(), "--no-progress", "--color=never", "--directory", site.workspace, *words]
        return site.run(command, {"UV_CACHE_DIR": str(cache)}, [cache, *writable])


def describe(python: Path) -> Facts:
    if not (answer := ask([python, "-c", "import sys; del sys.path[0]" + _DESCRIBE])):
        raise Mistake(f"'{python}' isn't a Python that runs.")
    facts: Facts = json.loads(answer.splitlines()[-1])
    return facts | {"packages": {canonicalize_name(name): version for name, version in facts["packages"].items()}}


def default_python() -> Path:
    """The one that the user's shell would run."""
    return Path(shutil.which("python3") or sys.executable)


def create(site: Site, folder: Path, wanted: Wanted) -> Facts:
    site.activity("making the environment")
    if not (done := uv(site, "venv", "--no-project", "--python", wanted.python, folder, writable=[folder])).ok:
        raise MachineFault(f"uv can't make an environment with Python {wanted.python}: {_complaint(done)}")
    python, resolved = folder / "bin" / "python", folder / _RESOLVED
    as_of = resolve(site, folder, python, wanted)
    # In a sandbox the environment is read-only to probes, so they couldn't cache bytecode themselves.
    options = ["--no-deps", *["--compile-bytecode"] * site.launcher.sandbox.confine]
    if not (done := uv(site, "pip", "install", *options, "--python", python, "-r", resolved, writable=[folder])).ok:
        _blame_the_index_if_due(done, site)
        raise Unbuildable(f"its requirements don't install: {_complaint(done)}", folder.name)
    return describe(python) | {"as_of": as_of}


def resolve(site: Site, folder: Path, python: Path | str, wanted: Wanted) -> str | None:
    """Write the exact versions into `folder`. Returns the date that they are of."""
    resolved = folder / _RESOLVED

    def attempt(requirements: Sequence[str], overrides: Sequence[str], *options: str) -> Finished:
        (folder / "wanted.txt").write_text("\n".join(requirements) + "\n")
        (folder / "overrides.txt").write_text("\n".join(overrides) + "\n")
        files: list[str | Path] = [folder / "wanted.txt"]
        # uv splits this option's value at spaces, which a URL doesn't have.
        files += ["--override", (folder / "overrides.txt").as_uri()] if overrides else []
        words: list[str | Path] = ["--python", python, "--emit-index-url", "--output-file", resolved, *options]
        return uv(site, "pip", "compile", *files, *words, writable=[folder])

    as_of = None
    if wanted.as_of:
        # A pin may be there to replace a requirement that no longer resolves.
        pinned = {name_of(pin) for pin in wanted.pins}
        others = [line for line in wanted.requirements if name_of(line) not in pinned]
        choices = [wanted.requirements, *([others] if others != list(wanted.requirements) else [])]
        for days, lines in itertools.product(_DAYS_OF_GRACE, choices):
            as_of = (wanted.as_of + timedelta(days=days)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            if (done := attempt(lines, wanted.overrides, "--exclude-newer", as_of)).ok:
                break
        else:
            _blame_the_index_if_due(done, site)
            raise Unbuildable(f"its requirements don't resolve: {_complaint(done)}", folder.name, certain=True)
    # uv keeps the versions already in its output file wherever it can, so only what the pins need moves.
    if wanted.pins and not attempt([*wanted.loosened, *wanted.pins], wanted.overrides).ok:
        done = attempt([*wanted.loosened, *wanted.pins], [*wanted.overrides, *wanted.pins])
        if not done.ok:
            _blame_the_index_if_due(done, site)
            raise Mistake(f"The packages {', '.join(wanted.pins)} can't be installed: {_complaint(done)}")
    return as_of


def flush(folder: Path) -> None:
    """Get a large new entry onto the disk before its marker is."""
    ask(["sync", "--file-system", folder], timeout=600)


def _blame_the_index_if_due(done: Finished, site: Site) -> None:
    for sign, cause in _INDEX_FAULTS.items():
        if re.search(sign, " ".join(done.output.split())):
            raise MachineFault(f"{cause} The log: {site.log}")


def _complaint(done: Finished) -> str:
    return shorten(" ".join(re.sub(r"[×╰─▶├│]", " ", done.output[-3000:]).split()), 500)
