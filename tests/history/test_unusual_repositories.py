"""Submodules, Git LFS, partial clones, the user's git settings, and damage to our own copy."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bisectbot.errors import MachineFault
from bisectbot.history.checkouts import IncompleteCheckout, check_out
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import resolve
from support.repositories import Repo, git, line

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs isn't installed")


@pytest.fixture(autouse=True)
def _settings(tmp_path):
    with (tmp_path / "gitconfig").open("a") as file:
        file.write('[user]\nname = T\nemail = t@example.invalid\n[protocol "file"]\nallow = always\n')
        file.write("[uploadpack]\nallowFilter = true\n[maintenance]\nauto = false\n")


def copy_of(source, notices=None):
    repository = Repository(str(source), Path("cache").absolute(), ([] if notices is None else notices).append)
    repository.sync()
    return repository


def content(repository, revision, name, folder="checkout"):
    check_out(repository, Path(folder).absolute(), resolve(repository, revision))
    return Path(folder, name).read_text()


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def pin(repo, url, sha, tag):
    (repo.path / ".gitmodules").write_text(f'[submodule "dep"]\npath = dep\nurl = {url}\n')
    git(repo.path, "add", ".gitmodules")
    git(repo.path, "update-index", "--add", "--cacheinfo", f"160000,{sha},dep")
    git(repo.path, "commit", "-m", tag)
    git(repo.path, "tag", tag)


def test_a_submodule_follows_its_address_from_commit_to_commit(tmp_path):
    first, second = line(tmp_path / "first", 1), line(tmp_path / "second", 2, lambda _: {"other": ""})
    repo = Repo(tmp_path / "repo")
    pin(repo, first.path, first[1], "first")
    pin(repo, tmp_path / "gone", second[0], "address-is-gone")
    pin(repo, first.path, "1" * 40, "commit-is-gone")
    pin(repo, "../second", second[2], "second")
    repository = copy_of(repo.path)

    assert [content(repository, tag, "dep/n") for tag in ("first", "second")] == ["1\n", "2\n"]
    assert content(repository, "first", "dep/n", "another checkout") == "1\n"
    with pytest.raises(IncompleteCheckout, match=r"submodules can't be checked out.*1111"):
        content(repository, "commit-is-gone", "n")
    assert content(repository, "address-is-gone", "dep/n") == "0\n"
    assert git("checkout", "status", "--porcelain") == ""


def test_a_repository_that_a_build_left_in_a_submodules_place_is_not_used(tmp_path):
    dependency, repo = line(tmp_path / "dependency", 1), Repo(tmp_path / "repo")
    pin(repo, dependency.path, dependency[1], "first")
    repository = copy_of(repo.path)
    content(repository, "first", "dep/n")
    shutil.rmtree("checkout/dep")
    git(tmp_path, "clone", dependency.path, "checkout/dep")

    assert content(repository, "first", "dep/n") == "1\n"
    assert Path("checkout/dep/.git").is_file()


@pytest.fixture
def lfs(tmp_path):
    """Tags `one` and `two`, with those words in an LFS file."""
    repo = Repo(tmp_path / "upstream")
    git(repo.path, "lfs", "install", "--skip-repo")
    (repo.path / ".gitattributes").write_text("*.bin filter=lfs -text\n")
    for word in ("one", "two"):
        (repo.path / "w.bin").write_text(word)
        git(repo.path, "add", ".")
        git(repo.path, "commit", "-m", word)
        git(repo.path, "tag", word)
    return repo.path


@needs_lfs
def test_lfs_files_come_from_the_users_clone_or_else_its_remote(tmp_path, lfs):
    git(tmp_path, "clone", lfs.as_uri(), "clone")  # it gets only `two`
    git(tmp_path, "lfs", "uninstall", "--skip-repo")
    before, repository = snapshot("clone"), copy_of("clone")

    lfs.rename("away")
    assert content(repository, "two", "w.bin") == "two"
    with pytest.raises(IncompleteCheckout, match="Git LFS files"):
        content(repository, "one", "w.bin")
    Path("away").rename(lfs)
    assert content(repository, "one", "w.bin") == "one"
    Path("checkout/w.bin").write_text("a probe's")
    assert content(repository, "one", "w.bin") == "one"
    assert snapshot("clone") == before and len(list(Path("checkout").iterdir())) == 3


@needs_lfs
def test_lfs_files_of_a_url_and_without_git_lfs(tmp_path, lfs, monkeypatch):
    repository = copy_of(lfs.as_uri(), notices := [])
    assert content(repository, "one", "w.bin") == "one"

    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert all(content(repository, "two", "w.bin").startswith("version https://git-lfs") for _ in range(2))
    assert sum("git-lfs isn't installed" in notice for notice in notices) == 1


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_after_a_pull_with_unpushed_work_and_a_pull_request(tmp_path, kind):
    upstream = line(tmp_path / "upstream", 2)
    git(tmp_path, "clone", f"--filter={kind}", upstream.path.as_uri(), "clone")
    copy_of("clone")
    for number in range(3, 8):
        upstream.commit({"n": f"{number}\n"}, branch="main" if number < 6 else "proposed", parents=[number - 1])
    git(upstream.save().path, "update-ref", "refs/pull/1/head", upstream[7])
    git(upstream.path, "branch", "-D", "proposed")
    git("clone", "pull")
    git("clone", "fetch", "origin", "refs/pull/1/head")
    Path("clone/n").write_text("unpushed\n")
    git("clone", "commit", "-am", "unpushed")
    before, repository = snapshot("clone"), copy_of("clone")

    found = [content(repository, revision, "n") for revision in ("main~2", "main", "FETCH_HEAD~1")]

    assert found == ["4\n", "unpushed\n", "6\n"] and snapshot("clone") == before
    shutil.rmtree(upstream.path)  # with nothing new, the remote isn't needed
    assert content(copy_of("clone"), "good", "n") == "0\n"


def git_version(folder):
    program = shutil.which("git", path=folder)
    printed = subprocess.check_output([program, "version"], text=True) if program else ""
    return tuple(map(int, re.findall(r"\d+", printed)))


def test_the_users_newer_git_settings_dont_reach_our_copy(tmp_path, monkeypatch):
    newer = (folder for folder in os.get_exec_path() if git_version(folder) >= (2, 48))
    if not (folder := next(newer, None)):
        pytest.skip("worktree.useRelativePaths needs a git 2.48 on PATH; conda-forge has it")
    monkeypatch.setenv("PATH", folder, prepend=os.pathsep)
    repo = line(tmp_path / "repo", 1)
    git(tmp_path, "config", "--global", "worktree.useRelativePaths", "true")
    git(tmp_path, "config", "--global", "init.defaultRefFormat", "reftable")
    git(repo.path, "worktree", "add", "--detach", tmp_path / "linked")
    repository = copy_of("linked")

    assert [content(repository, tag, "n") for tag in ("good", "bad")] == ["0\n", "1\n"]
    assert "extensions" not in (repository.path / "config").read_text()


def empty(path):
    path.unlink(missing_ok=True)
    path.write_text("")


def blob_of(copy):
    sha = git(copy, "rev-parse", "good:n")
    return copy / "objects" / sha[:2] / sha[2:]


def cut_a_pack_short(copy):
    git(copy, "repack", "-ad")
    for pack in copy.glob("objects/pack/*.pack"):
        pack.chmod(0o600)
        os.truncate(pack, 100)


DAMAGE = {
    "an empty ref": lambda copy: empty(copy / "refs/heads/main"),
    "an empty HEAD": lambda copy: empty(copy / "HEAD"),
    "packed refs": lambda copy: (copy / "packed-refs").write_text("\0" * 90),
    "the configuration": lambda copy: (copy / "config").write_text("\0" * 90),
    "an empty file's object": lambda copy: empty(blob_of(copy)),
    "a lost object": lambda copy: blob_of(copy).unlink(),
    "every object": lambda copy: [empty(path) for path in copy.glob("objects/??/*")],
    "a pack that is cut short": cut_a_pack_short,
    "a checkout's state": lambda copy: empty(copy / "worktrees/checkout/HEAD"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_our_damaged_copy_is_made_anew(tmp_path, damage):
    git(tmp_path, "init")  # a home folder under version control, around the cache
    repo = line(tmp_path / "repo", 2)
    content(copy_of(repo.path), "bad", "n")
    DAMAGE[damage](copy_of(repo.path).path)
    before = snapshot(repo.path), snapshot(".git")

    repository = copy_of(repo.path)

    assert content(repository, "good", "n", "second/checkout") == "0\n"
    assert content(repository, "bad", "n") == "2\n"
    assert git("second/checkout", "rev-parse", "HEAD") == repo[0]
    assert (snapshot(repo.path), snapshot(".git")) == before


def test_damage_in_the_middle_of_a_search_hides_no_file_and_loses_no_history(tmp_path):
    upstream = line(tmp_path / "upstream", 2)
    git(tmp_path, "clone", "--depth=1", "--no-tags", upstream.path.as_uri(), "shallow")
    git("shallow", "checkout", "--detach")
    git("shallow", "commit", "--allow-empty", "-m", "on no branch")
    repository = copy_of("shallow", notices := [])
    good, head = resolve(repository, "good"), resolve(repository, "HEAD")
    for path in repository.path.glob("objects/??/*"):
        empty(path)

    assert repository.read([(good, "n"), (head, "n")]) == ["0\n", "2\n"]
    assert sum("own copy" in notice and "damaged" in notice for notice in notices) == 1


def test_damage_to_the_users_repository_is_not_taken_for_ours(tmp_path):
    repo = line(tmp_path / "repo", 1)
    copy_of(repo.path)
    repo.commit({"n": "new\n"})
    sha = git(repo.save().path, "rev-parse", "main:n")
    empty(repo.path / ".git/objects" / sha[:2] / sha[2:])

    with pytest.raises(MachineFault, match=f"Can't fetch {repo.path}"):
        copy_of(repo.path, notices := [])
    assert not notices


def test_a_file_that_the_users_repository_lacks_makes_only_its_commit_untestable(tmp_path):
    repo = line(tmp_path / "repo", 2)
    sha = git(repo.path, "rev-parse", "main^:n")
    (repo.path / ".git/objects" / sha[:2] / sha[2:]).rename("lost")
    repository = copy_of(repo.path, notices := [])

    with pytest.raises(IncompleteCheckout, match=f"{repo.path} lacks the object {sha}"):
        content(repository, "main^", "n")
    with pytest.raises(MachineFault, match=f"{repo.path} lacks the object {sha}"):
        repository.git("diff-tree", "-p", "main")
    assert content(repository, "main", "n") == "2\n"
    assert not notices

    Path("lost").rename(repo.path / ".git/objects" / sha[:2] / sha[2:])
    assert content(copy_of(repo.path), "main^", "n") == "1\n"
