"""Whole searches on seeded random graphs, checked against sets worked out the slow way."""

from random import Random

import numpy as np
import pytest

from bisectbot.stats.graph import Graph, depth_first_order
from bisectbot.stats.model import Ending, Problem
from simulation.ours import Builds, search
from simulation.probes import Machine, except_at, failing, holding, measuring, stepped


def random_graph(random, most=40):
    """One root and one tip, with branches, merges and now and then an octopus."""
    parents, tips = {0: []}, [0]
    for name in range(1, random.randint(1, most)):
        if len(tips) > 1 and random.random() < 0.25:
            parents[name] = random.sample(tips, random.randint(2, min(3, len(tips))))
        else:
            parents[name] = [random.choice(tips) if random.random() < 0.75 else random.randrange(name)]
        tips = [tip for tip in tips if tip not in parents[name]] + [name]
    parents["tip"] = tips
    order = depth_first_order(parents, ["tip"])
    return Graph([[order.index(parent) for parent in parents[name]] for name in order])


def ancestor_sets(graph):
    sets = []
    for node, parents in enumerate(graph.parents):
        sets.append({node}.union(*(sets[parent] for parent in parents)))
    return sets


def problem_on(graph, fix, **options):
    good, bad = (graph.size - 1, 0) if fix else (0, graph.size - 1)
    return Problem(graph, good, bad, fix=fix, **options)


def change(graph, culprit, fix, rate=1.0):
    return failing(stepped(graph, rate * fix, [(culprit, -rate if fix else rate)]))


@pytest.mark.parametrize("seed", range(25))
def test_sums_agree_with_ancestor_sets(seed):
    random = Random(seed)
    graph = random_graph(random)
    sets = ancestor_sets(graph)
    values = np.array([random.randrange(9) for _ in sets])
    assert [set(np.flatnonzero(graph.ancestors(node))) for node in range(graph.size)] == sets
    assert graph.sum_over_ancestors(values.astype(float)).tolist() == [values[list(own)].sum() for own in sets]
    below = [sum(value for value, own in zip(values, sets, strict=True) if node in own) for node in range(graph.size)]
    assert graph.sum_over_descendants(values).tolist() == below


@pytest.mark.parametrize("seed", range(120))
def test_a_steady_change_gives_its_commit_or_exactly_those_it_may_be(seed):
    random = Random(seed)
    graph = random_graph(random)
    culprit, fix, broken_share = random.randrange(1, graph.size), random.random() < 0.4, random.choice((0, 0.2, 0.6))
    untestable = {node for node in range(1, graph.size - 1) if random.random() < broken_share}
    builds = Builds(np.array([random.randrange(5) for _ in range(graph.size)]), {0}) if random.random() < 0.5 else None
    machine = Machine(except_at(untestable, change(graph, culprit, fix)), seed)

    found = search(problem_on(graph, fix), machine, builds, jobs=random.choice((1, 1, 3))).conclusion

    seen_from = [set(np.flatnonzero(holding(graph, node))) - untestable for node in range(graph.size)]
    assert set(found.nodes) == {node for node in range(1, graph.size) if seen_from[node] == seen_from[culprit]}
    provable = not untestable & {culprit, *graph.parents[culprit]}
    assert found.ending is (Ending.CULPRIT if provable else Ending.RANGE)


@pytest.mark.parametrize("seed", range(25))
def test_an_intermittent_change_is_found_or_inside_the_range(seed):
    random = Random(seed)
    graph = random_graph(random)
    culprit, fix = random.randrange(1, graph.size), random.random() < 0.4
    untestable = {node for node in range(1, graph.size - 1) if random.random() < 0.1}
    machine = Machine(except_at(untestable, change(graph, culprit, fix, random.uniform(0.5, 0.9))), seed)
    found = search(problem_on(graph, fix), machine, jobs=random.choice((1, 4))).conclusion
    assert found.ending in (Ending.CULPRIT, Ending.RANGE)
    assert culprit in found.nodes


@pytest.mark.parametrize("seed", range(20))
def test_a_metric_step_is_found_in_either_direction(seed):
    random = Random(seed)
    graph = random_graph(random)
    culprit, step = random.randrange(1, graph.size), random.choice((-10, 10))
    machine = Machine(measuring(stepped(graph, 100, [(culprit, step)]), random.choice((0, 0.01, 0.02))), seed)
    trial = search(problem_on(graph, random.random() < 0.4, metric=True), machine, jobs=random.choice((1, 3)))
    assert trial.named == culprit
    assert trial.conclusion.share == pytest.approx(1, abs=0.5)
