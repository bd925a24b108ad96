"""The chance that each node is the culprit, or that none is, with the failure rates learnt along the way."""

from functools import cached_property

import numpy as np

from .borrowing import BorrowedRuns
from .graph import Floats, Ints
from .model import Problem
from .rates import EVERYWHERE, Rates, log_sum, normalised, rates_for
from .tally import Tally

_PRIOR_OF_NO_CULPRIT = 0.15
_PRIOR_IF_MARKED_GOOD = 1e-9  # a person has seen a commit that doesn't fail as the bad end does
# One pass rules out earlier nodes by this factor if the bug shows in two runs of three. For a rarer bug it takes more.
_FITS_WORSE = 3


class Belief:
    """Hypotheses that expect the same of every run form one case, so the work follows the runs, not the commits."""

    def __init__(
        self, problem: Problem, tally: Tally, borrowed: BorrowedRuns | None = None, prior: Floats | None = None
    ) -> None:
        self.problem, self.tally, self.borrowed, self.rates = problem, tally, borrowed, rates_for(problem)
        total = np.array([tally.fails.sum(), tally.passes.sum()])
        base = int(total[1]) + 1
        splits, self._split_of = np.unique(
            problem.graph.sum_over_descendants(tally.fails * base + tally.passes), return_inverse=True
        )
        changed = np.stack(np.divmod(splits, base), axis=1)
        sides = [total - changed, changed] if problem.fix else [changed, total - changed]
        self._counts: Floats = np.concatenate(sides, axis=1).astype(float)
        joint = self.rates.log_joint(self._counts)
        flat_joint = EVERYWHERE.log_joint(np.array([*total, 0, 0], dtype=float))

        # From here on, a hypothesis is a part and a node. Without borrowing, parts aren't told apart.
        self._prior = np.atleast_2d(problem.prior if prior is None else prior)
        self.case_of: Ints = self._split_of[None]
        if borrowed:
            self._prior = self._prior * borrowed.part_prior
            pairs = borrowed.class_of * len(splits) + self._split_of
            cases, self.first_of_case, case_of = np.unique(pairs, return_index=True, return_inverse=True)
            self.case_of = case_of.reshape(self._prior.shape)
            class_of_case, split_of_case = np.divmod(cases, len(splits))
            joint = joint[split_of_case] + borrowed.log_likelihood[class_of_case]
            flat_joint += borrowed.log_likelihood_if_none

        self._log_likelihood = log_sum(joint)[self.case_of]
        with np.errstate(divide="ignore"):
            logs = self._log_likelihood + np.log(self._prior * (1 - _PRIOR_OF_NO_CULPRIT))
        no_culprit = _PRIOR_IF_MARKED_GOOD if problem.fix in problem.marks.values() else _PRIOR_OF_NO_CULPRIT
        chances = normalised(np.append(logs, log_sum(flat_joint) + np.log(no_culprit)))
        self.by_part: Floats = chances[:-1].reshape(logs.shape)
        self.culprit: Floats = self.by_part.sum(axis=0)
        self.no_culprit = float(chances[-1])

        # The expected failure rates, if each node in turn is the culprit.
        self.rates_by_case = normalised(joint)
        likeliest = self.case_of[logs.argmax(axis=0), np.arange(problem.graph.size)] if borrowed else self._split_of
        self.broken_rate: Floats = (self.rates_by_case @ self.rates.broken)[likeliest]
        self.healthy_rate: Floats = (self.rates_by_case @ self.rates.healthy)[likeliest]
        self.flat_rate = float(normalised(flat_joint) @ EVERYWHERE.broken)

    def rates_if(self, culprit: int) -> Rates:
        """Learnt from the nodes' own runs."""
        return self.rates.given(self._counts[self._split_of[culprit]])

    def steady_if(self, culprit: int) -> bool:
        """Whether every broken node has always failed, and every healthy one passed."""
        _, broken_passes, healthy_fails, _ = self._counts[self._split_of[culprit]]
        return not broken_passes and not healthy_fails

    def average(self, by_culprit: Floats) -> float:
        return float(np.average(by_culprit, weights=self.culprit + 1e-300))

    @cached_property
    def leaders(self) -> Ints:
        """The likeliest set of nodes that no testable node tells apart: one node, unless some are untestable."""
        if not self.tally.given_up.any():
            return np.array([self.culprit.argmax()])
        _, group_of = self.problem.graph.told_apart_by(~self.tally.given_up)
        best = np.bincount(group_of, self.culprit).argmax()
        return np.flatnonzero((group_of == best) & (self.problem.prior > 0))

    @property
    def lead(self) -> float:
        return float(self.culprit[self.leaders].sum())

    @cached_property
    def still_possible(self) -> Ints:
        """The nodes that fit the runs about as well as any does. For a steady bug, those that git bisect has left."""
        fit = np.where(self._prior > 0, self._log_likelihood, -np.inf).max(axis=0)
        return np.flatnonzero(fit >= fit.max() - np.log(_FITS_WORSE))

    def likeliest(self, share: float) -> Ints:
        """The fewest nodes that hold this share of the belief in a culprit, likeliest first."""
        order = np.argsort(-self.culprit, kind="stable")
        held = np.cumsum(self.culprit[order])
        return order[: np.searchsorted(held, share * held[-1]) + 1]
