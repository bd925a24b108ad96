"""The number in a probe's output, and its unit."""

import pytest

from bisectbot.logparse.metrics import comparable, readings_in, readings_matching
from bisectbot.model.observations import Observation


def measured(output, name="latency"):
    readings = readings_in(output, name)
    return Observation(commit="c", readings=readings, value=readings[0].value if readings else None)


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("latency: 1\nother_latency=9\n\x1b[1mlatency=1,204.5 tokens\n", 1204.5),
        ("latency: 3\nlatency: nan\n", None),
        ('{"latency": 2e3, "p99 latency": 9}', 2000),
        ("latency: 5\np99 latency: 9\np99-latency: 8\ngc.latency=7\nlatency (p50): 6", 5),
        ("latency: 5 ms p99 latency: 9 ms", 5),
        ("speed: 3 ms latency: 5\nmax latency: 9", 5),
        ("mode=fast latency=5 step 3\nmax latency=9", 5),
        ("INFO 09:10:11 [b.py:3] latency: 5\nINFO 09:10:11 [b.py:3] worst latency: 9", 5),
        ("warm-up latency: 9\nmean latency: 5", 5),
        ("latency: 12abc", 12),
        ("latency: 12 count: 3", 12),
    ],
)
def test_the_metric_is_the_last_one_printed_under_just_its_name(output, value):
    assert measured(output).value == value


@pytest.mark.parametrize(
    ("first", "later", "value"),
    [
        (": 800 ms", ": 1.05 s", 1050),
        (": 0.8s", ": 900000µs", 0.9),
        (" (ms): 800", " (s): 2", 2000),
        (": 50 seconds", ": 1m30.5s", 90.5),
        (": 50 s", ": 1 h 2 min 3 s", 3723),
        (": 50 s", ": 0:01:30", 90),
        (": 900 MiB", ": 1.5 GiB", 1536),
        (": 900 kB", ": 2MB", 2000),
        (": 900 MB/s", ": 8 Gbps", 1000),
        (": 900 tokens/s", ": 1.2k tok/s", 1200),
        (": 900 tokens per second", ": 600 tokens/min", 10),
        (": 900", ": 1.5k", 1500),
        (": 2.0it/s", ": 2.0s/it", 0.5),
        (": 9 ms/token", ": 1 s/token", 1000),
        (": 900 GFLOPS", ": 1 TFLOPS", 1000),
        (": 0.9 ok", ": 0.5 poor", 0.5),
    ],
)
def test_a_value_is_given_in_the_first_run_s_unit(first, later, value):
    assert comparable(measured(f"latency{later}"), measured(f"latency{first}")).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("first", "later", "why"),
    [
        ("latency: 8 ms", "latency: 8", "from ms to none"),
        ("latency: 8 ms", "latency: 8 MB", "from ms to MB"),
        ("latency: 0.8", "latency: 80%", "from none to %"),
        ("latency: 8 tokens/s", "latency: 8 req/s", "from tokens/s to req/s"),
        ("latency: 8", "p99 latency: 8", "'p99 latency', and not 'latency'"),
        ("p50 latency: 8", "p99 latency: 8", "'p99 latency', and not 'p50 latency'"),
    ],
)
def test_a_value_that_measures_something_else_is_refused(first, later, why):
    seen = comparable(measured(later), measured(first))
    assert seen.value is None
    assert why in seen.untestable


def test_a_namesake_that_comes_later_is_left_alone():
    later = measured("latency: 1\nmean latency: 5\np99 latency: 9")
    assert comparable(later, measured("mean latency: 4")).value == 5


def test_a_pattern_s_number_keeps_the_unit_that_follows_it():
    (reading,) = readings_matching("took 9 s\ntook 1.5 ms in all", r"took ([\d.]+)")
    assert (reading.value, reading.unit) == (1.5, "ms")


@pytest.mark.parametrize(
    ("printed", "value"),
    [("1,95 s", 1.95), ("2,5", 2.5), ("0,1234", 0.1234), ("1.234,56", 1234.56), ("1,234", 1234), ("12, 34", 12)],
)
def test_a_decimal_comma(printed, value):
    assert readings_in(f"latency: {printed}", "latency")[0].value == value
    assert readings_matching(f"latency: {printed}", r"latency: ([\d.]+)")[0].value == value


def test_a_comma_in_a_row_of_csv_ends_the_number():
    assert readings_matching("latency,12,34", r"latency,([\d.]+)")[0].value == 12
