"""A slice of the benchmark of messy histories."""

import pytest

from messy.histories import TROUBLES, MessyHistory
from messy.searches import search
from support.command import PROGRAM

SEEDS = range(10)
BRANCH_FROM_BEFORE_A_REVERT = 283
ENDS_A_STRETCH = 7  # its culprit also mends an unrelated failure, and such a commit is only a candidate


def test_the_known_answer_is_where_the_bad_end_s_bug_begins():
    for history in map(MessyHistory, range(100)):
        bad, culprit = len(history.commits) - 1, history.culprit
        since = [number for number, commit in enumerate(history.commits) if culprit in commit.ancestors]
        assert history.can_be_tested(bad) and not history.has(0, "bug")
        assert all(history.has(number, "bug") for number in since)
        assert not history.has(history.commits[culprit].parents[0], "bug")


def test_the_slice_has_every_trouble():
    assert {trouble for seed in SEEDS for trouble in MessyHistory(seed).troubles} == set(TROUBLES)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*SEEDS, BRANCH_FROM_BEFORE_A_REVERT])
def test_the_culprit_is_named_where_it_can_be_and_nobody_else_is(seed):
    score = search(seed, PROGRAM)
    must_be_named = score.can_be_named and seed != ENDS_A_STRETCH
    assert score.grade in (["right"] if must_be_named else ["right", "included"]), score
