"""A named commit, as its search ran it, and the means to try changed versions of it."""

from ..bisect.space import CommitSpace
from ..engine.linear_space import Arm, LinearSpace
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.searching import search
from ..engine.space import Evidence
from ..engine.trials import Trials
from ..errors import Mistake
from ..model.observations import JournalEntry
from ..model.results import Result
from ..model.variants import Job, Patch, Variant
from ..stats.model import Ending, Phase, Step


class _Pair(LinearSpace):
    """The culprit and its parent, with the passing one first. All of a search's runs of them count."""

    def step_of(self, run: Job | JournalEntry) -> Step | None:
        node = self.node_of(run.variant)
        return super().step_of(run) or (Step(node, Phase.ENDS) if node is not None and run.purpose.is_search else None)


class Culprit:
    def __init__(self, loop: Loop, space: CommitSpace, result: Result) -> None:
        assert result.culprit
        self.loop, self.result, self.sha = loop, result, result.culprit
        self.request, self.rules, self.experiment = space.request, space.rules, space.experiment
        self.repository, self.builds = space.repository, space.builds
        self.is_fix = result.kind == "fix"  # then its effect is a pass
        self.itself, self.parent = (self._as_it_ran(space, sha) for sha in (self.sha, result.parents[0]))
        self.bad_end = self._as_it_ran(space, result.bad).but(settings=self.itself.settings)
        self.trials = Trials(loop, self._evidence(), 1, f"explaining {self.sha[:9]}: {{arm}}")

    def patched(self, base: Variant, name: str, commit: str) -> Variant:
        """`commit` was made from `base`. If it comes to the culprit or its parent, their runs count for it."""
        variant, known = base.but(patches=(*base.patches, Patch(name=name, result=commit))), (self.itself, self.parent)
        tree, *trees = self.repository.git(
            "rev-parse", *(f"{one.commit}^{{tree}}" for one in (variant, *known))
        ).split()
        alike = (one for one, own in zip(known, trees, strict=True) if own == tree)
        # The same requirements may resolve to other packages at another commit's date.
        keys_of = self.builds.keys_of
        return next((one for one in alike if keys_of(one).environment == keys_of(variant).environment), variant)

    def _as_it_ran(self, space: CommitSpace, sha: str) -> Variant:
        """The search may have come to carry patches, or to build each commit."""
        ran = [one for one in self.loop.journal.entries if one.variant.source == sha and one.purpose.is_search]
        proof = [one.variant for one in ran if (one.purpose.kind, one.purpose.suspect) == ("proof", self.sha)]
        return proof[-1] if proof else space.variant(space.nodes[sha])

    def _evidence(self) -> Evidence:
        """What the failure is, and how often it shows."""
        arms = [Arm("its parent", self.parent), Arm("the culprit", self.itself)][:: -1 if self.is_fix else 1]
        pair = _Pair(self.rules, arms, "the pair", f"comparing {self.sha[:9]} with its parent")
        evidence = Evidence(pair, self.loop.journal.entries)
        if not (evidence.at_good and evidence.at_bad):  # a person's mark stood in for runs
            evidence, conclusion = search(pair, self.loop)
            if conclusion.ending is Ending.BUDGET:
                raise OutOfBudgetError
            if conclusion.ending is not Ending.CULPRIT:
                raise Mistake(f"The probe doesn't tell {self.sha[:9]} from its parent, so it can't explain it.")
        return evidence
