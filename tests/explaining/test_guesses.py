"""The parts that run nothing."""

from bisectbot.explaining.dependencies import needs_among, with_needs
from bisectbot.explaining.first_release import first_release
from bisectbot.history.hunks import hunks_between
from bisectbot.history.repository import Repository
from support.repositories import Repo

GAP = "\n" + "pass\n" * 8


def copy_of(repo, tmp_path):
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    return copy


def test_a_hunk_needs_those_that_define_its_names_and_a_removal_those_that_drop_its_uses(tmp_path):
    def files(*texts):
        return {"pkg/user.py": GAP.join(texts[:4]) + "\n", "pkg/params.py": GAP.join(texts[4:]) + "\n"}

    repo = Repo(tmp_path / "repo")
    repo.commit(files("import os", "a = 1", "b = 1", "os.getcwd()", "pass", "class P:\n    x = 1") | {"broken.py": "("})
    after = files(
        "", "from .params import Kind", "b.kind = Kind", "", "from .new import Kind", "class P:\n    kind = 1"
    )
    repo.commit(after | {"pkg/new.py": "class Kind: ...\n", "broken.py": "((", "new.rst": "Kind"})
    copy = copy_of(repo, tmp_path)
    hunks = hunks_between(copy, repo[0], repo[1])
    needs = needs_among(copy, repo[0], repo[1], hunks)

    def closure(text):
        found = with_needs([hunk for hunk in hunks if text.encode() in hunk.body], needs)
        return sorted(hunk.path.removeprefix("pkg/") for hunk in found)

    assert closure("+b.kind") == ["new.py", "params.py", "params.py", "user.py", "user.py"]
    assert closure("-import os") == ["user.py", "user.py"]
    assert closure("-os.getcwd") == ["user.py"]


def test_the_first_release_is_the_lowest_version_with_the_commit_or_a_copy_of_it(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a": "0\n", "b": "0\n"}, tag="v0.8.0")
    merged = repo.commit({"a": "1\n"}, "Change a (#1)", tag="nightly")
    picked = repo.commit({"b": "1\n"}, "Change b (#2)", tag="v0.9.0rc1")
    repo.commit({"c": ""}, tag="v0.9.0")
    candidate = repo.commit({"d": ""}, tag="v0.10.0")
    repo.commit({"e": ""}, tag="v0.11.0rc1")
    unreleased = repo.commit({"f": ""})
    repo.commit({"a": "other\n"}, "Change a (#1)", branch="release", parents=[0], tag="v0.8.1")
    repo.commit({"b": "1\n"}, "Change b (#2)", branch="release", tag="v0.8.2")
    copy = copy_of(repo, tmp_path)

    found = [first_release(copy, repo[number]) for number in (merged, picked, candidate, candidate + 1, unreleased)]

    assert found == ["v0.9.0", "v0.8.2", "v0.10.0", "v0.11.0rc1", None]
