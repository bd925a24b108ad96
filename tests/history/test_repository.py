"""Our copy of a repository, its ranges and its checkouts."""

import random

import pytest

from bisectbot.errors import Mistake
from bisectbot.history import ranges
from bisectbot.history.checkouts import check_out
from bisectbot.history.contents import fingerprints
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import resolve
from support.repositories import Repo, git, line


@pytest.fixture
def copy_of(tmp_path):
    def copy(source):
        repository = Repository(str(source), tmp_path / "cache")
        repository.sync()
        return repository

    return copy


def between(repository, good, bad):
    return ranges.range_between(repository, resolve(repository, good), resolve(repository, bad))


def test_a_shallow_clone_is_completed_in_our_copy_only(tmp_path, copy_of):
    upstream = line(tmp_path / "upstream", 9)
    git(tmp_path, "clone", "--depth=1", "--no-tags", upstream.path.as_uri(), "shallow")

    span = between(copy_of(tmp_path / "shallow"), "good", "HEAD")

    assert (span.size, span.good) == (9, upstream[0])
    assert git(tmp_path / "shallow", "rev-list", "--all", "--count") == "1"


def test_a_shallow_clone_with_no_remote_says_what_to_run(tmp_path, copy_of):
    git(tmp_path, "clone", "--depth=1", line(tmp_path / "upstream", 3).path.as_uri(), "shallow")
    git(tmp_path / "shallow", "remote", "remove", "origin")

    with pytest.raises(Mistake, match="git fetch --unshallow"):
        resolve(copy_of(tmp_path / "shallow"), "good")


def test_a_url_is_fetched_again_for_new_commits(tmp_path, copy_of):
    repo = line(tmp_path / "repo", 1)
    copy_of(repo.path.as_uri())
    repo.commit(tag="newer")
    repo.save()

    assert resolve(copy_of(repo.path.as_uri()), "newer") == repo[2]


def test_a_detached_head_in_a_subfolder_of_a_linked_worktree(tmp_path, copy_of, monkeypatch):
    repo = line(tmp_path / "repo", 2, lambda _: {"sub/file": ""})
    git(repo.path, "worktree", "add", "--detach", tmp_path / "linked", "good")
    git(
        tmp_path / "linked",
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@example.invalid",
        "commit",
        "--allow-empty",
        "-m",
        "local",
    )
    monkeypatch.chdir(tmp_path / "linked" / "sub")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "hook's index"))

    repository = copy_of(".")
    check_out(repository, tmp_path / "checkout", head := resolve(repository, "HEAD"))

    assert repository.commits([head])[head].subject == "local"
    assert not (tmp_path / "hook's index").exists()


def test_a_checkout_forgets_whatever_a_probe_did_to_it(tmp_path, copy_of):
    repo, folder = line(tmp_path / "repo", 2, lambda _: {".gitignore": "*.so"}), tmp_path / "checkout"
    repository = copy_of(repo.path)
    for damage in ("n", "stale.so", ".git"):
        check_out(repository, folder, repo[1])
        (folder / damage).write_text("damaged")

        check_out(repository, folder, repo[1])

        assert (folder / "n").read_text() == "1\n"
        assert git(folder, "status", "--porcelain", "--ignored") == ""


def test_a_range_past_the_limit_is_refused(tmp_path, copy_of):
    repo = line(tmp_path / "repo", 6)

    with pytest.raises(Mistake, match="limit of 5 commits"):
        ranges.range_between(copy_of(repo.path), repo[0], repo[6], most=5)


@pytest.mark.parametrize("seed", range(4))
def test_fingerprints_are_equal_exactly_when_the_content_is(tmp_path, copy_of, seed):
    choose, repo = random.Random(seed), Repo(tmp_path / "repo")
    contents, parents = [], []
    for number in range(60):
        parents.append(choose.sample(range(number), min(number, choose.choice([1, 1, 2]))))
        change = {
            choose.choice(["csrc/a", "csrc/deep/b", "setup.py", "csrc.md", "x.py"]): choose.choice(["1", "2", None])
        }
        contents.append((contents[parents[-1][0]] if number else {}) | change)
        repo.commit(change, branch=f"b{number}", parents=parents[-1])
    repo.commit(branch="main", parents=[0])
    repository = copy_of(repo.save().path)

    found = fingerprints(repository, {repo[n]: [repo[p] for p in parents[n]] for n in range(60)}, ["csrc", "setup.py"])

    native = [tuple(files.get(name) for name in ("csrc/a", "csrc/deep/b", "setup.py")) for files in contents]
    assert len({(found[repo[n]], native[n]) for n in range(60)}) == len(set(found.values())) == len(set(native)) > 3
    assert fingerprints(repository, {repo[59]: ()}, ["csrc", "setup.py"]) == {repo[59]: found[repo[59]]}
