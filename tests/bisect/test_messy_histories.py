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


def test_every_kind_and_trouble_is_drawn():
    histories = list(map(MessyHistory, range(1000)))
    assert {name for one in histories for name in (one.kind, *one.troubles)} == {*KINDS, *TROUBLES}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "real_processes"), [*((seed, False) for seed in range(20)), (0, True), (1, True)])
def test_the_culprit_is_named_where_it_can_be_and_nobody_else_is(seed, real_processes):
    score = search(seed, real_processes)
    assert score.grade in (["right"] if score.can_be_named else ["right", "included"]), score
