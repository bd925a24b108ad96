"""The policy and the real search, on a history of numbers."""

import itertools
import random

import pytest

from bisectbot.errors import Mistake
from bisectbot.model.observations import Observation
from watch_simulation.lab import SKIP, Nights
from watch_simulation.year import Year

BUG, OTHER = "ValueError: the cache is empty", "KeyError: 'scale'"


def between(first, fix, failure=BUG):
    return lambda commit: failure if first <= commit < fix else None


def statuses(nights, *heads):
    return [nights.tick(head).status for head in heads]


def test_good_regressed_still_bad_fixed():
    nights = Nights(between(14, 37))
    outcomes = [nights.tick(head) for head in (10, 20, 30, 40, 50)]
    assert [one.status for one in outcomes] == ["good", "regressed", "still_bad", "fixed", "good"]
    assert [one.result and one.result.culprit for one in outcomes] == [None, "14", None, "37", None]


@pytest.mark.parametrize(
    ("heads", "then"),
    [((10,), "good"), ((10, 20), "still_bad"), ((20,), "still_bad"), ((10, 20, 40), "good"), ((50,), "untestable")],
)
def test_an_unchanged_head_costs_no_run(heads, then):
    nights = Nights(lambda commit: SKIP if commit == 50 else between(14, 37)(commit))
    statuses(nights, *heads)
    runs = nights.lab.runs
    assert statuses(nights, heads[-1], heads[-1]) == [then, then]
    assert nights.lab.runs == runs


@pytest.mark.parametrize("each", [1, 3])
def test_a_quiet_night_costs_only_its_own_runs_whether_good_or_still_bad(each):
    nights = Nights(between(34, 99), runs=each)
    statuses(nights, 10, 20, 30)
    assert nights.lab.runs == 3 * each
    nights.tick(40)
    runs = nights.lab.runs
    statuses(nights, 50, 60)
    assert nights.lab.runs == runs + 2 * each


@pytest.mark.parametrize("failures", [1, 2])
def test_a_failure_that_does_not_come_again_is_not_reported(failures):
    left = [BUG] * failures
    nights = Nights(lambda commit: left.pop() if commit == 20 and left else None)
    assert statuses(nights, 10, 20, 30) == ["good"] * 3
    assert not nights.lab.searches


def test_a_burst_of_failures_that_the_search_cannot_reproduce_is_not_reported():
    left = [BUG] * 3
    nights = Nights(lambda commit: left.pop() if commit == 20 and left else None)
    assert statuses(nights, 10, 20) == ["good", "good"]
    assert len(nights.lab.searches) == 1


@pytest.mark.parametrize("lucky", [1, 2])
def test_lucky_passes_are_no_fix(lucky):
    left = [None] * lucky
    nights = Nights(lambda commit: left.pop() if commit == 30 and left else between(14, 99)(commit))
    assert statuses(nights, 10, 20, 30, 40) == ["good", "regressed", "still_bad", "still_bad"]


@pytest.mark.parametrize("heads", [(10, 20, 30, 40), (30,)], ids=["earlier heads", "before the first head"])
def test_after_lucky_passes_the_search_looks_further_back(heads):
    seen = set()

    def probe(commit):
        lucky = commit in heads and commit not in seen
        seen.add(commit)
        return None if lucky else between(14, 99)(commit)

    nights = Nights(probe, runs=1)
    assert set(statuses(nights, *heads)) == {"good"}
    assert nights.tick(50).result.culprit == "14"


def test_looking_back_stops_at_the_last_fix():
    lucky = {50, 60, 70}

    def probe(commit):
        if commit in lucky:
            return lucky.remove(commit)
        return between(14, 37)(commit) or between(45, 99)(commit)

    nights = Nights(probe, runs=1)
    statuses(nights, 10, 20, 30, 40, 50, 60, 70)
    assert nights.tick(80).result.culprit == "45"
    assert nights.lab.searches[-1].good == "40"


@pytest.mark.parametrize("seed", range(2))
def test_an_intermittent_bug_is_reported_once_and_fixed_once(seed):
    luck = random.Random(seed)
    nights = Nights(lambda commit: between(14, 237)(commit) if luck.random() < 0.4 else None)
    news = [(one.status, one.result.culprit) for head in range(10, 260, 10) if (one := nights.tick(head)).result]
    assert news == [("regressed", "14"), ("fixed", "237")]


def test_two_flakes_at_the_culprit_do_not_hide_it():
    left = [OTHER] * 2
    nights = Nights(lambda commit: left.pop() if commit == 14 and left else between(14, 99)(commit))
    nights.tick(10)
    assert nights.tick(20).result.culprit == "14"


def test_a_different_failure_is_a_new_finding_with_its_own_culprit_and_fix():
    nights = Nights(lambda commit: between(33, 46, OTHER)(commit) or between(14, 57)(commit))
    outcomes = [nights.tick(head) for head in (10, 20, 30, 40, 42, 50, 60)]
    assert [(one.status, one.result and one.result.culprit) for one in outcomes[3:]] == [
        ("regressed", "33"),
        ("still_bad", None),
        ("still_bad", "46"),
        ("fixed", "57"),
    ]
    assert "may have uncovered" in outcomes[3].result.checks[-1].detail


def test_the_fix_of_a_failure_that_another_hid_is_a_range():
    nights = Nights(lambda commit: between(23, 36, OTHER)(commit) or between(14, 27)(commit))
    statuses(nights, 10, 20, 30)
    outcome = nights.tick(40)
    assert (outcome.status, outcome.result.culprit) == ("fixed", "36")
    assert set(outcome.ended[0].recovery.result.candidates) == set(map(str, range(23, 37)))


def test_a_message_that_changes_with_each_head_stops_being_news():
    nights = Nights(lambda commit: f"ValueError: no {'abcdefghij'[commit // 10]}" if commit >= 20 else None)
    assert statuses(nights, *range(10, 100, 10)).count("regressed") == 3


def test_a_message_that_changes_with_each_run_is_one_failure():
    words = map("".join, itertools.product("ghijklmnop", repeat=3))
    nights = Nights(lambda commit: f"ValueError: no {next(words)}" if commit >= 20 else None)
    assert statuses(nights, 19, 20, 30, 40) == ["good", "regressed", "still_bad", "still_bad"]


def test_bad_from_the_start_needs_no_search_and_its_fix_is_found():
    nights = Nights(between(0, 26))
    assert statuses(nights, 10, 20) == ["bad_from_start", "still_bad"]
    assert not nights.lab.searches
    assert nights.tick(30).result.culprit == "26"


def test_a_machine_that_breaks_and_mends_gets_no_commit_blamed():
    broken = False
    nights = Nights(lambda commit: BUG if broken else None)
    statuses(nights, 10, 20)
    broken = True
    outcome = nights.tick(30)
    assert (outcome.status, outcome.result.outcome) == ("regressed", "good_fails")
    assert nights.tick(40).status == "still_bad"
    broken = False
    outcome = nights.tick(50)
    assert (outcome.status, outcome.result) == ("fixed", None)
    assert "outside the repository" in outcome.ended[0].recovery.note


def test_a_head_that_stays_untestable_is_reported_once_and_hides_no_regression():
    nights = Nights(lambda commit: SKIP if commit == 15 or 20 <= commit <= 40 else between(43, 99)(commit))
    outcomes = [nights.tick(head) for head in (10, 15, 17, 20, 30, 40, 40, 50)]
    assert [len(one.found) for one in outcomes] == [0, 0, 0, 0, 1, 0, 0, 1]
    assert [one.status for one in outcomes].count("untestable") == 5
    assert (outcomes[-1].result.culprit, outcomes[-1].ended[0].kind) == ("43", "untestable")


def test_a_probe_that_cannot_start_is_a_mistake():
    nights = Nights(None)
    nights.lab.run = lambda commit: Observation(commit=commit, status=127, started=False)
    with pytest.raises(Mistake, match="can't be started"):
        nights.tick(10)


@pytest.mark.slow
def test_a_year_of_nights():
    score = Year(seed=0).watch()
    assert (score.right, score.wrong, score.right_fixes, score.left_open) == (6, 0, 6, 0)
    assert score.false_issues <= 1
