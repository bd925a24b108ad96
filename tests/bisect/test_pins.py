import pytest

from bisectbot.bisect.checks.pins import moved_pins
from bisectbot.commands.run import bisect
from bisectbot.history.repository import Repository
from bisectbot.model.request import Request
from support.inside import context
from support.pretending import BUG, PASS, Pretend
from support.repositories import Repo, git, line

URL = "https://github.com/team/kernels.git"
LINK = "https://github.com/team/kernels/compare/v1...v2"


def declare(tag, name="kernels", url=URL):
    return f"""
if(KERNELS_SRC_DIR)
  FetchContent_Declare({name} SOURCE_DIR ${{KERNELS_SRC_DIR}})
else()
  FetchContent_Declare(
    {name}
    GIT_REPOSITORY {url}
    # If the GIT_TAG below (a tag, for now) becomes a hash, don't keep it shallow
    GIT_TAG {tag}
    #[[ GIT_TAG main
    ]]
    GIT_SHALLOW TRUE
  )
endif()
"""


def labelled(revision, tag):
    return f'set(KERNELS_REVISION "{revision}" CACHE STRING "Its revision")\n' + declare(tag)


def pins(repo, tmp_path, old, new):
    copy = Repository(str(repo.path), tmp_path / "cache")
    copy.sync()
    return [tuple(pin.model_dump().values()) for pin in moved_pins(copy, old, new)]


MOVED = [("kernels", "v1", "v2", LINK)]
CASES = {
    "a tag": (declare("v1"), declare("v2"), MOVED),
    "a variable": (labelled("v1", "${KERNELS_REVISION}"), labelled("v2", "${KERNELS_REVISION}"), MOVED),
    "a tag and its label": (labelled("1.0", "v1"), labelled("2.0", "v2"), MOVED),
    "only the label": (labelled("1.0", "v1"), labelled("2.0", "v1"), []),
    "to another file": (declare("v1"), {"CMakeLists.txt": "", "cmake/external_projects/k.cmake": declare("v2")}, MOVED),
    "one of two platforms": (declare("v0") + declare("v1"), declare("v0") + declare("v2"), MOVED),
    "Windows line ends": (declare("v1"), declare('"v2"').replace("\n", "\r\n"), MOVED),
    "by ssh": (declare("v1"), declare("v2", url="git@github.com:team/kernels.git"), MOVED),
    "with a token": (declare("v1"), declare("v2", url="https://me:secret@github.com/team/kernels"), MOVED),
    "to a fork": (declare("v1"), declare("v2", url="https://github.com/fork/kernels"), [("kernels", "v1", "v2", None)]),
    "for a script": ("set(DNN_REVISION a)", "set(DNN_REVISION b)", [("DNN_REVISION", "a", "b", None)]),
    "a new download": ("", declare("v1"), []),
    "something else": (declare("v1"), declare("v1") + "set(CMAKE_CXX_STANDARD 20))(", []),
}


@pytest.mark.parametrize("case", CASES)
def test_pins_in_cmake(tmp_path, case):
    *versions, expected = CASES[case]
    repo = Repo(tmp_path / "repo")
    for files in versions:
        repo.commit(files if isinstance(files, dict) else {"CMakeLists.txt": files})
    assert pins(repo.save(), tmp_path, repo[0], repo[1]) == expected


@pytest.mark.parametrize("url", [URL, "../kernels.git"])
def test_a_submodule(tmp_path, url):
    repo = line(
        tmp_path / "repo", 1, lambda _: {".gitmodules": f'[submodule "k.x"]\npath = third party/k\nurl = {url}\n'}
    )
    git(repo.path, "remote", "add", "origin", "https://github.com/team/project.git")
    old, new = "1" * 40, "2" * 40
    for sha in (old, new):
        git(repo.path, "update-index", "--add", "--cacheinfo", f"160000,{sha},third party/k")
        git(repo.path, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-qm", "Move it")
    link = f"https://github.com/team/kernels/compare/{old}...{new}"
    assert pins(repo, tmp_path, "main^", "main") == [("third party/k", old, new, link)]


def test_the_result_has_the_culprits_pin_and_no_other(tmp_path, monkeypatch):
    tags = {0: "v0", 1: "v1", 3: "v2"}
    repo = line(tmp_path / "repo", 3, lambda n: {"CMakeLists.txt": declare(tags[n])} if n in tags else {})
    runner = Pretend(lambda sha, _: BUG if sha == repo[3] else PASS)
    result = bisect(
        Request(good="good", bad="bad", command=("true",), repo=str(repo.path)), context(open_executor=runner)
    )
    assert [tuple(pin.model_dump().values()) for pin in result.pins] == MOVED
