"""The choice of runs that go side by side."""

from random import Random

import numpy as np
import pytest

from bisectbot.stats import model, waves
from bisectbot.stats.ahead import likely_next_download
from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Costs, Ending, Layer, Phase, Problem, Sample, Step, Verdict
from bisectbot.stats.prior import Clue, weights_from
from simulation import ours, probes
from simulation.in_waves import Planner

LINE = Graph.line(91)
PROBLEM = Problem(LINE, 0, 90)
ENDS = (Sample(Step(0, Phase.ENDS), Verdict.PASS), *[Sample(Step(90, Phase.ENDS), Verdict.FAIL)] * 2)
GROUPS = np.arange(91) // 10


def steady(culprit, fix=False):
    return lambda node: Verdict.FAIL if (node >= culprit) != fix else Verdict.PASS


def wave_of(search, costs, width):
    wave = []
    while len(wave) < width and (step := waves.next_step(search, costs, wave, width - len(wave))):
        wave.append(step)
    return wave


@pytest.mark.parametrize("width", [2, 4, 5, 8])
def test_a_wave_cuts_the_range_into_equal_parts(width):
    nodes = sorted(step.node for step in Planner(PROBLEM, width).after(ENDS))
    assert nodes == list(range(0, 90, 90 // (width + 1)))[1:]


@pytest.mark.parametrize("fix", [False, True])
def test_every_culprit_is_proved_by_real_runs_in_three_waves(fix):
    planner = Planner(Problem(LINE, 90, 0, fix=True) if fix else PROBLEM, 14)
    for culprit in range(1, 91, 11):
        outcome = planner.search(steady(culprit, fix))
        assert outcome.named == culprit and outcome.waves <= 3
        assert sum(sample.step.suspect == culprit for sample in outcome.samples) >= 7


def test_ends_that_go_otherwise_than_supposed_name_nothing():
    planner = Planner(PROBLEM, 8)
    assert planner.search(lambda _: Verdict.PASS).conclusion.ending is Ending.NOT_REPRODUCED
    assert planner.search(lambda _: Verdict.FAIL).conclusion.ending is Ending.GOOD_FAILS
    assert planner.search(lambda _: Verdict.UNTESTABLE).conclusion.ending is Ending.END_UNTESTABLE


def test_the_first_wave_fetches_wheels_and_compiles_nothing_but_the_ends():
    search, seconds = Search(PROBLEM, []), np.full(10, 600.0)
    compiled = wave_of(search, Costs(40, [Layer(GROUPS, seconds)]), 8)
    assert {GROUPS[step.node] for step in compiled} == {0, 9}
    fetched = wave_of(search, Costs(40, [Layer(GROUPS, seconds, downloads=seconds > 0)]), 8)
    assert len({GROUPS[step.node] for step in fetched}) == 7


def test_the_likeliest_wheel_is_fetched_ahead_and_no_build_is():
    weights = weights_from([Clue(np.arange(91) == 44, 0.9)])
    belief = Search(Problem(LINE, 0, 90, weights=weights), ENDS).belief
    seconds = np.full(10, 5.0)
    assert likely_next_download(belief, Costs(40, [Layer(GROUPS, seconds, seconds > 0)]), set()) == 44
    assert likely_next_download(belief, Costs(40, [Layer(GROUPS, seconds)]), set()) is None


def test_a_short_proof_is_only_for_runs_that_all_agree():
    def proof(run):
        outcome = Planner(Problem(LINE, 0, 90, flaky=model.FLAKY_IF_IN_THE_CODE), 1).search(run)
        assert outcome.named == 40
        return sum(sample.step.suspect == 40 for sample in outcome.samples)

    luck = Random(1)
    assert proof(steady(40)) <= 6
    assert proof(lambda node: steady(40)(node) if luck.random() < 0.6 else Verdict.PASS) >= 10


def test_a_commit_that_all_clues_point_to_leaves_room_for_the_second():
    first, second = (Clue(np.isin(np.arange(91), nodes) * 1.0, 0.9) for nodes in ([10], [10, 50]))
    prior = Problem(LINE, 0, 90, weights=weights_from([first, first, second])).prior
    assert prior[10] > 0.75 and prior[50] > 20 * prior[60]


def test_a_wrong_suspect_costs_one_check_of_the_machine_and_not_a_wave():
    parent_fails = Sample(Step(49, Phase.PROOF, suspect=50), Verdict.FAIL)
    wave = Planner(PROBLEM, 8).after((*ENDS, parent_fails))
    assert [step.phase for step in wave] == [Phase.ENDS, *[Phase.SEARCH] * 7]


@pytest.mark.parametrize("seed", range(12))
def test_numbers_that_go_otherwise_than_supposed_name_no_other_commit(seed):
    luck = Random(seed)
    culprit, fix = luck.randint(1, 90), luck.random() < 0.5
    start, step = luck.choice([(100, 20), (100, -20), (-1, -1), (0, 1e-9), (100, 0)])
    levels = probes.stepped(LINE, start, [(culprit, step), (luck.randint(1, 90), luck.choice([0, step / 5]))])
    machine = probes.Machine(probes.measuring(levels, luck.choice([0, 0.01, 0.04])), seed)
    problem = Problem(LINE, 90, 0, fix=True, metric=True) if fix else Problem(LINE, 0, 90, metric=True)
    trial = ours.search(problem, machine, jobs=luck.choice([2, 5, 14]))
    assert trial.named == culprit if step else trial.conclusion.ending is Ending.NOT_REPRODUCED
