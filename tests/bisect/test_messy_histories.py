"""A slice of the benchmark of messy histories."""

import pytest

from messy.histories import KINDS, TROUBLES, MessyHistory
from messy.in_process import Checkout, built_from
from messy.searches import probe_settings, search


def test_the_culprit_alone_causes_the_bad_end_s_failure():
    for history in map(MessyHistory, range(200)):
        bad = len(history.commits) - 1
        lasting = [spell.start for spell in history.spells if spell.end is None]
        assert lasting == [history.culprit]
        assert history.can_be_tested(bad) and history.has(bad, "bug") and not history.has(0, "bug")


@pytest.mark.parametrize("seed", range(8))
def test_the_planted_truth_is_what_the_files_do(seed):
    history = MessyHistory(seed)
    history.kind, history.failure_rate, history.troubles = "silent", 1.0, []
    for number in filter(history.can_be_tested, range(len(history.commits))):
        files = history.files(number)
        built = {"built.py": built_from(files)} if history.stale else {}
        done = Checkout(files | built).run(probe_settings(history), 1).done
        assert done.status == int(history.has(number, "bug")), number


def first_seed_with(name):
    """From beyond the benchmark's own seeds."""
    histories = map(MessyHistory, range(1000, 5000))
    return next(one.seed for one in histories if name in (one.kind, *one.troubles) and one.can_be_named)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*KINDS, *TROUBLES])
def test_the_culprit_is_named_in_a_history_of_each_kind_and_with_each_trouble(name):
    score = search(first_seed_with(name))
    assert score.grade == "right", score


@pytest.mark.slow
def test_a_harmless_traceback_that_ends_a_passing_run_hides_no_culprit():
    assert search(21).grade == "right"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [81, 142])
def test_a_line_that_is_moved_and_rewritten_among_untestable_commits_hides_no_culprit(seed):
    assert search(seed).grade == "right"


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(897, id="an undoing passes by luck"),
        pytest.param(704, id="a merge brings a fix and a second cause"),
        pytest.param(616, id="an undoing brings another failure"),
        pytest.param(689, id="a stale build fakes a healthy gap"),
        pytest.param(345, id="a line is mended, broken again and rewritten among untestable commits"),
        pytest.param(526, id="a joint undoing overwrites the cause"),
        pytest.param(579, id="the cure puts back a deleted line, and the fix is among untestable commits"),
        pytest.param(809, id="a stale build makes a guard look like a second cause"),
        pytest.param(584, id="only an undoing in steps can be tested"),
        pytest.param(154, id="a patch takes a guard away"),
        pytest.param(838, id="a guard comes and goes with a broken stretch"),
    ],
)
def test_the_culprit_is_named_or_among_the_candidates(seed):
    assert search(seed).grade in ("right", "included")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["server error", "stale inputs"])
def test_and_with_real_processes(name):
    score = search(first_seed_with(name), real_processes=True)
    assert score.grade == "right", score
