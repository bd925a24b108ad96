"""`--good auto`. Most runs are pretended, so that there can be many."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.bisect.older_commits import OlderCommits, next_look
from bisectbot.commands.run import bisect
from bisectbot.errors import Mistake
from bisectbot.history.repository import Repository
from bisectbot.model.request import Request
from support.command import search
from support.inside import context, in_process
from support.pretending import BUG, NO_BUILD, OTHER, PASS, SKIP, Pretend
from support.repositories import Repo, git, line


def released(path, count=45, every=5):
    repo = Repo(path)
    for number in range(count + 1):
        repo.commit({"n": str(number)}, tag=f"v0.{number // every}.0" if number and not number % every else None)
    return repo.save()


def stops(repo, bad, tmp_path):
    copy = Repository(str(repo.path), tmp_path / "cache")
    copy.sync()
    return [repo.number(sha) for sha in OlderCommits(copy, repo[bad]).stops()]


@pytest.fixture
def walk():
    def walk(repo, outcome, **options):
        runner = Pretend(lambda sha, _: outcome(repo.number(sha)) if sha in repo._shas.values() else PASS)
        walk.calls = runner.calls
        request = Request(good="auto", bad="main", command=("true",), repo=str(repo.path), **options)
        return bisect(request, context(open_executor=runner))

    return walk


def story(arrives, breaks, before=SKIP):
    return lambda number: before if number < arrives else PASS if number < breaks else BUG


def test_the_steps_grow_through_releases_and_then_commits(tmp_path):
    repo = released(tmp_path / "repo", 100, 10)
    git(repo.path, "tag", "v0.10.0rc1", repo[95])
    assert stops(repo, 100, tmp_path) == [90, 80, 60, 20, 10, 0]
    assert stops(repo, 35, tmp_path) == [30, 20, 10, 0]
    assert stops(line(tmp_path / "untagged", 100), 100, tmp_path) == [96, 84, 36, 0]


@pytest.mark.slow
def test_a_culprit_several_releases_back(tmp_path, walk):
    repo = released(tmp_path / "repo")
    result = walk(repo, story(0, 28))
    assert (result.outcome, result.culprit, result.good) == ("culprit", repo[28], repo[25])
    assert "--good auto" in result.command
    # What the walk saw has ruled out everything after the last release that failed.
    assert {repo.number(run.commit) for run in result.runs if run.phase == "search"} <= set(range(25, 36))
    assert (walk(repo, story(0, 28)).culprit, walk.calls) == (repo[28], [repo[27], repo[28]])


def test_releases_on_branches_and_one_with_a_fix_of_its_own(tmp_path, walk):
    repo = Repo(tmp_path / "repo")
    for number in range(20):
        repo.commit({"n": str(number)})
    older, fixed = (
        repo.commit({"v": "1"}, branch=tag, parents=[base], tag=tag, time=1_730_000_001 + 3600 * base)
        for tag, base in (("v1.0", 5), ("v2.0", 15))
    )
    result = walk(repo.save(), lambda number: PASS if number in (older, fixed) or number < 9 else BUG)
    assert (result.outcome, result.culprit) == ("culprit", repo[9])


@pytest.mark.parametrize(("arrives", "before"), [(17, SKIP), (45, OTHER), (0, SKIP)])
def test_a_feature_that_never_worked_has_an_arrival_and_no_culprit(tmp_path, walk, arrives, before):
    repo = released(tmp_path / "repo")
    result = walk(repo, story(arrives, arrives, before))
    assert (result.outcome, result.culprit, result.candidates) == ("good_fails", None, (repo[arrives],))
    assert "never worked" in result.summary
    assert repo[arrives][:9] in result.summary


def test_failed_builds_do_not_show_that_it_never_worked(tmp_path, walk):
    result = walk(released(tmp_path / "repo", 12), story(7, 7, NO_BUILD))
    assert result.outcome == "good_fails"
    assert "as far back as commits can be built" in result.summary


@pytest.mark.slow
def test_a_feature_that_worked_only_between_two_releases(tmp_path, walk):
    repo = released(tmp_path / "repo")
    assert walk(repo, story(21, 23)).culprit == repo[23]


def test_a_broken_release_does_not_end_the_walk(tmp_path, walk):
    repo = released(tmp_path / "repo", 20)
    assert walk(repo, lambda number: NO_BUILD if number == 15 else story(0, 12)(number)).culprit == repo[12]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2])
def test_lucky_passes_do_not_end_the_walk(tmp_path, walk, seed):
    repo, dice, luck = released(tmp_path / "repo", 20), random.Random(seed).random, {15: seed + 1}

    def outcome(number):
        luck[number] = luck.get(number, 0) - 1
        return BUG if number >= 7 and luck[number] < 0 and dice() < 0.7 else PASS

    assert walk(repo, outcome).culprit == repo[7]


@pytest.mark.parametrize("older", [PASS, SKIP])
def test_a_bad_end_that_passes_ends_the_walk_at_once(tmp_path, walk, older):
    repo = released(tmp_path / "repo")
    result = walk(repo, lambda number: PASS if number == 45 else older)
    assert result.outcome == "not_reproduced"
    assert {repo.number(run.commit) for run in result.runs} == {40, 45}


def test_the_budget_holds(tmp_path, walk):
    result = walk(released(tmp_path / "repo"), story(17, 17), max_runs=12)
    assert (result.outcome, result.culprit) == ("inconclusive", None)
    assert len(result.runs) == 12


def test_what_cannot_be_walked_is_a_mistake(tmp_path, walk):
    with pytest.raises(Mistake, match="better or worse"):
        walk(released(tmp_path / "repo", 3), story(0, 1), metric="speed")
    with pytest.raises(Mistake, match="nothing is older"):
        walk(released(tmp_path / "lone", 0), story(0, 1))


@given(st.integers(0, 300), st.integers(1, 300), st.integers(1, 40))
def test_the_oldest_testable_commit_is_found_past_a_broken_stretch(arrival, start, length):
    stretch = range(start, min(start + length, arrival - 2 * length - 2))
    known = {0: True, 400: False}
    while (age := next_look(known, 401)) is not None:
        assert age not in known
        known[age] = age <= arrival and age not in stretch
    assert max(age for age in known if known[age]) == arrival
    assert len(known) < 35


def test_the_command_when_the_probe_itself_arrives_with_the_feature(tmp_path, monkeypatch):
    repo = line(tmp_path / "repo", 8, lambda number: {"check.sh": "#!/bin/sh\nexit 1\n"} if number == 6 else {})
    monkeypatch.chdir(repo.path)
    done = in_process(*search(repo, "--", "./check.sh", good="auto"))
    assert (done.status, done.json["outcome"], done.json["culprit"]) == (1, "good_fails", None)
    assert done.json["candidates"] == [repo[6]]


def test_a_probe_that_starts_nowhere_is_a_mistake(tmp_path):
    done = in_process(*search(line(tmp_path / "repo", 8), "--", "no-such-program", good="auto"))
    assert done.status == 2
    assert "can't be started" in done.err


def test_the_plan_is_for_the_first_stop_and_names_the_rest(tmp_path):
    repo = released(tmp_path / "repo")
    done = in_process("plan", *search(repo, "--", "true", good="auto", bad="main")[1:])
    assert (done.json["good"], done.json["commits"]) == (repo[40], 5)
    assert "if v0.8.0 is good. If it isn't, `run` goes on to v0.7.0, v0.5.0, v0.1.0 and" in done.err
