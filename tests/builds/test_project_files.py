"""What a commit requires, read from its files alone."""

import pytest

from bisectbot.builds.environments.requirements import Requirements, RequirementsReader
from bisectbot.history.repository import Repository
from support.repositories import Repo

PYPROJECT = """
[project]
name = "My.Tool"
version = "1.2"
dependencies = ["a >= 1", "b; python_version < '3'"]
optional-dependencies = {test = ["c"], all = ["my-tool[test,all]", "d"], docs = ["e"]}
scripts = {tool = "tool.cli:main"}
[dependency-groups]
lint = ["f"]
dev = ["g", {include-group = "lint"}]
"""
SETUP_CFG = """
[metadata]
name = tool
version = attr: tool.__version__
[options]
package_dir =
    =lib
install_requires =
    a >= 1
    b; python_version < '3'
[options.extras_require]
test = c
[options.entry_points]
console_scripts =
    tool = tool.cli:main
"""
SETUP_PY = """
import setuptools
NEEDS = ["a >= 1", "b; python_version < '3'"]
setuptools.setup(
    name="tool", version=open("VERSION").read(), install_requires=NEEDS, extras_require={"test": "c"},
    entry_points={"console_scripts": ["tool=tool.cli:main"]},
)
"""
FROM_A_FILE = """
[project]
name = "tool"
dynamic = ["dependencies", "version"]
optional-dependencies.test = ["c"]
scripts.tool = "tool.cli:main"
[tool.setuptools.dynamic]
dependencies = {file = ["needs.txt"]}
"""
BASE = {"a >= 1", "b; python_version < '3'"}


def read(files, *paths):
    requirements = Requirements(files.get)
    for path in paths:
        requirements.add(path)
    return requirements


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": "\ufeff" + PYPROJECT.replace("\n", "\r\n")},
        {"setup.cfg": SETUP_CFG, "setup.py": "from setuptools import setup\nsetup()"},
        {"setup.py": SETUP_PY, "pyproject.toml": "[tool.black]\nline-length = 100"},
        {"pyproject.toml": FROM_A_FILE, "needs.txt": "a >= 1  # why\n\nb; python_version < '3'\n"},
    ],
)
@pytest.mark.parametrize("named", ["pyproject.toml", "setup.py"])
def test_each_way_to_describe_a_project_gives_the_same_under_either_name(files, named):
    found = read(files, f"{named}[test]")
    assert (found.lines, found.computed) == (BASE | {"c"}, [])
    assert found.projects[0].metadata.entry_points == {"console_scripts": {"tool": "tool.cli:main"}}


def test_extras_may_name_each_other_and_a_group_serves_as_one():
    assert read({"pyproject.toml": PYPROJECT}, "pyproject.toml[all, dev]").lines == BASE | set("cdfg")


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": SETUP_PY.replace("setuptools.setup(", "NEEDS.append('z')\nsetuptools.setup(")},
        {"setup.py": "from setuptools import setup\nsetup(**dict(install_requires=['a']))"},
        {"setup.py": "from setuptools import setup\nsetup(extras_require={':python_version>\"3\"': ['a']})"},
        {"setup.py": "print 'Python 2'"},
        {"setup.cfg": "[metadata]\nname = a\n[options]\ninstall_requires = file: needs.txt"},
        {"pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "poetry.core.masonry.api"'},
    ],
)
def test_what_could_be_computed_is_left_to_the_build_backend(files):
    assert read(files, "setup.py").computed


def test_a_requirements_file_with_includes_constraints_hashes_and_local_projects():
    files = {
        "needs/dev.txt": "-r base.txt\n-c ../pins.txt\n-e .[test]\n-e git+https://example.invalid/x#egg=x\n./sub\n",
        "needs/base.txt": "h==1 \\\r\n  --hash=sha256:00 \\\r\n  --hash=sha256:11\r\n-r dev.txt\n-r ../../out",
        "pins.txt": "a<5",
        "pyproject.toml": PYPROJECT,
        "sub/setup.cfg": "[metadata]\nname = sub\n[options]\ninstall_requires = i",
    }
    found = read(files, "needs/dev.txt")
    assert found.lines == BASE | {"c", "h==1", "i", "git+https://example.invalid/x#egg=x"}
    assert (found.constraints, [project.folder for project in found.projects]) == ({"a<5"}, [".", "sub"])


def test_a_file_that_only_the_middle_of_a_range_includes_still_tells_its_commits_apart(tmp_path):
    repo = Repo(tmp_path / "repo")
    for files in (
        {"needs.txt": "a"},
        {"needs.txt": "-r more/x.txt", "more/x.txt": "b"},
        {"more/x.txt": "c\n".encode("utf-16")},  # as PowerShell saves a freeze
        {"more/x.txt": "c  # the same"},
        {"needs.txt": "-e .", "pyproject.toml": "[project"},
        {"needs.txt": "a"},
    ):
        repo.commit(files)
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    parents = {repo[n]: [repo[n - 1]] if n else [] for n in range(6)}
    found = list(RequirementsReader(copy, lambda own: own.add("needs.txt")).at_each(parents).values())
    assert ["".join(own.lines) for own in found] == ["a", "b", "c", "c", "", "a"]
    assert "isn't valid TOML" in found[4].unreadable
    assert len({own.key([]) for own in found}) == 4
