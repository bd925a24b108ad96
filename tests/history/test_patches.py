import pytest

from bisectbot.history.patches import applied, diff_between, reverted
from bisectbot.history.repository import Repository
from support.repositories import Repo


def text(**changed):
    return "".join(f"{changed.get(f'line{number}', number)}\n" for number in range(12))


def picked(repository, commit, parent, onto):
    return applied(repository, diff_between(repository, parent, commit), onto, f"Apply {commit}")


@pytest.fixture
def history(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a": text(), "blob": b"\0\1"})
    repo.commit({"a": text(line5="bug"), "blob": b"\0\2", "new": "new\n"})
    repo.commit({"a": text(line5="bug", line7="near")})
    repo.commit({"a": text(line5="rewritten", line7="near")})
    repo.commit({"a": text(line3="other branch")}, branch="side", parents=[0])
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    return repo, copy


def test_a_revert_keeps_later_work_and_always_gets_the_same_hash(history):
    repo, copy = history
    made = reverted(copy, repo[1], repo[0], repo[2])
    assert copy.read([(made, "a"), (made, "blob"), (made, "new")]) == [text(line7="near"), "\0\1", None]
    assert made == reverted(copy, repo[1], repo[0], repo[2])
    assert reverted(copy, repo[1], repo[0], repo[3]) is None


def test_a_change_is_merged_though_the_lines_around_it_differ(history):
    repo, copy = history
    assert copy.read([(picked(copy, repo[1], repo[0], repo[4]), "a")]) == [text(line3="other branch", line5="bug")]
    assert applied(copy, diff_between(copy, repo[0], repo[1]), repo[4], "plain", merge=False) is None


def test_a_commit_that_has_the_change_already_is_left_alone(history):
    repo, copy = history
    assert picked(copy, repo[2], repo[1], repo[2]) is None
    assert applied(copy, b"no diff at all\n", repo[2], "nonsense") is None
