"""Real CMake projects whose culprit only moves a pin."""

import shutil

import pytest

from support.command import search
from support.inside import in_process
from support.repositories import Repo, git

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("cc")), reason="needs cmake and cc"),
]
BROKEN = 3
PROJECT = """\
cmake_minimum_required(VERSION 3.16)
project(app C)
{}
add_executable(app main.c)
target_link_libraries(app scale)
"""
FETCH = """\
include(FetchContent)
set(SCALE_VERSION {version})
FetchContent_Declare(
  scale
  GIT_REPOSITORY {url}
  GIT_TAG "v${{SCALE_VERSION}}"
  GIT_SHALLOW TRUE
)
FetchContent_MakeAvailable(scale)
"""
MAIN = "int scale(int);\nint main(void) { return scale(21) != 42; }\n"
CONFIG = """\
build:
  command: cmake -S . -B build && cmake --build build
  inputs: [CMakeLists.txt, main.c, vendor]
  outputs: [build/app]
"""


@pytest.fixture
def dependency(tmp_path):
    repo = Repo(tmp_path / "scale")
    for number in range(6):
        source = f"int version = {number};\nint scale(int x) {{ return x * {2 + (number >= BROKEN)}; }}\n"
        files = {"scale.c": source, "CMakeLists.txt": "add_library(scale STATIC scale.c)\n"}
        repo.commit(files, f"Version {number} of scale", tag={0: "v1.0", 5: "v2.0"}.get(number))
    (tmp_path / "bisectbot.yaml").write_text(CONFIG)
    git(tmp_path, "config", "--global", "protocol.file.allow", "always")
    return repo.save()


def explained(app, dependency, tmp_path):
    result = in_process(*search(app, "--confidence", 0.9, "--", "build/app", good="main^", bad="main")).json
    done = in_process("explain", result["id"], "--json")
    inside = done.json["inside"]
    assert (done.status, inside["outcome"], inside["culprit"]) == (0, "culprit", dependency[BROKEN]), done.err
    assert (inside["good"], inside["bad"]) == (dependency[0], dependency[5])
    for shown in (in_process("explain", result["id"]), in_process("report", result["id"], "--markdown")):
        assert f"Version {BROKEN} of scale" in shown.out
    in_process("report", result["id"], "--html", "page.html")
    assert f"Version {BROKEN} of scale" in (tmp_path / "page.html").read_text()
    return [hunk["path"] for hunk in done.json["hunks"]]


def test_a_git_tag_leads_to_the_dependencys_commit(tmp_path, dependency):
    app = Repo(tmp_path / "app")
    for version in ("1.0", "2.0"):
        cmake = PROJECT.format(FETCH.format(version=version, url=dependency.path.as_uri()))
        app.commit({"CMakeLists.txt": cmake, "main.c": MAIN, "NEWS": version})

    assert explained(app.save(), dependency, tmp_path) == ["CMakeLists.txt"]


def test_a_submodule_leads_to_the_dependencys_commit(tmp_path, dependency):
    app = Repo(tmp_path / "app")
    modules = '[submodule "scale"]\n\tpath = vendor/scale\n\turl = ../scale\n'
    app.commit(
        {"CMakeLists.txt": PROJECT.format("add_subdirectory(vendor/scale)"), "main.c": MAIN, ".gitmodules": modules}
    )
    app.save()
    for number in (0, 5):
        git(app.path, "update-index", "--add", "--cacheinfo", f"160000,{dependency[number]},vendor/scale")
        git(app.path, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-qm", "Move scale")

    assert explained(app, dependency, tmp_path) == ["vendor/scale"]
