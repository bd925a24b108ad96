"""What borrowed runs say about the culprit.

Such a run has one node's source on the environment or the build of another node, its owner. Two
things stand between it and a verdict on the first node:

- The change may lie in a part that was borrowed. Then the run behaves as the owner does. So each
  hypothesis is a node and a part: 0 for its source, or 1 + the number of a layer that it changes.
- The source may not fit the build. Each borrowed build is taken to work up to some distance from
  its owner, which is counted in changes to the borrowed layers. Beyond that it may fail in another
  way, fail as the bug does, or pass.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .graph import Floats, Ints, Mask
from .model import BorrowedBuild, Problem, Sample, Verdict
from .rates import EVERYWHERE, Rates, log_sum, normalised, rates_for
from .tally import Tally

# Of the culprits that change a layer, the share whose bug lies in their source all the same.
_IN_THE_SOURCE = 0.3
# The chance that a borrowed build works at any distance. Older source on a newer build gave the
# right verdict at twelve of twelve commits of vLLM; newer source on an older build at three.
_ALWAYS_WORKS = {False: 0.8, True: 0.5}
# How a mixture misbehaves: in another way, as a broken commit, by failing always, as a healthy commit, or erratically.
_MISBEHAVIOURS = np.array([0.68, 0.11, 0.08, 0.1, 0.03])
_NO_VERDICT = np.array([0.98, 0.05, 0.05, 0.05, 0.3])  # the chance of that, for each of them
_NO_VERDICT_IF_SOUND = 0.05
# However much the borrowed runs agree, this much doubt remains: they may mislead in a way that isn't modelled.
_WORTHLESS = 0.005


@dataclass(frozen=True)
class BorrowingSide:
    """A borrowed build, to sources that are all older or all newer than its owner."""

    borrowed_build: BorrowedBuild
    newer: bool


class Reach:
    """How far a borrowed build works on one side: in scenario j, at the first j distances tried."""

    def __init__(self, problem: Problem, side: BorrowingSide, runs: Sequence[Sample]) -> None:
        self._problem, self._side, rates = problem, side, rates_for(problem)
        sources = np.array([run.step.node for run in runs], dtype=np.int64)
        working = self._prior_of_working(sources)
        self._bounds = np.concatenate([[1.0], np.unique(working)[::-1], [0.0]])
        self._within = (working[:, None] >= self._bounds[:-1]).astype(float)  # by run and scenario
        self._fails, self._passes = (
            np.array([run.verdict is verdict for run in runs], dtype=float) for verdict in (Verdict.FAIL, Verdict.PASS)
        )

        # Hypotheses that expect the same of every run form one class. The last two follow the owner.
        first, by_source = problem.graph.told_apart_by(np.bincount(sources, minlength=problem.graph.size) > 0)
        by_owner = len(first) + problem.graph.ancestors(side.borrowed_build.owner)
        parts = range(1 + len(problem.borrowable))
        self.class_of: Ints = np.array(
            [by_owner if part > side.borrowed_build.first_layer else by_source for part in parts]
        )
        changed = np.array([[*problem.graph.ancestors(node)[first], False, True] for node in sources.tolist()], bool)
        broken = np.logical_xor(changed.reshape(-1, len(first) + 2).T, problem.fix)

        joint, self.fails_beyond, self.undecided_beyond = self._log_joint(broken, rates)
        self.log_likelihood = log_sum(joint, axis=1)  # by class and rates
        self.scenarios = normalised(joint, axis=1)  # by class, scenario and rates
        self.log_likelihood_if_none = log_sum(self._log_joint(np.ones((1, len(runs)), bool), EVERYWHERE)[0][0], axis=0)
        # A source that is broken spoils its mixtures, and its neighbours are likely to be broken too.
        self.chance_of_a_verdict = Tally(problem.graph.size, runs).chance_testable()

    def works(self, sources: Ints) -> Floats:
        """By scenario and source: the chance that the borrowed build reaches that far."""
        nearest, furthest = self._bounds[:-1, None], self._bounds[1:, None]
        share: Floats = (self._prior_of_working(sources) - furthest) / (nearest - furthest)
        return share.clip(0, 1)

    def _prior_of_working(self, sources: Ints) -> Floats:
        borrowed_build, always = self._side.borrowed_build, _ALWAYS_WORKS[self._side.newer]
        position = self._problem.changes_so_far[borrowed_build.first_layer]
        distance = np.maximum(np.abs(position[sources] - position[borrowed_build.owner]), 1)
        chance: Floats = always + (1 - always) / (1 + distance / max(1.0, position.max() / 4))
        return chance

    def _log_joint(self, broken: Mask, rates: Rates) -> tuple[Floats, Floats, Floats]:
        """By class, scenario and rates. Then, by the last two, the chances of a failure and of no verdict beyond it."""
        within, results = self._within, (self._fails, self._passes)
        undecided = 1 - self._fails - self._passes
        counts = np.stack([(state * result) @ within for state in (broken, ~broken) for result in results], axis=-1)
        no_verdict = np.log(np.where(undecided, _NO_VERDICT_IF_SOUND, 1 - _NO_VERDICT_IF_SOUND)) @ within
        sound = rates.log_likelihood(counts) + (no_verdict + np.log(-np.diff(self._bounds)))[:, None]

        rate = np.stack(
            np.broadcast_arrays(0.5, rates.broken, 0.999, rates.healthy, 0.5), axis=-1
        )  # by misbehaviour too
        chances = np.broadcast_arrays((1 - _NO_VERDICT) * rate, (1 - _NO_VERDICT) * (1 - rate), _NO_VERDICT)
        beyond = np.array([*results, undecided]) @ (1 - within)
        unsound = np.tensordot(beyond.T, np.log(chances), 1) + np.log(_MISBEHAVIOURS)
        how = normalised(unsound)
        return sound + log_sum(unsound), (how * chances[0]).sum(axis=-1), how @ _NO_VERDICT


# From one decision to the next, only one side gains a run.
_reach = lru_cache(maxsize=24)(Reach)


class BorrowedRuns:
    def __init__(self, problem: Problem, samples: Sequence[Sample]) -> None:
        self.problem, self.samples, rates = problem, samples, rates_for(problem)
        changes = problem.layer_changes
        in_layers = (1 - _IN_THE_SOURCE) * changes / np.maximum(changes.sum(axis=0), 1)
        self.part_prior: Floats = np.vstack([1 - in_layers.sum(axis=0), in_layers])  # by part and node
        by_side = defaultdict(list)
        for sample in samples:
            assert sample.step.borrowed_build
            by_side[sample.step.borrowed_build, sample.step.node > sample.step.borrowed_build.owner].append(sample)
        self.reaches = {
            BorrowingSide(*side): _reach(problem, BorrowingSide(*side), tuple(runs)) for side, runs in by_side.items()
        }
        reaches = self.reaches.values()

        # Equal sums of random marks mean the same part, and the same class on every side.
        marks = np.random.default_rng(0).integers(1, 2**40, len(reaches))
        sums = np.indices(self.part_prior.shape)[0] + sum(map(np.multiply, marks, (one.class_of for one in reaches)))
        _, first, class_of = np.unique(sums, return_index=True, return_inverse=True)
        self.class_of: Ints = class_of.reshape(sums.shape)  # by part and node
        sound = np.zeros((len(first), len(rates.weights)))
        sound += sum(reach.log_likelihood[reach.class_of.flat[first]] for reach in reaches)

        prior = np.bincount(class_of.ravel(), (self.part_prior * problem.prior).ravel())
        floor = np.log(_WORTHLESS) + log_sum((sound + np.log(np.outer(prior, rates.weights) + 1e-300)).ravel())
        self.log_likelihood: Floats = np.logaddexp(sound, floor)  # by class and rates
        self.log_likelihood_if_none = np.logaddexp(sum(reach.log_likelihood_if_none for reach in reaches), floor)
        self.worth_something: Floats = np.exp(sound - self.log_likelihood)

    def reach(self, side: BorrowingSide) -> Reach:
        return self.reaches.get(side) or _reach(self.problem, side, ())
