"""The belief, the choice and the tests of significance, each by itself."""

import itertools
from random import Random

import numpy as np
import pytest

from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.metric import FEWEST_RUNS, MOST_RUNS, Scale
from bisectbot.stats.model import Costs, Layer, Phase, Problem, Sample, Step, Verdict
from bisectbot.stats.one_sample import is_broken
from bisectbot.stats.rates import FAILURES, Counts, runs_to_rule_out
from bisectbot.stats.retries import give_up
from bisectbot.stats.tally import Tally
from bisectbot.stats.two_sample import differ, next_arm

PROBLEM = Problem(Graph.line(101), 0, 100)


def samples(verdict, *nodes):
    return [Sample(Step(node, Phase.SEARCH), verdict) for node in nodes]


STEADY_ENDS = samples(Verdict.PASS, 0) + samples(Verdict.FAIL, *[100] * 8)


def test_the_belief_is_bayes_rule_over_the_grid_of_rates():
    seen = samples(Verdict.PASS, 0, 30, 30, 80, 100) + samples(Verdict.FAIL, 100, 100, 60)

    def likelihood(culprit):
        rates = [FAILURES.broken if sample.step.node >= culprit else FAILURES.healthy for sample in seen]
        chances = [rate if one.verdict is Verdict.FAIL else 1 - rate for rate, one in zip(rates, seen, strict=True)]
        return np.prod(chances, axis=0) @ FAILURES.weights

    belief = Search(PROBLEM, seen).belief
    expected = np.array([0, *map(likelihood, range(1, 101))])
    assert belief.culprit / (1 - belief.no_culprit) == pytest.approx(expected / expected.sum())


def test_the_failure_rate_is_learnt():
    seen = samples(Verdict.PASS, *[0] * 30, *[100] * 70) + samples(Verdict.FAIL, *[100] * 30)
    rates = Search(PROBLEM, seen).belief.rates_if(50)
    assert rates.weights @ rates.broken == pytest.approx(0.3, abs=0.03)


def choice(groups, seconds):
    layer = Layer(np.searchsorted(groups, np.arange(101), side="right"), np.array(seconds, dtype=float))
    return Search(PROBLEM, STEADY_ENDS).decide(Costs(layers=[layer])).node


def test_with_equal_costs_the_middle_is_tested():
    assert choice([], [0]) in range(47, 52)


def test_a_built_commit_is_tested_before_a_better_placed_one_is_built():
    assert choice([11, 100], [0, 30, 0]) == 10


def test_a_build_that_serves_many_commits_beats_one_that_serves_only_the_middle():
    assert choice([1, 25, 48, 49, 50, 51, 52, 100], [0, 30, 30, 30, 30, 30, 30, 3000, 0]) in range(25, 48)


def test_workers_spread_out():
    search, running = Search(PROBLEM, STEADY_ENDS), []
    for _ in range(3):
        running.append(search.decide(Costs(), running))
    assert sorted(step.node for step in running) == pytest.approx([25, 50, 75], abs=5)


def test_a_test_that_another_result_has_overtaken_is_pointless():
    running = [Step(25, Phase.SEARCH), Step(75, Phase.SEARCH)]
    assert Search(PROBLEM, STEADY_ENDS + samples(Verdict.FAIL, 50)).pointless(running) == running[1:]


def test_an_untestable_commit_makes_its_neighbours_less_attractive():
    chance = Tally(101, STEADY_ENDS + samples(Verdict.UNTESTABLE, 50)).chance_testable()
    assert 0 == chance[50] < chance[51] < chance[60] < chance[90] < chance[100] == 1


def test_commits_that_share_a_broken_build_count_as_one_try():
    tally = Tally(101, STEADY_ENDS + samples(Verdict.UNTESTABLE, *range(1, 50), *range(51, 100)))
    assert not tally.given_up[50]


@pytest.mark.parametrize("tried", [True, False])
def test_only_real_tries_make_a_stretch_be_given_up_on(tried):
    refusals = [Sample(Step(node, Phase.SEARCH), Verdict.UNTESTABLE, tried=tried) for node in range(1, 100, 2)]
    assert Tally(101, STEADY_ENDS + refusals).given_up[50] == tried


def test_a_number_from_a_run_that_broke_down_is_no_measurement():
    runs = [(0, Verdict.PASS, 1.0), (100, Verdict.PASS, 2.0), (50, Verdict.OTHER, 2.0)]
    seen = [Sample(Step(node, Phase.SEARCH), verdict, value) for node, verdict, value in runs]
    search = Search(Problem(PROBLEM.graph, 0, 100, metric=True), seen)
    assert [sample.verdict for sample in search.samples] == [Verdict.PASS, Verdict.FAIL, Verdict.OTHER]


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.8])
def test_two_commits_that_share_a_rate_seem_to_differ_under_once_in_a_hundred(rate):
    """Exact: the chance of every path through 40 runs, looking after each."""
    open_paths, false_alarms, runs = {(0, 0): 1.0}, 0.0, [0, 0]
    for _ in range(40):
        arm = next_arm(runs)
        runs[arm] += 1
        following = {}
        for (fails, chance), failed in itertools.product(open_paths.items(), (0, 1)):
            after = (fails[0] + failed * (1 - arm), fails[1] + failed * arm)
            following[after] = following.get(after, 0) + chance * (rate if failed else 1 - rate)
        open_paths = {}
        for fails, chance in following.items():
            differs = differ(
                *(Counts(own, total - own) for own, total in zip(fails, runs, strict=True)), FAILURES, 0.99
            )
            false_alarms += chance * (differs is True)
            if differs is None:
                open_paths[fails] = chance
    assert 0 < false_alarms < 0.01


@pytest.mark.parametrize(
    ("broken", "healthy", "outcome"),
    [
        (Counts(4, 0), Counts(0, 4), True),
        (Counts(3, 0), Counts(0, 3), None),
        (Counts(6, 0), Counts(6, 0), False),
    ],
)
def test_two_samples(broken, healthy, outcome):
    assert differ(broken, healthy, FAILURES, 0.99) is outcome


def test_runs_to_rule_out():
    assert [runs_to_rule_out(rate, 0.99) for rate in (1, 0.5, 0.25)] == [1, 7, 17]


def test_a_cold_first_run_does_not_move_the_scale():
    scale = Scale.learn([300, 99, 100, 101, 100], [110, 111, 109, 110, 110], 0.99)
    assert (scale.good, scale.bad, scale.distinct) == (100, 110, True)
    assert [scale.verdict(value) for value in (50, 104, 106, 500)] == [Verdict.PASS] * 2 + [Verdict.FAIL] * 2


def ends_seem_to_differ(random, gap, confidence):
    """Looking after every run, as a search does."""
    good, bad = ([random.gauss(level) for _ in range(MOST_RUNS)] for level in (0, gap))
    looks = range(2 * FEWEST_RUNS, 2 * MOST_RUNS + 1)
    return any(Scale.learn(good[: (runs + 1) // 2], bad[: runs // 2], confidence).distinct for runs in looks)


@pytest.mark.parametrize(("confidence", "trials"), [(0.9, 100), pytest.param(0.99, 1500, marks=pytest.mark.slow)])
def test_identical_ends_seem_to_differ_no_more_often_than_the_confidence_allows(confidence, trials):
    random = Random(0)
    assert 0 < sum(ends_seem_to_differ(random, 0, confidence) for _ in range(trials)) <= (1 - confidence) * trials


def test_ends_that_are_twice_the_noise_apart_differ():
    random = Random(0)
    assert all(ends_seem_to_differ(random, 2, 0.99) for _ in range(50))


@pytest.mark.parametrize(
    ("fails", "passes", "broken"), [(1, 0, None), (2, 0, True), (0, 1, None), (0, 2, False), (1, 1, None)]
)
def test_two_runs_that_agree_tell_whether_a_steady_bug_is_there(fails, passes, broken):
    steady = FAILURES.given(np.array([12.0, 0, 0, 12])).hedged()
    assert is_broken(Counts(fails, passes), steady, 0.99) is broken


@pytest.mark.parametrize(
    ("runs", "given_up"),
    [("", False), ("u", True), ("oo", False), ("ooo", True), ("pooooo", False), ("pooouoo", True), ("ooofo", False)],
)
def test_what_gives_no_verdict_is_tried_longer_if_it_once_gave_one(runs, given_up):
    verdicts = {verdict.value[0]: verdict for verdict in Verdict}
    assert give_up([verdicts[letter] for letter in runs]) is given_up
