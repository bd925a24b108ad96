import math

from hypothesis import given
from hypothesis import strategies as st

from bisectbot.stats.minimise import minimise, tied

TIERS = [range(8), range(8, 14), range(14, 24)]
sets = st.frozensets(st.integers(0, 23), min_size=1, max_size=4)


@given(sets)
def test_changes_that_fail_only_together_are_found_exactly(cause):
    assert set(minimise(TIERS, lambda chosen: cause <= chosen)) == cause


@given(st.lists(sets, min_size=2, max_size=4))
def test_with_several_causes_one_is_found_and_nothing_besides(causes):
    found = frozenset(minimise(TIERS, lambda chosen: any(cause <= chosen for cause in causes)))
    assert found in causes
    assert not any(cause < found for cause in causes)


def test_the_dearest_tier_is_seen_in_few_states():
    most = {}
    for cause in ({one, other} for one in range(24) for other in range(one + 1)):
        states = {frozenset(), frozenset(TIERS[0])}

        def test(chosen, cause=cause, states=states):
            states.add(chosen.intersection(TIERS[0]))
            return cause <= chosen

        minimise(TIERS, test)
        dear = len(cause.intersection(TIERS[0]))
        most[dear] = max(most.get(dear, 0), len(states))
    assert most[0] == 2
    assert most[1] == 2 + math.log2(8) + 1
    assert most[2] == 2 + 2 * (math.log2(8) + 1) + 1  # the last: each of the two without the other


@given(st.lists(st.integers(0, 23), min_size=5, max_size=5, unique=True))
def test_innocent_changes_in_lockstep_are_left_out(changes):
    cause, *rest = changes

    def test(chosen):
        apart = any((one in chosen) != (other in chosen) for one, other in (rest[:2], rest[2:]))
        return None if apart else cause in chosen

    assert minimise(TIERS, test) == [cause]


def test_guilty_changes_in_lockstep_stay_together():
    def test(chosen):
        return None if (9 in chosen) != (12 in chosen) else 12 in chosen

    assert minimise(TIERS, test) == [9, 12]
    assert tied([9, 12], test) == [9, 12]


@given(sets, st.integers(1, 3))
def test_one_lucky_pass_adds_nothing(cause, lucky):
    failing = []

    def test(chosen):
        if cause <= chosen:
            failing.append(chosen)
        return cause <= chosen and len(failing) != lucky

    assert set(minimise(TIERS, test)) == cause
