"""What --good and --bad take."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.errors import Mistake
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import resolve
from bisectbot.history.spellings import parse_date, parse_spelling
from support.command import bisectbot
from support.repositories import Repo, git


def noon(day):
    return int(datetime(2024, 11, day, 12, tzinfo=UTC).timestamp())


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    made = Repo(tmp_path_factory.mktemp("spellings") / "repo")
    for day, tag in enumerate(["v0.5.4", "v0.6.0", "v0.6.1", "v0.6.1.post2", None, "v0.7.0rc1"], 1):
        made.commit({"n": f"{day}\n"}, tag=tag, time=noon(day))
    side = made.commit(branch="side", parents=[5], time=noon(8))
    made.commit(parents=[5, side], time=noon(10), tag="2024.11.2")
    return made.save()


@pytest.fixture(scope="module")
def copy(repo):
    made = Repository(str(repo.path), repo.path.parent / "cache")
    made.sync()
    return made


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0.6.1", 2),
        ("V0.6.1", 2),
        ("0.6", 1),
        ("0.6.1+cu118", 2),
        ("vllm==0.6.1", 2),
        ("vLLM Version: 0.6.1", 2),
        ("vllm/vllm-openai:v0.6.1", 2),
        ("vllm/vllm-openai:v0.6.1-cu130", 2),
        ("vllm-0.6.1+cu118-cp311-cp311-manylinux1_x86_64.whl", 2),
        ("https://github.com/vllm-project/vllm/releases/tag/v0.6.1", 2),
        ("０．６．１，", 2),
        ("`0.6.1`。", 2),
        ("vllm-0.6.1.post2", 3),
        ("v0.6.1-post2", 3),
        ("0.6.1post2", 3),
        ("0.7.0-rc1", 5),
        ("0.1.dev3896+g{short}.d20250103", 4),
        ("0.6.2.dev7+g{short} (git sha: {short})", 4),
        ("0.7.0rc2.dev1%2Bg{short}.cu129", 4),
        ("vllm/vllm-openai:nightly-{sha}", 4),
        ("https://github.com/vllm-project/vllm/commit/{sha}", 4),
        ("https://wheels.vllm.ai/{sha}/vllm-1.0.0.dev-cp38-abi3-manylinux1_x86_64.whl", 4),
        ("0.6.2.dev7+g{short}.d20250103 (git sha: {short}, date: 20250103)", 4),
        ("vLLM Version : 0.6.2.dev7+g{short}.d20250103 (git sha: {short}.d20250103", 4),
        ("(git sha: {short})", 4),
        ("registry.example/team/vllm-ci-postmerge-repo:{sha}", 4),
        ("registry.example/team/vllm-release-repo:{sha}-x86_64", 4),
        ("vllm/vllm-openai-rocm:base-nightly-{sha}", 4),
        ("vllm/vllm-tpu:nightly-20250103-{short}", 4),
        ("registry.example/team/vllm-cpu-release-repo:v0.6.1", 2),
        ("vllm/vllm-openai-cpu:v0.6.1-arm64@sha256:" + "ab" * 32, 2),
        ("rocm/vllm:rocm6.2_ubuntu20.04_py3.9_vllm_0.6.1_20250103", 2),
        ("0.5.4@{sha}", 4),
        ("0.5.4@" + "9b" * 20, 0),
        ("2024-11-03", 2),
        ("2024/11/3", 2),
        ("2024年11月3日", 2),
        ("Nov 3, 2024", 2),
        ("3 November 2024", 2),
        ("2024-11-03T11:59", 1),
        ("2024-11-03 12:00:00 UTC", 2),
        ("2024-11-03 12:30:00 +0100", 1),
        ("2024-11-09", 5),  # the side branch's commit is older, but wasn't merged yet
        ("2024.11.3", 2),
        ("2024.11.2", 7),
        ("2200-01-01", 7),
    ],
)
def test_a_spelling_names_its_commit(repo, copy, text, number):
    assert resolve(copy, text.format(sha=repo[4], short=repo[4][:7])) == repo[number]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.6.1.dev12", "development version with no hash"),
        ("0.6.1.dev12+g1234abc", "1234abc, may be on a fork"),
        ("0.6.2", "no revision '0.6.2'"),
        ("0.6.1.post1", "Did you mean 'v0.6.1.post2'"),
        ("vllm-flash-attn==0.6.1", "no revision"),
        ("torch==0.6.1", "no revision"),
        ("vllm/vllm-openai:latest", "holds no release or hash"),
        ("rocm/vllm-dev:nightly_main_20250103", "holds no release or hash"),
        ("#77", "not merged yet"),
        ("2024-10-31", "no commit as old as"),
        ("1960-01-01", "no commit as old as"),
        ("2024-02-30", "isn't a date"),
        ("03/11/2024", "YYYY-MM-DD"),
    ],
)
def test_what_names_no_commit_is_refused_with_the_cause(copy, text, cause):
    with pytest.raises(Mistake, match=cause):
        resolve(copy, text)


@pytest.mark.parametrize("text", ["0.6.2", "v0.6.10", "vllm/vllm-openai:v0.5.5"])
def test_a_missing_release_is_not_answered_with_another(copy, text):
    with pytest.raises(Mistake) as refusal:
        resolve(copy, text)
    assert "Did you mean" not in str(refusal.value)


def test_a_pull_request_names_the_commit_that_merged_it(tmp_path):
    repo = Repo(tmp_path / "repo")
    start = repo.commit(subject="Start", time=noon(1))
    repo.commit(subject="Add a cache (#12)", branch="release", parents=[start], time=noon(2))
    on_a_branch = repo.commit(subject="Mend the release (#15)", branch="release", time=noon(3))
    repo.commit(subject="Prepare for #12 (#123)", time=noon(4))
    squashed = repo.commit(subject="Add a cache (#12)", time=noon(5))
    repo.commit(subject='Revert "Add a cache (#12)" (#13)', time=noon(6))
    merged = repo.commit(subject="Merge pull request #14 from a/b", time=noon(7))
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    for text in ("#12", "PR 12", "https://example.invalid/a/b/pull/12/files"):
        assert resolve(copy, text) == repo[squashed]
    assert (resolve(copy, "#14"), resolve(copy, "#15")) == (repo[merged], repo[on_a_branch])


def test_a_shallow_clone_gets_old_versions_and_dates_from_its_remote(repo, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", "--no-tags", repo.path.as_uri(), "shallow")
    shallow = Repository(str(tmp_path / "shallow"), tmp_path / "cache")
    shallow.sync()
    assert resolve(shallow, "2024-11-02") == repo[1]
    assert resolve(shallow, "vllm-0.6.1.post2") == repo[3]


@pytest.mark.slow
def test_run_takes_a_docker_tag_and_a_date(repo):
    ends = ["--good", "vllm/vllm-openai:v0.6.0", "--bad", "2024-11-05"]
    done = bisectbot("run", "--repo", repo.path, *ends, "--json", "--", "sh", "-c", 'test "$(cat n)" -lt 4')
    assert done.json["culprit"] == repo[3]


@given(st.lists(st.sampled_from([*"019.-+@/ vg年٣T:", "2024", "post", "rc", "dev", "vllm", "abc1234"])).map("".join))
def test_any_text_is_read_or_refused(text):
    spelling = parse_spelling(text)
    assert not (spelling and spelling.release and spelling.release.is_devrelease)
    try:
        moment = parse_date(text)
    except Mistake as error:
        assert "date" in str(error)
    else:
        assert moment is None or moment.tzinfo
