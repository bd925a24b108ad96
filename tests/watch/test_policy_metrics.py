"""Steps, drifts and baselines."""

import random

import pytest

from bisectbot.stats.noise import noise_of
from bisectbot.watch.metrics import better_by_name
from watch_simulation.lab import Nights


def watching(level, noise=0.03, metric="tokens_per_second", seed=0, **settings):
    luck = random.Random(seed)
    return Nights(lambda commit: level(commit) * luck.gauss(1, noise), metric, **settings)


def news(nights, heads):
    """What was said: the kind of finding, or `over`, and the commit named."""
    said = []
    for head in heads:
        outcome = nights.tick(head)
        said += [("over", one.recovery.result and one.recovery.result.culprit) for one in outcome.ended]
        said += [(one.kind, one.result and one.result.culprit) for one in outcome.found]
    return said


def tens(last):
    return range(10, last + 1, 10)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_step_is_bisected_and_so_is_its_fix(noise):
    nights = watching(lambda commit: 90 if 34 <= commit < 77 else 100, noise)
    assert news(nights, tens(120)) == [("step", "34"), ("over", "77")]
    assert [point.commit for point in nights.track.history if point.values] == list(map(str, tens(120)))


@pytest.mark.parametrize(
    ("metric", "better", "reported"),
    [("tokens_per_second", None, False), ("latency_ms", None, True), ("x", None, True), ("x", "higher", False)],
)
def test_a_rise_is_news_unless_higher_is_better(metric, better, reported):
    nights = watching(lambda commit: 130 if commit >= 34 else 100, metric=metric, better=better)
    assert news(nights, tens(80)) == [("step", "34")] * reported


def test_a_metric_of_no_known_direction_that_comes_back_is_fixed_and_not_regressed_again():
    nights = watching(lambda commit: 130 if 34 <= commit < 55 else 100, metric="x")
    assert news(nights, tens(90)) == [("step", "34"), ("over", "55")]


@pytest.mark.parametrize(("noise", "a_commit"), [(0, 0.02), (0, 0.2), (0.03, 0.02), (0.03, 0.1)])
def test_a_drift_is_reported_once_and_blames_no_commit(noise, a_commit):
    nights = watching(lambda commit: 100 - a_commit * commit if commit < 20 / a_commit else 80, noise)
    assert news(nights, tens(500)) == [("drift", None)]
    assert nights.track.baseline.commit == "10"


def test_a_drift_over_missed_nights_blames_no_commit():
    nights = watching(lambda commit: 100 - 2 * (commit // 10), noise=0)
    assert news(nights, [1, 35]) == [("drift", None)]


def test_a_drift_ends_when_the_level_is_back():
    nights = watching(lambda commit: 100 - 0.1 * commit if commit < 125 else 100, noise=0)
    assert news(nights, tens(150)) == [("drift", None), ("over", "125")]


def test_a_gain_becomes_the_baseline():
    nights = watching(lambda commit: 100 if commit < 25 else 150 - 0.1 * commit, noise=0)
    assert news(nights, tens(150)) == [("drift", None)]


def test_two_steps_at_once_each_get_their_own_culprit_and_fix():
    nights = watching(lambda commit: 100 - 10 * (24 <= commit < 66) - 30 * (45 <= commit < 88), noise=0.01)
    assert news(nights, tens(100)) == [("step", "24"), ("step", "45"), ("over", "66"), ("over", "88")]


def test_a_level_that_differs_a_little_at_every_commit_is_noise():
    nights = watching(lambda commit: random.Random(commit).gauss(100, 1), noise=0)
    assert news(nights, tens(1000)) == []


def test_a_cold_first_run_at_each_head_is_no_step():
    warm = set()
    nights = watching(lambda commit: 100 if commit in warm else warm.add(commit) or 40, noise=0.01)
    assert news(nights, tens(200)) == []


@pytest.mark.parametrize("noticed", [True, False], ids=["a new GPU", "a slower machine"])
def test_a_slower_machine_is_no_regression(noticed):
    speed = 100
    nights = watching(lambda commit: speed)
    news(nights, tens(50))
    speed, nights.setting = 60, "another GPU" if noticed else nights.setting
    assert news(nights, range(50, 150, 10)) == []
    assert nights.track.baseline.value == pytest.approx(60, rel=0.04)
    assert nights.track.baseline.commit == ("50" if noticed else "10")


def test_a_faster_gpu_hides_no_step_and_fixes_none():
    speed = 100
    nights = watching(lambda commit: speed * (0.8 if 34 <= commit < 77 else 1))
    news(nights, tens(30))
    speed, nights.setting = 200, "a faster GPU"
    assert news(nights, [40]) == [("step", "34")]
    speed, nights.setting = 400, "a still faster one"
    assert news(nights, [50, 60, 70, 80]) == [("over", "77")]


def test_a_crash_of_a_measuring_probe_is_a_failure():
    nights = Nights(lambda commit: "ValueError: no" if 14 <= commit < 26 else 100.0, "tokens_per_second")
    assert news(nights, tens(40)) == [("failure", "14"), ("over", "26")]


@pytest.mark.parametrize(
    ("name", "better"),
    [
        *[(name, "higher") for name in ("tokens_per_second", "Throughput", "tok/s", "gsm8k_accuracy")],
        *[(name, "lower") for name in ("ttft_ms", "p99_latency", "eval_loss", "peak_memory")],
        *[(name, "same") for name in ("blocks", "seconds_per_step", "accuracy_loss")],
    ],
)
def test_a_name_gives_a_direction_only_if_it_is_plain(name, better):
    assert better_by_name(name) == better


def test_the_noise_is_that_of_single_runs_whatever_the_levels():
    luck = random.Random(0)
    series = [[level + luck.gauss(0, 3) for _ in range(3)] for level in range(0, 10_000, 20)]
    assert noise_of([*series, [0, 1e6]]) == pytest.approx(3, rel=0.1)
