"""With several runs side by side, a search takes few waves. Real git and checks, and a virtual clock."""

from dataclasses import replace
from random import Random

import pytest

from bisectbot.commands.run import bisect
from bisectbot.engine.progress import Listener
from bisectbot.engine.verdicts import Judge
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation
from bisectbot.model.request import Criterion, Request
from bisectbot.stats.model import Verdict
from support.inside import context
from support.repositories import Repo
from support.virtual_time import VirtualTime

SENTENCE = "`tools` must not be an empty array"
SECONDS = 40


def history(folder, size, culprit):
    def files(number):
        if number == culprit:
            return {"app/bug.py": f'raise ValueError("{SENTENCE}")\n'}
        return {f"app/part{number}.py": f"size = {number}\n"}

    repo = Repo(folder)
    for number in range(size + 1):
        repo.commit(files(number), tag={0: "good", size: "bad"}.get(number))
    return repo.save()


def race(repo, width, said="wrong reply", kind="Failure", bad_seconds=SECONDS, listener=None, packs=False, **flags):
    random = Random(0)

    def observe(repository, job):
        commit = job.variant.commit
        seen = Observation(commit=commit, seconds=SECONDS + 4 * random.random(), probe_log="log")
        if not repository.git("ls-tree", commit, "app/bug.py"):
            return seen
        error = Error(rank=Rank.EXCEPTION, kind=kind, text=said, line=f"{kind}: {said}")
        return seen.but(status=1, errors=(error,), seconds=seen.seconds + bad_seconds - SECONDS)

    executor = VirtualTime(observe, width, packs)
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), **flags)
    own = context(open_executor=executor)
    return bisect(request, replace(own, listener=listener or own.listener)), executor


def test_the_first_wave_holds_the_ends_the_trace_and_even_splits(tmp_path):
    repo = history(tmp_path / "repo", 100, 37)
    result, executor = race(repo, 8)
    first = [(job.purpose.kind, job.variant.source) for job in executor.waves[0]]
    assert first[:4] == [("ends", repo[0]), ("ends", repo[100]), ("trace", repo[100]), ("ends", repo[100])]
    assert {sha for _, sha in first[4:]} == {repo[number] for number in (20, 40, 60, 80)}
    assert result.culprit == repo[37]


@pytest.mark.slow
@pytest.mark.parametrize("culprit", [1, 142, 373, 422])
@pytest.mark.parametrize(("error", "waves"), [((SENTENCE, "ValueError"), 2), ((), 4)])
def test_422_commits_take_few_waves_with_their_checks(tmp_path, culprit, error, waves):
    repo = history(tmp_path / "repo", 422, culprit)
    result, executor = race(repo, 8, *error)
    assert result.culprit == repo[culprit]
    assert len(executor.waves) <= waves


@pytest.mark.slow
def test_the_revert_runs_beside_the_proof(tmp_path):
    repo = history(tmp_path / "repo", 30, 11)
    result, executor = race(repo, 14)
    assert result.culprit == repo[11]
    assert {job.purpose.kind for job in executor.waves[-1]} >= {"proof", "trial"}
    assert {check.state for check in result.checks} == {"confirmed"}


def test_the_exact_bad_ends_error_lets_one_packed_wave_prove_the_culprit(tmp_path):
    repo = history(tmp_path / "repo", 100, 37)
    result, executor = race(repo, 14, SENTENCE, "ValueError", packs=True)
    assert result.culprit == repo[37]
    exact = [[repo.number(job.variant.source) for job in wave if not job.variant.shortcuts] for wave in executor.waves]
    assert exact == [[100], [], [37], [36]]


def measure(repo, width, value, seconds=lambda number: SECONDS):
    def observe(repository, job):
        number = repo.number(job.variant.source)
        has_it = bool(repository.git("ls-tree", job.variant.commit, "app/bug.py"))
        return Observation(commit=job.variant.commit, seconds=seconds(number), value=value(has_it), probe_log="log")

    executor = VirtualTime(observe, width)
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), metric="perplexity")
    return bisect(request, context(open_executor=executor)), executor


@pytest.mark.parametrize(("size", "culprit", "waves"), [(1, 1, 1), (2, 1, 2), (16, 11, 3)])
def test_a_steady_number_takes_three_runs_at_each_end_with_the_first_splits_beside_them(tmp_path, size, culprit, waves):
    repo = history(tmp_path / "repo", size, culprit)
    result, executor = measure(repo, 14, lambda has_it: 1e8 if has_it else 8.1)
    assert result.culprit == repo[culprit]
    assert [job.purpose.kind for job in executor.waves[0]].count("ends") == 6
    assert len(executor.waves) <= waves


@pytest.mark.parametrize("slow_end", [0, 30])
def test_a_number_that_comes_before_an_ends_cancels_no_run(tmp_path, slow_end):
    repo = history(tmp_path / "repo", 30, 4)
    result, executor = measure(
        repo, 14, lambda has_it: 9.0 if has_it else 8.0, lambda number: 100 if number == slow_end else 70 - number
    )
    assert result.culprit == repo[4]
    assert not any(one.cancelled and one.end < 100 for one in executor.started.values())


def test_a_first_look_at_a_slow_bad_end_is_no_hang(tmp_path):
    repo = history(tmp_path / "repo", 12, 5)
    result, executor = race(repo, 14, bad_seconds=350, packs=True)
    assert executor.started["0"].seen.timed_out
    assert (result.culprit, result.failure) == (repo[5], "Failure: wrong reply")


def test_a_hang_that_began_under_the_first_limit_is_not_waited_out(tmp_path):
    repo = history(tmp_path / "repo", 12, 5)
    result, executor = race(repo, 8, bad_seconds=10**6)
    assert result.culprit == repo[5]
    assert all(one.end - one.start < 200 for one in executor.started.values() if not one.start)


def test_a_budget_counts_the_runs_made_early(tmp_path):
    _, executor = race(history(tmp_path / "repo", 4, 2), 14, max_runs=9)
    assert sum(not one.cancelled for one in executor.started.values()) <= 9


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "most"), [("Failure", 12), ("ValueError", 12), ("ImportError", 10)])
def test_one_job_takes_few_runs_if_the_culprit_added_the_errors_text(tmp_path, kind, most):
    repo = history(tmp_path / "repo", 400, 140)
    result, executor = race(repo, 1, SENTENCE, kind)
    assert result.culprit == repo[140]
    assert len(executor.started) <= most


@pytest.mark.parametrize("width", [1, 8])
def test_the_likely_commit_and_a_fair_estimate_are_told_after_the_first_failure(tmp_path, width):
    class Heard(Listener):
        def progress(self, progress):
            told.append(progress)

    repo, told = history(tmp_path / "repo", 60, 21), []
    _, executor = race(repo, width, SENTENCE, listener=Heard())
    first = next(progress for progress in told if progress.likely)
    assert first.likely.sha == repo[21] and "not confirmed" in first.likely.as_unconfirmed
    assert first.runs <= max(2, width)
    assert 0.5 < first.seconds_to_go / (executor.now - SECONDS) < 4


def test_a_slot_that_comes_free_a_moment_early_waits_for_its_wave(tmp_path):
    _, executor = race(history(tmp_path / "repo", 60, 21), 6)
    first = [one for one in executor.started.values() if not one.start]
    assert len({one.end for one in first}) == 6
    assert len(executor.waves[1]) == 6


def test_a_run_that_ends_before_the_bad_ends_is_not_shown_as_another_failure():
    failed = Observation(commit="", status=1, probe_log="log")
    judge = Judge.learn(Criterion(), [], [], [failed])
    assert (judge.verdict(failed), judge.for_progress().verdict(failed)) == (Verdict.OTHER, Verdict.FAIL)
