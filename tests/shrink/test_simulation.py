"""A few of the benchmark's seeded trials."""

import runpy
from pathlib import Path
from statistics import median

import pytest

trial = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "shrink_simulation.py"))["trial"]


@pytest.mark.parametrize("width", [1, 3, 14])
def test_a_steady_bug_ends_minimal(width):
    trials = [trial(seed, width=width) for seed in range(50)]
    assert all(one.has_the_bug and one.is_minimal for one in trials)
    assert median(one.waves for one in trials) <= 25


@pytest.mark.parametrize("flaky", [False, True])
def test_no_trial_ends_on_a_look_alike(flaky):
    trials = [trial(seed, flaky, look_alikes=True) for seed in range(50)]
    assert all(one.has_the_bug for one in trials)
    assert sum(one.is_minimal for one in trials) >= 40


@pytest.mark.parametrize("seed", [3322, 10975])
def test_a_look_alike_that_a_larger_workload_lacked_gets_a_longer_proof(seed):
    assert trial(seed, look_alikes=True).has_the_bug
