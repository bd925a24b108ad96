"""Which Pythons there are, and what is installed in one."""

import json
import shutil
import sys
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ...errors import Mistake
from ...system.processes import TOOLS, Launcher
from ..cache import Facts
from .uv_runner import Uv

RUNNING = "{}.{}".format(*sys.version_info)
_OLDEST_MINOR = 8  # that uv works with
_DESCRIBE = """
import importlib.metadata, json, sys, sysconfig
found = reversed(list(importlib.metadata.distributions()))
packages = {one.metadata["Name"]: one.version for one in found if one.metadata["Name"]}
version = "%d.%d" % sys.version_info[:2]
print(json.dumps({"version": version, "packages": packages, "include": sysconfig.get_path("include")}))
"""


def default_python() -> Path:
    """The one that the user's shell would run."""
    return Path(shutil.which("python3") or sys.executable)


def interpreter(version: str) -> str:
    """What to give uv for this minor version."""
    return sys.executable if version == RUNNING else version


def fitting(requires: SpecifierSet) -> tuple[str, ...]:
    """The minor versions that a project's `requires-python` allows, the nearest to the running one first."""
    minors = sorted(range(_OLDEST_MINOR, sys.version_info.minor + 6), key=lambda one: abs(one - sys.version_info.minor))
    return tuple(f"3.{minor}" for minor in minors if f"3.{minor}.0" in requires or f"3.{minor}.99" in requires)


def installed(uv: Uv) -> set[str]:
    done = uv.run("--quiet", "python", "list", "--only-installed", "--output-format=json")
    found = json.loads(done.output[done.output.index("[") :]) if done.ok else []
    return {RUNNING} | {
        "{major}.{minor}".format(**one["version_parts"]) for one in found if one["implementation"] == "cpython"
    }


def describe(python: Path, launcher: Launcher = TOOLS) -> Facts:
    if not (answer := launcher.ask([python, "-c", "import sys; del sys.path[0]" + _DESCRIBE])):
        raise Mistake(f"'{python}' isn't a Python that runs.")
    facts: Facts = json.loads(answer.splitlines()[-1])
    return facts | {"packages": {canonicalize_name(name): version for name, version in facts["packages"].items()}}
