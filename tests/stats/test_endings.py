"""Each way that a search ends, and what it spends on the way."""

import math
from collections import Counter

import numpy as np
import pytest

from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Costs, Ending, Phase, Problem, Sample, Step, Verdict
from simulation.ours import search, search_one_by_one
from simulation.probes import Machine, bug, during, except_at, failing, measuring, stepped

LINE = Graph.line(101)
PROBLEM = Problem(LINE, 0, 100)
METRIC = Problem(LINE, 0, 100, metric=True)


def run(probe, problem=PROBLEM):
    return search(problem, Machine(probe, 0))


def failing_at(graph, nodes):
    return failing(np.isin(np.arange(graph.size), list(nodes)).astype(float))


@pytest.mark.parametrize("culprit", [1, 2, 50, 99, 100])
def test_a_steady_bug_takes_three_runs_at_the_ends_and_at_most_twelve_in_the_proof(culprit):
    trial = run(bug(LINE, culprit))
    phases = Counter(sample.step.phase for sample in trial.samples)
    assert (trial.named, trial.conclusion.before) == (culprit, (culprit - 1,))
    assert trial.conclusion.confidence >= 0.99
    assert phases[Phase.ENDS] == 3
    assert 7 <= phases[Phase.PROOF] <= 12
    assert phases[Phase.SEARCH] <= 8


def test_a_broken_parent_that_passes_eighteen_times_by_luck_does_not_get_its_child_blamed():
    runs = Counter()

    def every_other_run(node, *_):
        runs[node] += 1
        lucky = node == 49 and runs[node] <= 18
        return Verdict.FAIL if node >= 49 and runs[node] % 2 and not lucky else Verdict.PASS

    assert run(every_other_run).named == 49


def test_a_range_of_one_commit_is_still_proved():
    pair = Graph.line(2)
    trial = run(bug(pair, 1), Problem(pair, 0, 1))
    assert trial.named == 1
    assert 7 <= len(trial.samples) <= 11


def test_more_confidence_takes_a_longer_proof():
    usual, sure = (run(bug(LINE, 40), Problem(LINE, 0, 100, confidence=level)) for level in (0.99, 0.9999))
    assert sure.named == 40
    assert sure.conclusion.confidence >= 0.9999
    assert len(sure.samples) >= len(usual.samples) + 6


def test_a_bad_end_that_passes_is_run_until_a_quarter_is_ruled_out():
    trial = run(failing_at(LINE, []))
    assert trial.conclusion.ending is Ending.NOT_REPRODUCED
    assert sum(sample.step.node == 100 for sample in trial.samples) == 17


def test_one_failure_that_never_returns_is_too_rare():
    trial = run(during(lambda clock: clock == 1, bug(LINE, 1), failing_at(LINE, [])))
    assert trial.conclusion.ending is Ending.TOO_RARE


def test_both_ends_failing_ends_soon_and_builds_nothing_else():
    trial = run(bug(LINE, 0))
    assert trial.conclusion.ending is Ending.GOOD_FAILS
    assert len(trial.samples) <= 6
    assert {sample.step.node for sample in trial.samples} == {0, 100}


@pytest.mark.parametrize("end", [0, 100])
@pytest.mark.parametrize("verdict", [Verdict.UNTESTABLE, Verdict.OTHER])
def test_an_untestable_end_is_named(end, verdict):
    found = run(except_at({end}, bug(LINE, 50), verdict)).conclusion
    assert (found.ending, found.nodes) == (Ending.END_UNTESTABLE, (end,))


@pytest.mark.parametrize("moment", range(3, 13))
def test_a_machine_that_goes_bad_before_the_proof_is_done_gives_no_name(moment):
    trial = run(during(lambda clock: clock >= moment, bug(LINE, 0), bug(LINE, 70)))
    assert trial.conclusion.ending in (Ending.MACHINE_CHANGED, Ending.GOOD_FAILS)


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_failure_on_every_nth_run_gives_no_name(period):
    assert run(during(lambda clock: clock % period == 1, bug(LINE, 0), failing_at(LINE, []))).named is None


def test_the_budget_leaves_the_best_candidates():
    found, samples = search_one_by_one(
        PROBLEM, lambda step: Sample(step, Verdict.FAIL if step.node >= 70 else Verdict.PASS), max_runs=7
    )
    assert (found.ending, len(samples)) == (Ending.BUDGET, 7)
    assert 70 in found.nodes[:8]


@pytest.mark.parametrize("verdict", [Verdict.UNTESTABLE, Verdict.OTHER])
def test_an_untestable_parent_gives_a_range_of_two(verdict):
    found = run(except_at({49}, bug(LINE, 50), verdict)).conclusion
    assert (found.ending, found.nodes, found.after, found.before) == (Ending.RANGE, (49, 50), 50, (48,))


@pytest.mark.parametrize("island", [21, 37, 58])
def test_one_testable_commit_in_a_short_stretch_is_found(island):
    assert run(except_at(set(range(20, 60)) - {island}, bug(LINE, island))).conclusion.nodes == (
        *range(20, island + 1),
    )


@pytest.mark.parametrize(("first", "last"), [(1, 999), (130, 870)])
def test_a_long_stretch_is_listed_whole_but_only_sampled(first, last):
    line = Graph.line(1001)
    trial = run(except_at(range(first, last + 1), bug(line, 500)), Problem(line, 0, 1000))
    assert (trial.conclusion.ending, trial.conclusion.nodes) == (Ending.RANGE, tuple(range(first, last + 2)))
    assert len(trial.samples) <= 55


def test_a_merge_whose_parents_pass_is_proved_against_both():
    graph = Graph([[], [0], [1], [0], [3], [2, 4], [5]])
    found = run(bug(graph, 5), Problem(graph, 0, 6)).conclusion
    assert (found.ending, found.nodes, found.before) == (Ending.CULPRIT, (5,), (2, 4))


# The good end (0) is on a release branch, which left the main line at 1.
RELEASE = Graph([[], [], *([node - 1] for node in range(2, 30))])
FROM_RELEASE = Problem(RELEASE, 0, 29, bases=frozenset({1}), merge_bases=(1,))


def test_a_bad_merge_base_is_never_blamed():
    found = run(bug(RELEASE, 1), FROM_RELEASE).conclusion
    assert (found.ending, found.nodes) == (Ending.BEFORE_RANGE, (1,))


@pytest.mark.parametrize("culprit", [2, 17])
def test_a_good_merge_base_lets_the_search_go_on(culprit):
    assert run(bug(RELEASE, culprit), FROM_RELEASE).named == culprit


def test_an_untestable_merge_base_is_not_said_to_be_bad():
    found = run(except_at({1}, bug(RELEASE, 2)), FROM_RELEASE).conclusion
    assert (found.ending, found.nodes) == (Ending.RANGE, (1, 2))


# The main line is 0 to 3, then 11 and 12. The branch 5 to 10 left at 4, before the old end, and is merged by 11.
SIDE = Graph([[], [0], [1], [2], [], [4], [5], [6], [7], [8], [9], [3, 10], [11]])
SIDE_FIX = Problem(SIDE, 12, 0, fix=True, bases=frozenset({4}))


@pytest.mark.parametrize(
    ("broken", "ending", "nodes"),
    [
        ({0, 1}, Ending.CULPRIT, (2,)),
        ({0, 1, 2, 3, 11}, Ending.CULPRIT, (12,)),
        ({0, 1, 2, 3}, Ending.RANGE, (5, 6, 7, 8, 9, 10, 11)),
        ({0, 1, 2, 3, 4, 5, 6}, Ending.CULPRIT, (7,)),
    ],
)
def test_a_branch_that_never_had_the_bug_does_not_count_as_fixed(broken, ending, nodes):
    found = run(failing_at(SIDE, broken), SIDE_FIX).conclusion
    assert (found.ending, found.nodes) == (ending, nodes)


@pytest.mark.parametrize(("on_main", "culprit"), [({2, 3, 11, 12}, 2), ({12}, 12)])
def test_a_branch_from_an_earlier_spell_of_the_bug_does_not_hide_the_culprit(on_main, culprit):
    problem = Problem(SIDE, 0, 12, bases=frozenset({4}))
    assert run(failing_at(SIDE, {*range(4, 11), *on_main}), problem).named == culprit


@pytest.mark.parametrize(
    ("steps", "culprit", "share"),
    [
        ([(40, 0.1)], 40, 1),
        ([(20, 3), (70, 7)], 70, 0.7),
        ([(20, -15), (70, 25)], 70, 2.5),
        ([(20, 25), (70, -15)], 20, 2.5),
        ([(20, 4.9), (50, 0.2), (70, 4.9)], 20, 0.49),  # the tiny step is the one that crosses the midpoint
    ],
)
def test_a_metric_culprit_comes_with_its_share_of_the_change(steps, culprit, share):
    trial = run(measuring(stepped(LINE, 100, steps), 0), METRIC)
    assert trial.named == culprit
    assert trial.conclusion.share == pytest.approx(share)


def test_five_equal_steps_are_gradual():
    levels = stepped(LINE, 100, [(node, 2) for node in (10, 30, 50, 70, 90)])
    assert run(measuring(levels, 0), METRIC).conclusion.ending is Ending.GRADUAL


@pytest.mark.parametrize(("levels", "runs"), [([(40, 0.1)], 6), ([], 10)])
def test_an_exact_metric_needs_few_runs_at_the_ends(levels, runs):
    trial = run(measuring(stepped(LINE, 0.7, levels), 0), METRIC)
    assert trial.runs[Phase.ENDS] == runs


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_number_that_is_not_finite_makes_its_commit_untestable(value):
    probe = measuring(stepped(LINE, 100, [(50, 10)]), 0.01)
    found = run(lambda node, *rest: value if node == 49 else probe(node, *rest), METRIC).conclusion
    assert (found.ending, found.nodes) == (Ending.RANGE, (49, 50))


@pytest.mark.parametrize("fix", [False, True])
def test_a_change_that_is_seen_undone_is_blamed_on_its_second_coming(fix):
    sign = -1 if fix else 1
    probe = failing(stepped(LINE, fix, [(10, sign), (45, -sign), (55, sign)]))
    problem = Problem(LINE, 100, 0, fix=True) if fix else PROBLEM
    assert search(problem, Machine(probe, 0), jobs=3).named == 55


@pytest.mark.parametrize("fix", [False, True])
@pytest.mark.parametrize(("fork", "on_the_branch", "culprit"), [(3, {6, 7}, 9), (1, {7, 8}, 7)])
def test_a_branch_has_a_reverted_change_only_if_it_left_while_that_was_there(fix, fork, on_the_branch, culprit):
    """The change comes at 2, and is reverted at 5. The branch, 6 and 7, is merged at 8."""
    graph = Graph([[], [0], [1], [2], [3], [4], [fork], [6], [5, 7], [8], [9]])
    changed = {2, 3, 4, *on_the_branch, 9, 10}
    problem = Problem(graph, 10, 0, fix=True) if fix else Problem(graph, 0, 10)

    def sample(step):
        return Sample(step, Verdict.FAIL if (step.node in changed) != fix else Verdict.PASS)

    samples = [sample(Step(node, Phase.SEARCH)) for node in (1, *[2, 5] * 4)]
    while isinstance(decision := Search(problem, samples).decide(Costs()), Step):
        samples.append(sample(decision))
    assert (decision.ending, decision.nodes) == (Ending.CULPRIT, (culprit,))


def with_skips(skips, culprit=50, by_the_probe=True):
    """`skips` gives how many of a node's first runs are untestable."""
    runs = Counter()

    def test(step):
        runs[step.node] += 1
        if runs[step.node] <= skips.get(step.node, 0):
            return Sample(step, Verdict.UNTESTABLE, probe_skipped=by_the_probe)
        return Sample(step, Verdict.FAIL if step.node >= culprit else Verdict.PASS)

    return search_one_by_one(PROBLEM, test)[0], runs


@pytest.mark.parametrize("nodes", [[0], [100], [49], [50], [49, 50], range(101)], ids=str)
def test_a_stray_skip_is_tried_again_before_it_makes_a_range(nodes):
    found, _ = with_skips(dict.fromkeys(nodes, 1))
    assert (found.ending, found.nodes) == (Ending.CULPRIT, (50,))


@pytest.mark.parametrize(("by_the_probe", "tries"), [(True, 2), (False, 1)])
def test_only_the_edges_of_a_skipped_stretch_are_tried_again_and_no_failed_build_is(by_the_probe, tries):
    found, runs = with_skips(dict.fromkeys(range(47, 52), 99), by_the_probe=by_the_probe)
    assert (found.ending, found.nodes) == (Ending.RANGE, tuple(range(47, 53)))
    assert runs[47] == runs[51] == max(runs[node] for node in range(47, 52)) == tries
    assert runs[48] == runs[50] == 1


@pytest.mark.parametrize("fix", [False, True])
@pytest.mark.parametrize("culprit", [1, 30, 77, 100])
def test_in_a_steady_search_the_commits_left_are_those_between_the_nearest_verdicts(culprit, fix):
    problem = Problem(LINE, 100, 0, fix=True) if fix else PROBLEM
    samples = run(failing(stepped(LINE, fix, [(culprit, -1 if fix else 1)])), problem).samples
    for done in range(len(samples) + 1):
        tested = {0, 100, *(sample.step.node for sample in samples[:done])}
        gap = min(node for node in tested if node >= culprit) - max(node for node in tested if node < culprit)
        assert Search(problem, samples[:done]).commits_left == gap


def test_a_failure_that_goes_away_in_the_middle_of_a_search_soon_ends_it():
    trial = run(during(lambda clock: clock < 5, bug(LINE, 1), failing_at(LINE, [])))
    assert trial.conclusion.ending is Ending.TOO_RARE
    assert len(trial.samples) < 100
