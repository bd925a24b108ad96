"""The chance that each node is the culprit, or that none is, with the failure rates learnt along the way."""

from functools import cached_property

import numpy as np

from .graph import Floats, Ints
from .model import Problem
from .rates import EVERYWHERE, FAILURES, MEASUREMENTS, Rates, log_sum, normalised
from .tally import Tally

_PRIOR_OF_NO_CULPRIT = 0.15
# One pass rules out earlier nodes by this factor if the bug shows in two runs of three. For a rarer bug it takes more.
_FITS_WORSE = 3


class Belief:
    def __init__(self, problem: Problem, tally: Tally) -> None:
        self.problem = problem
        self.tally = tally
        self._rates = MEASUREMENTS if problem.metric else FAILURES
        total = np.array([tally.fails.sum(), tally.passes.sum()])

        # Nodes that split the samples alike have one likelihood, so the work follows the samples, not the commits.
        base = int(total[1]) + 1
        splits, self._split_of = np.unique(
            problem.graph.sum_over_descendants(tally.fails * base + tally.passes), return_inverse=True
        )
        changed = np.stack(np.divmod(splits, base), axis=1)
        sides = [total - changed, changed] if problem.fix else [changed, total - changed]
        self._counts: Floats = np.concatenate(sides, axis=1).astype(float)
        joint = self._rates.log_joint(self._counts)
        flat_joint = EVERYWHERE.log_joint(np.array([*total, 0, 0], dtype=float))

        with np.errstate(divide="ignore"):
            logs = log_sum(joint)[self._split_of] + np.log(problem.prior * (1 - _PRIOR_OF_NO_CULPRIT))
        self._log_likelihood = log_sum(joint)[self._split_of]
        chances = normalised(np.append(logs, log_sum(flat_joint) + np.log(_PRIOR_OF_NO_CULPRIT)))
        self.culprit: Floats = chances[:-1]
        self.no_culprit = float(chances[-1])

        # The expected failure rates, if each node in turn is the culprit.
        grid_weights = normalised(joint)
        self.broken_rate: Floats = (grid_weights @ self._rates.broken)[self._split_of]
        self.healthy_rate: Floats = (grid_weights @ self._rates.healthy)[self._split_of]
        self.flat_rate = float(normalised(flat_joint) @ EVERYWHERE.broken)

    def rates_if(self, culprit: int) -> Rates:
        return self._rates.given(self._counts[self._split_of[culprit]])

    def average(self, by_culprit: Floats) -> float:
        return float(np.average(by_culprit, weights=self.culprit + 1e-300))

    @cached_property
    def leaders(self) -> Ints:
        """The likeliest set of nodes that no testable node tells apart: one node, unless some are untestable."""
        if not self.tally.given_up.any():
            return np.array([self.culprit.argmax()])
        # Equal sums of random 40-bit marks mean equal sets of testable descendants.
        marks = np.random.default_rng(0).integers(1, 2**40, self.problem.graph.size) * ~self.tally.given_up
        _, group_of = np.unique(self.problem.graph.sum_over_descendants(marks), return_inverse=True)
        best = np.bincount(group_of, self.culprit).argmax()
        return np.flatnonzero((group_of == best) & (self.problem.prior > 0))

    @property
    def lead(self) -> float:
        return float(self.culprit[self.leaders].sum())

    @cached_property
    def still_possible(self) -> Ints:
        """The nodes that fit the runs about as well as any does. For a steady bug, those that git bisect has left."""
        fit = np.where(self.problem.prior > 0, self._log_likelihood, -np.inf)
        return np.flatnonzero(fit >= fit.max() - np.log(_FITS_WORSE))

    def likeliest(self, share: float) -> Ints:
        """The fewest nodes that hold this share of the belief in a culprit, likeliest first."""
        order = np.argsort(-self.culprit, kind="stable")
        held = np.cumsum(self.culprit[order])
        return order[: np.searchsorted(held, share * held[-1]) + 1]
