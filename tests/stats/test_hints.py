"""Clues and borrowed runs: what they save, and that they never decide a name."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from bisectbot.stats.ahead import likely_next_build
from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import BorrowedBuild, Conclusion, Costs, Ending, Layer, Phase, Problem, Sample, Step, Verdict
from bisectbot.stats.prior import Clue, weights_from
from simulation.ours import Builds, search
from simulation.probes import Machine, Mixtures, bug, except_at, failing, measuring, stepped

LINE = Graph.line(161)
PROBLEM = Problem(LINE, 0, 160)
GROUPS = np.arange(161) // 10  # 10, 20 and so on change native code
BUILDS = Builds(GROUPS)
ENDS = [Sample(Step(0, Phase.ENDS), Verdict.PASS), *[Sample(Step(160, Phase.ENDS), Verdict.FAIL)] * 2]


def pointing_to(nodes, trust=0.85):
    return Clue(np.isin(np.arange(161), nodes).astype(float), trust).factors


def builds_made(machine):
    return len(BUILDS.needed(PROBLEM, machine.tested))


def proved_on_its_own_builds(trial):
    """The suspect's and its parent's runs in the proof."""
    proof = [sample.step for sample in trial.samples if sample.step.suspect == trial.named]
    return len(proof) >= 7 and {(step.node, step.borrowed_build) for step in proof} == {
        (trial.named + up, None) for up in (-1, 0)
    }


@pytest.mark.parametrize("jobs", [1, 4])
@pytest.mark.parametrize(("culprit", "builds"), [(3, 0), (44, 1), (117, 1), (70, 2)])
def test_a_bug_in_the_source_needs_only_the_builds_of_its_proof(culprit, builds, jobs):
    trial = search(PROBLEM, machine := Machine(bug(LINE, culprit), 0), BUILDS, jobs)
    assert (trial.named, builds_made(machine)) == (culprit, builds)
    assert proved_on_its_own_builds(trial)


@pytest.mark.parametrize("culprit", [10, 70, 160])
def test_a_bug_in_native_code_is_followed_through_the_builds(culprit):
    trial = search(PROBLEM, machine := Machine(bug(LINE, culprit), 0, Mixtures(bug_is_native=True)), BUILDS)
    assert trial.named == culprit
    assert builds_made(machine) <= 5
    assert Search(replace(PROBLEM, borrowable=[GROUPS]), trial.samples).follows == 1


def test_a_fix_and_a_slowdown_borrow_too():
    fixed = Machine(failing(stepped(LINE, 1, [(44, -1)])), 0)
    assert (search(Problem(LINE, 160, 0, fix=True), fixed, BUILDS).named, builds_made(fixed)) == (44, 1)
    slower = Machine(measuring(stepped(LINE, 100, [(44, 10)]), 0.01), 0)
    assert (search(replace(PROBLEM, metric=True), slower, BUILDS).named, builds_made(slower)) == (44, 1)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_mixtures_do_the_culprit_is_named(seed):
    random = Random(seed)
    verdicts = [[Verdict.FAIL], [Verdict.PASS], [Verdict.OTHER], [Verdict.UNTESTABLE], list(Verdict)]
    if (kind := seed % 6) < 5:
        across = lambda *_: random.choice(verdicts[kind])  # noqa: E731
    else:
        across = bug(LINE, random.randrange(1, 160))  # they point at an innocent commit
    interface_changes = range(10, 161, 10) if seed > 5 or kind == 5 else random.sample(range(10, 161, 10), 3)
    culprit = random.randrange(1, 161)
    machine = Machine(bug(LINE, culprit), seed, Mixtures(False, interface_changes, across))
    trial = search(PROBLEM, machine, BUILDS, jobs=random.choice((1, 1, 3)))
    assert trial.named == culprit
    assert proved_on_its_own_builds(trial)
    assert builds_made(machine) <= 7
    assert len(trial.samples) <= 90


def test_hints_alone_name_nobody_and_block_nothing():
    borrowed_build = BorrowedBuild(160)
    hints = [
        Sample(Step(node, Phase.SEARCH, borrowed_build=borrowed_build), Verdict.FAIL if node == 44 else Verdict.PASS)
        for node in (43, 44)
    ]
    spoilt = [Sample(Step(90, Phase.SEARCH, borrowed_build=borrowed_build), Verdict.UNTESTABLE)] * 9
    state = Search(replace(PROBLEM, borrowable=[GROUPS]), ENDS + hints * 50 + spoilt)
    assert state.decide(costs_with(0, 160)) == Step(43, Phase.PROOF, 44)
    assert not state.tally.blocked.any()


@pytest.mark.parametrize(("weights", "builds"), [(None, BUILDS), (pointing_to([80], 0.99), None)])
def test_a_hint_into_a_long_untestable_stretch_does_not_have_each_commit_tried(weights, builds):
    machine = Machine(except_at(range(20, 150), bug(LINE, 80)), 0, Mixtures(False, range(161), bug(LINE, 80)))
    trial = search(replace(PROBLEM, weights=weights), machine, builds)
    assert (trial.conclusion.ending, trial.conclusion.nodes) == (Ending.RANGE, tuple(range(20, 151)))
    assert len(machine.tested) <= 60


@pytest.mark.parametrize(("culprit", "part"), [(47, 0), (75, 1), (70, 2)])
def test_borrowing_tells_the_source_from_the_packages_and_the_native_code(culprit, part):
    groups = [np.arange(161) // 25, GROUPS]
    problem, seconds = replace(PROBLEM, borrowable=groups), [np.full(17, 30.0), np.full(17, 30.0)]
    costs, samples = Costs(layers=list(map(Layer, groups, seconds))), []
    while not isinstance(step := Search(problem, samples).decide(costs), Conclusion):
        borrowed_build = step.borrowed_build or BorrowedBuild(step.node)
        owners = [
            step.node,
            *(borrowed_build.owner if layer >= borrowed_build.first_layer else step.node for layer in (0, 1)),
        ]
        for layer in costs.layers:
            layer.seconds[layer.groups[owners[1 + (layer is costs.layers[1])]]] = 0
        samples.append(Sample(step, Verdict.FAIL if owners[part] >= culprit else Verdict.PASS))
    assert step.nodes == (culprit,)
    assert Search(problem, samples).follows == part
    assert (seconds[1] == 0).sum() <= 2 + (5 if part == 2 else 2)


def test_the_commits_left_shrink_while_borrowing():
    samples = search(PROBLEM, Machine(bug(LINE, 44), 0), BUILDS).samples
    problem = replace(PROBLEM, borrowable=[GROUPS])
    left = [Search(problem, samples[:done]).commits_left for done in range(len(samples) + 1)]
    assert left == sorted(left, reverse=True)
    assert (left[0], left[-1]) == (160, 1)


def test_a_right_clue_saves_runs_and_a_wrong_one_costs_few():
    def runs(weights):
        trials = [search(replace(PROBLEM, weights=weights), Machine(bug(LINE, node), 0)) for node in (31, 90, 140)]
        assert [trial.named for trial in trials] == [31, 90, 140]
        return sum(len(trial.samples) for trial in trials) / 3

    assert runs(pointing_to([31, 90, 140])) + 4 <= runs(None) >= runs(pointing_to([5, 60, 120])) - 4


def test_no_clue_rules_a_commit_out_or_shortens_the_proof():
    problem = replace(PROBLEM, weights=weights_from([Clue(np.eye(161)[44], 1.0), Clue(np.zeros(161), 0.9)]))
    assert problem.prior[1:].min() == pytest.approx(0.1 / 160)
    assert proved_on_its_own_builds(search(problem, Machine(bug(LINE, 44), 0)))


@pytest.mark.parametrize("verdict", [Verdict.PASS, Verdict.OTHER, Verdict.UNTESTABLE])
def test_a_traced_run_without_the_failure_is_no_evidence(verdict):
    problem = replace(PROBLEM, traceable=True)
    step = Search(problem, ENDS).decide(Costs())
    assert step == Step(160, Phase.TRACE)
    after = Search(problem, [*ENDS, Sample(step, verdict)])
    assert after.belief.culprit.tolist() == Search(problem, ENDS).belief.culprit.tolist()
    assert after.decide(Costs()).phase is Phase.SEARCH


@pytest.mark.parametrize("verdict", list(Verdict))
def test_a_trace_that_fails_alike_is_the_bad_ends_second_run(verdict):
    problem = replace(PROBLEM, traceable=True)
    once_each = [Sample(Step(0, Phase.ENDS), Verdict.PASS), Sample(Step(160, Phase.ENDS), Verdict.FAIL)]
    trace = Search(problem, once_each).decide(Costs())
    assert trace == Step(160, Phase.TRACE)
    then = Search(problem, [*once_each, Sample(trace, verdict)]).decide(Costs())
    assert then.phase is (Phase.SEARCH if verdict is Verdict.FAIL else Phase.ENDS)


def test_a_traced_failure_alone_does_not_reproduce_the_bug():
    problem = replace(PROBLEM, traceable=True)
    seen = [Sample(Step(0, Phase.ENDS), Verdict.PASS), *[Sample(Step(160, Phase.TRACE), Verdict.FAIL)] * 2]
    assert Search(problem, seen).decide(Costs()) == Step(160, Phase.ENDS)


def costs_with(*built):
    seconds = np.full(17, 30.0)
    seconds[GROUPS[list(built)]] = 0
    return Costs(layers=[Layer(GROUPS, seconds)])


def test_the_likely_next_build():
    assert likely_next_build(PROBLEM, [], costs_with(0), ENDS[0].step) == 160
    middle = Step(80, Phase.SEARCH)
    assert likely_next_build(PROBLEM, ENDS * 3, costs_with(*range(161)), middle) is None
    seen = [*ENDS * 4, Sample(Step(9, Phase.SEARCH), Verdict.PASS), Sample(Step(80, Phase.SEARCH), Verdict.FAIL)]
    assert likely_next_build(PROBLEM, seen, costs_with(0, 80, 160), middle) in range(10, 80)
    borrowing = replace(PROBLEM, borrowable=[GROUPS])
    borrowed = [
        sample for sample in search(PROBLEM, Machine(bug(LINE, 44), 0), BUILDS).samples if sample.step.borrowed_build
    ]
    assert likely_next_build(borrowing, ENDS, costs_with(0, 160), borrowed[0].step) is None
    assert likely_next_build(borrowing, ENDS + borrowed[:-1], costs_with(0, 160), borrowed[-1].step) in range(40, 50)
