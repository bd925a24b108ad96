"""The benchmark's hard cases, a few seeds each on a short line."""

import pytest

from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Ending
from simulation.hard_cases import HARD, NO_CULPRIT, SLOWDOWN, play
from simulation.ours import MAX_RUNS

LINE = Graph.line(60)
CASES = {**NO_CULPRIT, **HARD, "slowdown": SLOWDOWN}
ENDINGS = {
    "both ends fail every run": Ending.GOOD_FAILS,
    "nothing between the ends can be tested": Ending.RANGE,
    "metric: no change, 3% noise": Ending.NOT_REPRODUCED,
    "metric: +20% spread over all commits, no noise": Ending.GRADUAL,
    "metric: +20% spread over all commits, 3% noise": Ending.GRADUAL,
}


@pytest.mark.parametrize("name", CASES)
def test_no_wrong_name(name):
    for seed, jobs in ((0, 1), (1, 1), (2, 3)):
        planted, trial = play(CASES[name], LINE, seed, jobs)
        assert trial.named in (None, *planted.guilty)
        assert len(trial.samples) < MAX_RUNS
        if name in ENDINGS:
            assert trial.conclusion.ending is ENDINGS[name]
        elif planted.guilty and "machine" not in name:
            assert trial.named is not None
