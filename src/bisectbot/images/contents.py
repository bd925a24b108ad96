"""What an image holds, and how a checkout is made to run it.

The image's installed copy of each of the project's packages is linked into the checkout, file by
file. In a commit's own image every file is the image's. In a neighbour's, only the files that git
doesn't track are, which are the compiled and generated ones, and the rest is the commit's source.
"""

import json
import re
import sys
from pathlib import Path, PurePosixPath

from ..builds.cache import Facts
from ..builds.recipe import Unbuildable
from ..errors import MachineFault
from ..history.git import git_paths
from ..history.repository import Repository
from ..system import untrusted
from ..system.processes import Launcher
from ..text import last_line

_PACKAGE = re.compile(r"((?:src/|python/)?([A-Za-z_]\w*))/__init__\.py")
# Other projects install packages with these names by accident.
_NEVER_INSTALLED = {"test", "tests", "benchmarks", "docs", "examples", "tools", "scripts"}
_SECONDS = 600
_MARK = "bisectbot:"
_ABOUT_THE_SHELL = f"""
echo "{_MARK}PATH=$PATH"
echo "{_MARK}PYTHONPATH=$PYTHONPATH"
python=$(command -v python3 || command -v python) || exit 0
echo "{_MARK}python=$python"
exec "$python" -c "$0" "$@"
"""
_ABOUT_PYTHON = f"""
import importlib.metadata, importlib.util, json, os, sys
installed = {{}}
for name in sys.argv[1:]:
    spec = importlib.util.find_spec(name)
    if spec and spec.origin and spec.submodule_search_locations:
        root = os.path.dirname(os.path.abspath(spec.origin))
        tree = os.walk(root, followlinks=True)
        files = [os.path.join(folder, one) for folder, _, names in tree for one in names]
        installed[name] = {{"root": root, "files": [os.path.relpath(one, root) for one in files]}}
found = importlib.metadata.distributions()
packages = {{str(one.metadata["Name"]).lower(): one.version for one in found}}
print("{_MARK}installed=" + json.dumps(installed))
print("{_MARK}packages=" + json.dumps(packages))
"""


def packages_at(repository: Repository, commit: str) -> dict[str, str]:
    """The folder of each of the project's top-level Python packages, by its name."""
    paths = git_paths(repository.path, "ls-tree", "-r", "-z", "--name-only", commit)
    found = {match[2]: match[1] for match in map(_PACKAGE.fullmatch, paths) if match}
    return {name: found[name] for name in found.keys() - _NEVER_INSTALLED - sys.stdlib_module_names}


def describe(inside: Launcher, repository: Repository, commit: str) -> Facts:
    """`commit` is the one whose image `inside` starts its commands in."""
    folders = packages_at(repository, commit)
    done = inside.capture(["/bin/sh", "-c", _ABOUT_THE_SHELL, _ABOUT_PYTHON, *folders], _SECONDS)
    if done.status is None:
        raise MachineFault(f"The image of {commit[:9]} didn't list its files in {_SECONDS} seconds.")
    if done.status != 0:
        raise Unbuildable(f"its image's Python doesn't run: {last_line(done.stderr)}")
    said = dict(re.findall(rf"^{_MARK}(\w+)=(.*)", done.stdout, re.M))
    installed = json.loads(said.get("installed", "{}"))
    return {
        "variables": {name: said.get(name, "") for name in ("PATH", "PYTHONPATH")},
        "python": said.get("python", "python3"),
        "packages": json.loads(said.get("packages", "{}")),
        "installed": {folders[name]: installed[name] for name in folders if name in installed},
    }


def link_installed(checkout: Path, contents: Facts, repository: Repository, owner: str, is_own: bool) -> None:
    """`owner` is the commit whose image it is."""
    for folder, package in contents["installed"].items():
        if is_own:
            untrusted.new_folder(checkout, checkout / folder)
            names = package["files"]
        else:
            _drop_bytecode(checkout, checkout / folder)
            tracked = set(git_paths(repository.path, "ls-tree", "-r", "-z", "--name-only", f"{owner}:{folder}"))
            names = [name for name in package["files"] if name not in tracked and "__pycache__" not in name]
        for name in names:
            place = checkout / folder / name
            if is_own or not place.exists():
                untrusted.to_write(checkout, place).symlink_to(PurePosixPath(package["root"], name))


def _drop_bytecode(checkout: Path, package: Path) -> None:
    """A run of the same commit in its own image may have left that image's."""
    if untrusted.stays_inside(checkout, package):
        for folder in list(package.rglob("__pycache__")):
            untrusted.remove_tree(folder)
