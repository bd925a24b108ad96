"""A small C project with a Python layer, built through ccache, in folders whose names have spaces."""

import hashlib
import shutil
import subprocess

import pytest

from support.command import bisectbot, finish, script, search, start
from support.repositories import git, line

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("ccache")), reason="needs cc and ccache")
NATIVE_BUG, PYTHON_BUG = 12, 22
# Each culprit and its parent get a build at exactly that commit. All others share one.
FOR_THE_PROOF = {NATIVE_BUG - 1, NATIVE_BUG, PYTHON_BUG - 1, PYTHON_BUG}
CONFIG = """
build:
  command: >-
    echo "$BISECTBOT_COMMIT" >> "$BUILD_LIST" &&
    ccache cc -c src/main.c && ccache cc -c src/scale.c && cc main.o scale.o -o scale
  inputs: [src/]
  outputs: [scale]
build_env: {BUILD_LIST: "%s"}
"""


def files(number):
    """The native code changes at every sixth commit."""
    return {
        "src/main.c": '#include <stdio.h>\nint scale(int);\nint main(void) { printf("%d\\n", scale(21)); }\n',
        "src/scale.c": f"int v = {number // 6};\nint scale(int x) {{ return x * {2 + (number >= NATIVE_BUG)}; }}\n",
        "layer.py": f"OFFSET = {int(number >= PYTHON_BUG)}\n",
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("BISECTBOT_HOME", str(tmp_path / "my home"))
    (tmp_path / "bisectbot.yaml").write_text(CONFIG % (tmp_path / "build list"))
    script(tmp_path / "my probes" / "native.sh", '[ "$(./scale)" = 42 ]')
    (tmp_path / "my probes" / "python.py").write_text("import layer\nassert layer.OFFSET == 0\n")
    return line(tmp_path / "my project", 29, files)


def built(project, tmp_path):
    return [project.number(sha) for sha in (tmp_path / "build list").read_text().split()]


def assert_only_the_proofs_built_again(commits):
    first_of_each_version = {number // 6: number for number in reversed(commits)}
    assert sorted(commits) == sorted({*first_of_each_version.values(), *FOR_THE_PROOF})


def everything_in(folder):
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_native_and_a_python_culprit_share_their_builds(project, tmp_path):
    (project.path / "layer.py").write_text("uncommitted work")
    git(project.path, "add", "layer.py")
    before = everything_in(project.path)

    native = bisectbot(*search(project, "--probe", "my probes/native.sh")).json
    python = bisectbot(*search(project, "--probe", "my probes/python.py")).json

    assert (native["culprit"], python["culprit"]) == (project[NATIVE_BUG], project[PYTHON_BUG])
    commits = built(project, tmp_path)
    assert len(commits) == native["builds"] + python["builds"]
    assert_only_the_proofs_built_again(commits)
    assert everything_in(project.path) == before
    ccache = ["ccache", "--dir", tmp_path / "my home/cache/tools/ccache", "--print-stats"]
    counters = dict(map(str.split, subprocess.run(ccache, capture_output=True, text=True).stdout.splitlines()))
    again = len(commits) - len({number // 6 for number in commits})
    assert int(counters["direct_cache_hit"]) == len(commits) - 1 + again  # main.c never changes


@pytest.mark.slow
def test_two_searches_at_once_share_their_builds(project, tmp_path):
    both = [start(*search(project, "--probe", f"my probes/{name}")) for name in ("native.sh", "python.py")]

    assert [finish(one).json["culprit"] for one in both] == [project[NATIVE_BUG], project[PYTHON_BUG]]
    assert_only_the_proofs_built_again(built(project, tmp_path))


@pytest.mark.slow
def test_plan_counts_the_builds_and_makes_none(project, tmp_path):
    words = ["plan", *search(project, "--probe", "my probes/native.sh")[1:]]

    plan = bisectbot(*words).json
    assert (plan["commits"], plan["builds"]["distinct"], plan["builds"]["cached"]) == (29, 5, 0)
    assert 2 < plan["builds"]["likely"] <= 5
    assert not (tmp_path / "build list").exists()

    checked = bisectbot(
        "check", "bad", "--repo", project.path, "--probe", "my probes/native.sh", "--repeat", 2, "--json"
    )
    assert (checked.status, checked.json["verdict"], checked.json["failures"]) == (0, "bad", 2)
    assert "5 distinct, 1 cached" in bisectbot(*(word for word in words if word != "--json")).out
