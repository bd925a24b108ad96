"""Which node teaches most about the culprit per second."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from .belief import Belief
from .graph import Floats
from .model import Costs, Layer

# A new build is valued with the repeats that would follow it: one run of a rare bug says little.
_REPEATS = np.array([1, 2, 3, 5, 8, 13, 21])[:, None]
# A probe is never priced below this share of a build, or near-free runs would use up the budget on nothing.
_CHEAPEST_PROBE = 0.01
_MOST_OUTCOMES = 16


def entropy(chance: Floats | float) -> Floats:
    clipped = np.clip(chance, 1e-12, 1 - 1e-12)
    bits: Floats = -clipped * np.log2(clipped) - (1 - clipped) * np.log2(1 - clipped)
    return bits


def price_of_a_probe(costs: Costs, size: int) -> float:
    return max(costs.probe, _CHEAPEST_PROBE * float(costs.preparation(size).max()), 1e-6)


def scores(belief: Belief, costs: Costs, running: Sequence[int] = ()) -> Floats:
    """Expected bits per second for each node, beyond what the running tests will tell anyway."""
    preparation = costs.preparation(belief.problem.graph.size)
    probe = price_of_a_probe(costs, len(preparation))
    unbuilt = preparation > 0
    costliest = max(costs.layers, key=lambda layer: layer.seconds.max(), default=None)
    chances, culprits, no_culprit = possible_outcomes(belief, running)
    rates = _bits_of_one_run(belief, culprits, no_culprit) / (probe + preparation)
    if costliest and unbuilt.any():
        with_repeats = [_rate_with_repeats(belief, one, probe, preparation, costliest) for one in culprits]
        rates = np.where(unbuilt, with_repeats, rates)
    total: Floats = (chances[:, None] * rates).sum(axis=0)
    return total * belief.tally.chance_testable() * belief.problem.unmarked


def _rates_by_state(belief: Belief) -> tuple[Floats, Floats]:
    """For each possible culprit: the failure rate before it, and from it on."""
    rates = (belief.healthy_rate, belief.broken_rate)
    return (rates[1], rates[0]) if belief.problem.fix else rates


def _bits_of_one_run(belief: Belief, culprits: Floats, no_culprit: Floats) -> Floats:
    """By outcome and node."""
    before, after = _rates_by_state(belief)

    def expected(if_before: Floats, if_after: Floats, if_none: float) -> Floats:
        gained = belief.problem.graph.sum_over_ancestors(culprits * (if_after - if_before))
        return gained + (culprits @ if_before + no_culprit * if_none)[:, None]

    noise = expected(entropy(before), entropy(after), float(entropy(belief.flat_rate)))
    return np.maximum(entropy(expected(before, after, belief.flat_rate)) - noise, 0)


def _rate_with_repeats(belief: Belief, culprit: Floats, probe: float, preparation: Floats, layer: Layer) -> Floats:
    """Bits per second of building a node and running it until it fails, or a few times."""
    mass = max(float(culprit.sum()), 1e-300)
    changed = belief.problem.graph.sum_over_ancestors(culprit) / mass
    broken = 1 - changed if belief.problem.fix else changed
    rate, background = belief.average(belief.broken_rate), belief.average(belief.healthy_rate)
    caught = 1 - (1 - rate) ** _REPEATS
    bits = (
        entropy(broken * caught + (1 - broken) * background)
        - broken * entropy(caught)
        - (1 - broken) * entropy(background)
    )
    # That is worth having only where the build is the price, not the runs.
    bits += caught * _bits_of_sharing(changed, culprit / mass, layer) * preparation / (preparation + probe)
    runs = broken * caught / rate + (1 - broken) * _REPEATS
    best: Floats = mass * (np.maximum(bits, 0) / (preparation + probe * runs)).max(axis=0)
    return best


def _bits_of_sharing(changed: Floats, culprit: Floats, layer: Layer) -> Floats:
    """A build serves its whole group, so it tells three cases apart: before, within or after. The bits that adds."""
    groups, count = layer.groups, len(layer.seconds)
    first, last = np.ones(count), np.zeros(count)
    np.minimum.at(first, groups, changed)
    np.maximum.at(last, groups, changed)
    within = np.clip(last - first, 0, np.bincount(groups, culprit, count))
    outside = np.maximum(1 - within, 1e-12)
    three_ways = entropy(within) + outside * entropy(first / outside)
    added: Floats = np.maximum(three_ways - entropy(np.clip(0.5, first, last)), 0) * (layer.seconds > 0)
    return added[groups]


def possible_outcomes(belief: Belief, running: Sequence[int]) -> tuple[Floats, Floats, Floats]:
    """The ways that the running tests may come out.

    For each: its chance, and the belief that it would leave in each node and in no culprit.
    """
    if not running:
        return np.ones(1), belief.culprit[None], np.array([belief.no_culprit])
    before, after = _rates_by_state(belief)
    now = np.append(belief.culprit, belief.no_culprit)
    fails = np.array(
        [np.append(np.where(belief.problem.graph.ancestors(node), after, before), belief.flat_rate) for node in running]
    )
    exhaustive = 2 ** len(running) <= _MOST_OUTCOMES
    if exhaustive:
        outcomes = np.array(list(itertools.product((False, True), repeat=len(running))))
    else:
        truths = np.searchsorted(np.cumsum(now), (np.arange(_MOST_OUTCOMES) + 0.5) / _MOST_OUTCOMES)
        outcomes = _draws(len(running)) < fails[:, truths].T
    joint = np.tile(now, (len(outcomes), 1))
    for failed, rates in zip(outcomes.T, fails, strict=True):
        joint *= np.where(failed[:, None], rates, 1 - rates)
    joint = joint[joint.sum(axis=1) > 1e-12]
    totals = joint.sum(axis=1)
    beliefs = joint / totals[:, None]
    chances = totals if exhaustive else np.full(len(totals), 1 / _MOST_OUTCOMES)
    return chances, beliefs[:, :-1], beliefs[:, -1]


@cache
def _draws(runs: int) -> Floats:
    """Seeded, so that a resumed search makes the same choices."""
    return np.random.default_rng(0).random((_MOST_OUTCOMES, runs))
