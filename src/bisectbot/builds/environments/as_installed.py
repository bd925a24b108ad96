"""Make a checkout look installed, without installing it: its metadata, its scripts and its version file."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ...history.git import git_or_none
from .projects import Metadata

# A shell script and a Python file at once, since a #! line can't hold a path with spaces.
_SCRIPT = """#!/bin/sh
'''exec' "$BISECTBOT_PYTHON" "$0" "$@" # '''
import sys
from {module} import {head}
if __name__ == "__main__":
    sys.exit({function}())
"""


def write_metadata(folder: Path, metadata: Metadata) -> None:
    """`folder` goes on PYTHONPATH, and its bin/ on PATH. The scripts run the Python that BISECTBOT_PYTHON names."""
    info = folder / re.sub(r"[^\w.+!-]", "_", f"{str(metadata.name).replace('-', '_')}-{metadata.version}.dist-info")
    info.mkdir(parents=True, exist_ok=True)
    fields = ["Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {metadata.version}"]
    fields += [f"Requires-Dist: {line}" for line in metadata.dependencies or ()]
    (info / "METADATA").write_text("\n".join(fields) + "\n")
    groups = metadata.entry_points or {}
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (info / "entry_points.txt").write_text("\n".join(lines) + "\n")
    for name, point in {**groups.get("gui_scripts", {}), **groups.get("console_scripts", {})}.items():
        module, _, function = (part.strip() for part in point.partition("[")[0].partition(":"))
        write_script(
            folder, name, _SCRIPT.format(module=module, head=function.partition(".")[0], function=function).encode()
        )


def write_script(folder: Path, name: str, content: bytes) -> None:
    script = folder / "bin" / Path(name).name
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(content)
    script.chmod(0o755)


def write_version_file(path: Path, version: Version) -> None:
    """As setuptools-scm writes it."""
    parts = (*version.release, *([f"dev{version.dev}"] if version.dev is not None else []))
    path.write_text(f"__version__ = version = {str(version)!r}\n__version_tuple__ = version_tuple = {parts!r}\n")


def version_from_tags(checkout: Path, commit: str, label: str = "") -> Version:
    """As setuptools-scm would number the commit. `label` is added to the local part."""
    words = ["describe", "--tags", "--long", "--match=v[0-9]*", "--match=[0-9]*", commit]
    tag, distance, _ = (git_or_none(checkout, *words) or "0.0.0-1-g").rsplit("-", 2)
    try:
        last = Version(tag)
    except InvalidVersion:
        last = Version("0.0.0")
    public, local = last.public, [label] if label else []
    if distance != "0":
        public = f"{last.major}.{last.minor}.{last.micro + (not last.is_prerelease)}.dev{distance}"
        local.insert(0, f"g{commit[:9]}")
    return Version(public + ("+" + ".".join(local) if local else ""))
