"""The belief, the choice and the duel, each by itself."""

import itertools

import numpy as np
import pytest

from bisectbot.search.decide import Search
from bisectbot.search.duel import Counts, Duel, judge, next_arm
from bisectbot.search.graph import Graph
from bisectbot.search.metric import Scale
from bisectbot.search.model import Costs, Layer, Phase, Problem, Sample, Step, Verdict
from bisectbot.search.rates import FAILURES, runs_to_rule_out
from bisectbot.search.tally import Tally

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
def test_two_commits_that_share_a_rate_win_under_one_duel_in_a_hundred(rate):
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
            duel = judge(*(Counts(own, total - own) for own, total in zip(fails, runs, strict=True)), FAILURES, 0.99)
            false_alarms += chance * (duel is Duel.DIFFERENT)
            if duel is Duel.OPEN:
                open_paths[fails] = chance
    assert 0 < false_alarms < 0.01


@pytest.mark.parametrize(
    ("broken", "healthy", "outcome"),
    [
        (Counts(4, 0), Counts(0, 4), Duel.DIFFERENT),
        (Counts(3, 0), Counts(0, 3), Duel.OPEN),
        (Counts(6, 0), Counts(6, 0), Duel.ALIKE),
    ],
)
def test_duels(broken, healthy, outcome):
    assert judge(broken, healthy, FAILURES, 0.99) is outcome


def test_runs_to_rule_out():
    assert [runs_to_rule_out(rate, 0.99) for rate in (1, 0.5, 0.25)] == [1, 7, 17]


def test_a_cold_first_run_does_not_move_the_scale():
    scale = Scale.learn([300, 99, 100, 101, 100], [110, 111, 109, 110, 110], 0.99)
    assert (scale.good, scale.bad, scale.distinct) == (100, 110, True)
    assert [scale.verdict(value) for value in (50, 104, 106, 500)] == [Verdict.PASS] * 2 + [Verdict.FAIL] * 2
