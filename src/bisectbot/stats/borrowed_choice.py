"""Whether a borrowed run teaches more per second than any node's own, and which one does."""

from collections.abc import Iterator, Sequence

import numpy as np

from .belief import Belief
from .borrowing import BorrowedRuns, BorrowingSide, Reach
from .choice import possible_outcomes, price_of_a_probe, scores
from .graph import Floats, Ints, Mask
from .model import BorrowedBuild, Costs, Phase, Step

# The sources that are considered split the belief at these shares.
_QUANTILES = np.linspace(0.005, 0.995, 25)
_MOST_USELESS = 3  # borrowed builds


def borrowed_run_to_try(belief: Belief, costs: Costs, running: Sequence[Step], ready_to_prove: bool) -> Step | None:
    problem, leader = belief.problem, int(belief.culprit.argmax())
    preparation = costs.preparation(problem.graph.size)
    if not belief.borrowed or (ready_to_prove and not preparation[[leader, *problem.graph.parents[leader]]].any()):
        return None
    if not preparation.any() or misleading(belief):
        return None
    # The proof needs the leader's build anyway. Borrowing can only save it from being the wrong one.
    elsewhere = np.any([groups != groups[leader] for groups in problem.borrowable], axis=0)
    doubt = belief.culprit[elsewhere].sum()
    if doubt < 0.5 and doubt * preparation.max() <= costs.probe:
        return None
    worth, step = max(
        _best_runs(belief, belief.borrowed, costs, running), key=lambda pair: pair[0], default=(0.0, None)
    )
    # A build and a run give up to one bit, so a borrowed build that is slower than that can't save a build's price.
    own = max(1 / (costs.probe + preparation.max()), scores(belief, costs, [one.node for one in running]).max())
    return step if worth > own else None


def misleading(belief: Belief) -> bool:
    """Each borrowed build is judged by itself, but once several have never worked, the next won't."""
    if not belief.borrowed or len(belief.borrowed.reaches) < _MOST_USELESS:
        return False
    weights = np.bincount(belief.case_of.ravel(), belief.by_part.ravel())[:, None] * belief.rates_by_case
    never_worked = [
        float((reach.scenarios[reach.class_of.flat[belief.first_of_case], 0] * weights).sum())
        for reach in belief.borrowed.reaches.values()
    ]
    return sum(never_worked) > max(_MOST_USELESS, len(never_worked) / 2) - 0.5


def _best_runs(
    belief: Belief, runs: BorrowedRuns, costs: Costs, running: Sequence[Step]
) -> Iterator[tuple[float, Step]]:
    """For each borrowed build that is ready: its best run, and that run's expected bits per second."""
    graph = belief.problem.graph
    prices = np.array([layer.seconds[layer.groups] for layer in costs.layers])  # by layer and node
    sources, owners = _sources(belief), _owners(belief)
    probe, testable = price_of_a_probe(costs, graph.size), belief.tally.chance_testable() * belief.problem.unmarked
    # A run teaches nothing in the share of each case in which borrowed runs are worthless.
    by_rates = belief.rates_by_case * runs.worth_something[runs.class_of.flat[belief.first_of_case]]
    share = by_rates.sum(axis=1, keepdims=True) + 1e-300

    # For each way that the running tests may come out: the belief by case, and the part of it that a node has.
    outcomes = []
    chances, culprits, _ = possible_outcomes(belief, [step.node for step in running])
    for chance, culprit in zip(chances, culprits, strict=True):
        table = np.zeros((len(belief.rates_by_case), graph.size))
        table[belief.case_of, np.arange(graph.size)] = belief.by_part * culprit / (belief.culprit + 1e-300)
        held = graph.sum_over_ancestors(table)
        outcomes.append((chance, share * table.sum(axis=1)[:, None], share * held[:, sources], share * held[:, owners]))

    for side, served in _sides(belief, prices, sources, owners):
        nodes, borrowed_build, column = sources[served], side.borrowed_build, [owners.index(side.borrowed_build.owner)]
        follows_owner = belief.first_of_case[:, None] // graph.size > borrowed_build.first_layer
        reach = runs.reach(side)
        forecast = _forecast(belief, reach, by_rates / share, nodes)
        bits = sum(
            chance * _bits(mass, np.where(follows_owner, at_owners[:, column], at_sources[:, served]), *forecast)
            for chance, mass, at_sources, at_owners in outcomes
        )
        worth = bits * (reach.chance_of_a_verdict * testable)[nodes]
        worth /= probe + prices[: borrowed_build.first_layer, nodes].sum(axis=0)
        yield float(worth.max()), Step(int(nodes[worth.argmax()]), Phase.SEARCH, borrowed_build=borrowed_build)


def _sources(belief: Belief) -> Ints:
    problem, held = belief.problem, np.cumsum(belief.culprit)
    splits = np.searchsorted(held, _QUANTILES * held[-1]).tolist()
    parents = [parent for node in splits for parent in problem.graph.parents[node][:1]]
    return np.unique([problem.good, problem.bad, *splits, *parents])


def _owners(belief: Belief) -> list[int]:
    """Nodes whose own runs gave verdicts: the ends, and the nearest two on each side of the middle of the belief."""
    problem, tally = belief.problem, belief.tally
    ends = (problem.old, problem.new)
    sound = np.flatnonzero((tally.verdicts > 0) & ~tally.blocked).tolist()
    nodes = sorted({tuple(groups[node] for groups in problem.borrowable): node for node in (*sound, *ends)}.values())
    at = int(np.searchsorted(nodes, np.searchsorted(np.cumsum(belief.culprit), belief.culprit.sum() / 2)))
    return [node for node in nodes if node in (*ends, *nodes[max(0, at - 2) : at + 2])]


def _sides(belief: Belief, prices: Floats, sources: Ints, owners: list[int]) -> Iterator[tuple[BorrowingSide, Mask]]:
    """Each borrowed build that is ready, with the sources for which it would save something."""
    problem, groups = belief.problem, np.array(belief.problem.borrowable)
    for owner in owners:
        differs = groups[:, sources] != groups[:, [owner]]
        for first in range(len(groups)):
            # Borrowing fewer layers makes another run only if the earlier ones differ.
            useful = differs[first:].any(axis=0) & (differs[:first].any(axis=0) | (first == 0))
            if first and problem.compatible is not None:
                useful &= problem.compatible[sources] == problem.compatible[owner]
            useful &= prices[:, sources].any(axis=0) | (sources == problem.good) | (sources == problem.bad)
            for newer in (False, True):
                served = useful & ((sources > owner) == newer)
                if served.any() and not prices[first:, owner].any():
                    yield BorrowingSide(BorrowedBuild(owner, first), newer), served


def _forecast(belief: Belief, reach: Reach, by_rates: Floats, nodes: Ints) -> tuple[Floats, Floats]:
    """The chances of a failure, a pass and no verdict, by case and source: with the change, and without it."""
    weights = reach.scenarios[reach.class_of.flat[belief.first_of_case]] * by_rates[:, None]  # case, scenario, rates
    works, rates = reach.works(nodes), belief.rates
    fails_beyond = np.einsum("csr,sr->cs", weights, reach.fails_beyond) @ (1 - works)
    undecided = np.einsum("csr,sr->cs", weights, reach.undecided_beyond) @ (1 - works)
    broken, healthy = (
        np.array([fails, 1 - fails - undecided, undecided])
        for fails in (weights @ rate @ works + fails_beyond for rate in (rates.broken, rates.healthy))
    )
    return (healthy, broken) if belief.problem.fix else (broken, healthy)


def _bits(mass: Floats, changed: Floats, with_change: Floats, without: Floats) -> Floats:
    """The mutual information between a run's result and the culprit. `changed` is the part of `mass` that it has."""
    total = float(mass.sum()) + 1e-300
    unchanged = mass - changed
    result = (changed * with_change + unchanged * without).sum(axis=1) / total
    noise = (changed * _entropy(with_change) + unchanged * _entropy(without)).sum(axis=0)
    bits: Floats = total * _entropy(result) - noise
    return bits


def _entropy(chances: Floats) -> Floats:
    bits: Floats = -(chances * np.log2(np.maximum(chances, 1e-12))).sum(axis=0)
    return bits
