"""The schedule and the statistics, on made-up starts."""

import pytest

from bisectbot.compare.judging import chance_above
from bisectbot.compare.records import PartRun, Start
from bisectbot.compare.schedule import BAD, GOOD, comparison_of, next_start
from compare_simulation import SLOWED, simulate

PLAN = ["completion", "structured", "alone"]
WORKS, FAILS, DIES = PartRun(), PartRun(failure="HTTP 400"), PartRun(failure="KeyError", is_fatal=True)


def play(behaviour, only_the_worst=False):
    """`behaviour` is given the end, the part, and how many starts that end has had."""
    starts, asked = ([], []), []
    while wanted := next_start(starts, only_the_worst):
        asked.append((wanted.end, *wanted.parts))
        plan, number = list(wanted.parts or PLAN), len(starts[wanted.end])
        parts = {"start": behaviour(wanted.end, "start", number)}
        for part in plan if not parts["start"].failure else ():
            parts[part] = behaviour(wanted.end, part, number)
            if parts[part].is_fatal:
                break
        starts[wanted.end].append(Start([] if parts["start"].is_fatal else plan, parts))
    return comparison_of(starts), asked


def names(rows):
    return [row.name for row in rows]


def test_ends_that_are_alike_take_one_start_each():
    comparison, asked = play(lambda *_: WORKS)
    assert (comparison.differences, [one[0] for one in asked]) == ([], [GOOD, BAD])


def test_only_what_looks_worse_is_asked_again():
    comparison, asked = play(lambda end, part, _: FAILS if (end, part) == (BAD, "structured") else WORKS)
    assert names(comparison.differences) == ["structured"]
    assert asked[2:] == [(BAD, "structured"), (GOOD, "structured")]


def test_a_part_that_kills_the_good_end_is_left_out_and_the_rest_are_still_compared():
    comparison, asked = play(lambda _, part, __: DIES if part == "structured" else WORKS)
    assert list(comparison.left_out) == ["structured"] and "alone" in names(comparison.rows)
    assert asked == [(GOOD,), (GOOD, "alone"), (BAD, "start", "completion", "alone")]


def test_a_part_that_kills_the_bad_end_hides_no_other_difference():
    faults = {"completion": DIES, "alone": FAILS}
    comparison, _ = play(lambda end, part, _: faults.get(part, WORKS) if end == BAD else WORKS)
    assert names(comparison.differences) == ["completion", "alone"]


@pytest.mark.parametrize(("noisy", "is_asked_again"), [(12.0, False), (40.0, True)])
def test_a_search_waits_only_for_what_may_be_worse_than_a_certain_difference(noisy, is_asked_again):
    def behaviour(end, part, number):
        figures = {
            "completion": {"kv_cache_tokens": [80.0 if end == BAD else 100.0]},
            "alone": {"tpot_ms": [(noisy if end == BAD else 10.0) * (0.8, 1.2)[number % 2]]},
        }
        return PartRun(figures.get(part, {}))

    comparison, asked = play(behaviour, only_the_worst=True)
    assert "kv_cache_tokens" in names(comparison.differences)
    assert (len(asked) > 4, len(play(behaviour)[1]) > 4) == (is_asked_again, True)


def test_a_bad_end_that_never_starts():
    comparison, asked = play(lambda end, *_: DIES if end == BAD else WORKS)
    assert (names(comparison.differences), len(asked)) == (["start"], 4)


@pytest.mark.parametrize("part", ["start", "structured"])
@pytest.mark.parametrize(("failing", "worse"), [({0}, False), ({0, 2, 3}, True)])
def test_one_accident_is_no_difference_and_an_intermittent_failure_is(part, failing, worse):
    comparison, _ = play(lambda *run: DIES if run[:2] == (BAD, part) and run[2] in failing else WORKS)
    assert names(comparison.differences) == ([part] if worse else [])


def test_a_cold_first_start_is_no_slower_start():
    def behaviour(end, part, number):
        seconds = 90.0 if (end, number) == (BAD, 0) else 30.0
        return PartRun({"start_seconds": [seconds]}) if part == "start" else WORKS

    comparison, asked = play(behaviour)
    assert (comparison.differences, comparison.unclear, len(asked)) == ([], [], 4)


@pytest.mark.parametrize("name", ["tpot_ms", "load_tokens_per_second"])
@pytest.mark.parametrize(
    ("good", "bad", "is_worse", "starts"),
    [
        ([29] * 6, [39, 39, 39, 29, 39, 39], False, 12),
        ([29, 39, 29, 29, 29, 29], [39, 39, 39, 39, 39, 29], False, 12),
        ([29, 39, 29, 29, 29, 29], [39] * 6, True, 12),
        ([29] * 6, [39] * 6, True, 8),
        ([29] * 6, [60] * 6, True, 4),
    ],
)
def test_a_machine_with_two_speeds_is_no_slower_commit(name, good, bad, is_worse, starts):
    def behaviour(end, part, number):
        time = (good, bad)[end][number] + number / 100
        return PartRun({name: [time if name == "tpot_ms" else 1000 / time]}) if part == "alone" else WORKS

    comparison, asked = play(behaviour)
    assert (names(comparison.differences), len(asked)) == ([name] * is_worse, starts)


@pytest.mark.parametrize(("gap", "worse"), [(0.023, ["perplexity"]), (0.1, []), (None, [])])
def test_a_slight_loss_counts_only_where_the_models_own_arithmetic_is_exact_enough(gap, worse):
    def start(perplexity):
        figures = {"perplexity": [perplexity]} | ({"decoding_error": [gap]} if gap else {})
        return Start(["logprobs"], {"start": WORKS, "logprobs": PartRun(figures)})

    assert names(comparison_of(([start(8.256)] * 2, [start(8.331)] * 2)).differences) == worse


@pytest.mark.parametrize(("t", "freedom", "chance"), [(2.920, 2, 0.05), (7.173, 4, 0.001), (2.764, 10, 0.01)])
def test_students_t_agrees_with_its_table(t, freedom, chance):
    assert chance_above(t, freedom) == pytest.approx(chance, rel=0.002)


@pytest.mark.parametrize(("noise", "slow_starts"), [(0.02, 0.05), (0.1, 0.05), (0.01, 0.5)])
def test_a_commit_against_itself_reports_nothing_in_19_of_20(noise, slow_starts):
    assert sum(bool(simulate(seed, noise, 0, slow_starts).differences) for seed in range(20)) <= 1


def test_a_clear_slowdown_is_found_and_comes_first():
    assert all(simulate(seed, 0.03, 1).differences[0].name == SLOWED for seed in range(10))
