"""A person's marks narrow the search, and a marked node is never run."""

import random

import pytest

from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Conclusion, Costs, Ending, Problem, Sample, Verdict


@pytest.mark.parametrize("seed", range(12))
def test_true_marks_lead_to_the_culprit(seed):
    dice = random.Random(seed)
    culprit, rate, fix = dice.randint(1, 19), dice.choice((1, 0.6)), seed % 3 == 0
    near = [node for node in (culprit - 1, culprit, dice.randint(0, 19)) if dice.random() < 0.7 and (node or not fix)]
    marks = {node: node >= culprit for node in near}
    problem, samples = Problem(Graph.line(21), 20 * fix, 20 * (not fix), fix=fix, marks=marks), []
    while not isinstance(step := Search(problem, samples).decide(Costs()), Conclusion):
        assert step.node not in marks and len(samples) < 200
        fails = (step.node >= culprit) != fix and dice.random() < rate
        samples.append(Sample(step, Verdict.FAIL if fails else Verdict.PASS))
    assert (step.ending, step.nodes) == (Ending.CULPRIT, (culprit,))
