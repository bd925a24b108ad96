"""A commit that has been proved against its parents, and what a further check of it can find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...builds.cache import Kind
from ...engine.linear_space import Arm
from ...engine.loop import Loop
from ...engine.marks import Mark
from ...engine.space import Evidence
from ...engine.trials import TrialResult, Trials
from ...history.lines import descendants
from ...model.results import Cause, Check, CheckState, Earlier
from ...model.variants import Variant
from ...stats.model import Conclusion, Ending, Phase, Step, Verdict
from ..space import CommitSpace

# A few lucky passes at a later commit would send the search on from a commit that isn't good.
_SURE_IT_ENDED = 0.999
_SLOW_BUILD = 120.0  # seconds
MAKE_THEM_TESTABLE = "Make those commits testable, for example with `--patch`, or read them."


class Suspect:
    def __init__(self, loop: Loop, space: CommitSpace, evidence: Evidence, conclusion: Conclusion) -> None:
        """Of a range, the suspect is the first testable commit after it, and its parents the last ones before."""
        assert conclusion.after is not None
        self.evidence, self.space, self.span = evidence, space, space.span
        self.repository, self.builds = space.repository, space.builds
        self.sha, self.parents = space.names[conclusion.after], [space.names[node] for node in conclusion.before]
        self.is_named, self.share = conclusion.ending is Ending.CULPRIT, conclusion.share
        self.label = loop.journal.commit(self.sha).label
        self.trials = Trials(loop, evidence, conclusion.after, f"checking {self.sha[:9]}: {{arm}}")

    def variant(self, sha: str) -> Variant:
        """As the search ran it."""
        return self.space.variant(self.space.nodes[sha])

    def mark_on(self, sha: str) -> Mark | None:
        return self.evidence.marks.get(self.space.nodes.get(sha, -1))

    @property
    def pair_that_ran(self) -> list[str]:
        """It and its parents, but for those that a person judged, on a build and a machine of their own."""
        return [sha for sha in (self.sha, *self.parents) if not self.mark_on(sha)]

    @cached_property
    def later(self) -> dict[str, list[str]]:
        """Its descendants in the range, each with its parents."""
        return descendants(self.repository, self.sha, self.span.new)

    def seen_with_the_change(self) -> set[str]:
        """The commits at which a run has gone as the suspect's do."""
        like_it = Verdict.FAIL if self.should_fail(self.sha) else Verdict.PASS
        verdict, entries = self.trials.judge().verdict, self.evidence.valid(self.trials.journal.entries)
        runs = (one for one in entries if one.purpose.is_a_run and not one.purpose.is_a_hint)
        own = (one for one in runs if self.space.node_of(one.variant) is not None)
        return {one.variant.source for one in own if verdict(one.observation) is like_it}

    @property
    def comes_and_goes(self) -> bool:
        """Whether a broken commit has both passed and failed. A healthy one's accidents can't fake a cure."""
        tally, graph = self.evidence.search.tally, self.space.problem.graph
        mixed = ((tally.fails > 0) & (tally.passes > 0)).nonzero()[0].tolist()
        own = self.space.nodes[self.sha]
        if self.span.fix:  # there a cure is a failure, which an accident can fake
            return len(mixed) > 0
        return any(graph.ancestors(node)[own] for node in mixed)

    def state_if_undone(self, arm: Arm) -> TrialResult:
        """For a steady bug one run shows a cure. For another, a few lucky passes would pin it on the suspect."""
        if self.comes_and_goes:
            return self.trials.state_of(arm, max(self.trials.confidence, _SURE_IT_ENDED))
        return self.trials.state_of(arm, expected=self.span.fix)

    @property
    def carries_our_revert(self) -> bool:
        reverts = {change.name for change in self.space.carried if change.undoes}
        return any(patch.name in reverts for patch in self.variant(self.sha).patches)

    @cached_property
    def ran(self) -> Mapping[str, Sequence[str]]:
        """The functions that ran in each file, if the search made a trace."""
        traces = (seen for step, seen in self.evidence.hints if step.phase is Phase.TRACE)
        return next((seen.ran for seen in traces if self.evidence.verdict_of_a_hint(seen) is Verdict.FAIL), {})

    def is_idle(self, path: str) -> bool:
        return bool(self.ran) and path.endswith((".py", ".md")) and path not in self.ran

    @property
    def width(self) -> int:
        """How many runs can go at once."""
        return max(1, self.trials.loop.executor.capacity(self.variant(self.sha)))

    @property
    def builds_are_slow(self) -> bool:
        return self.builds.seconds_to_make(Kind.BUILD) > _SLOW_BUILD

    def takes_a_slow_build(self, variant: Variant) -> bool:
        if self.trials.has_run(variant):
            return False
        return sum(map(self.builds.seconds_to_make, self.builds.unmade(variant))) > _SLOW_BUILD

    def kinds_of_build(self, sha: str) -> set[str]:
        return {seen.built_from for seen in self.evidence.at(self.space.nodes[sha]) if seen.built_from}

    def has_the_change(self, sha: str) -> bool | None:
        """Whether a later commit behaves as the suspect does. None if it can't be tested."""
        arm, fails = Arm("a later commit", self.variant(sha)), self.should_fail(self.sha)
        if mark := self.mark_on(sha):
            return None if mark == "skip" else (mark == "bad") == fails
        broken = self.trials.state_of(arm, max(self.trials.confidence, _SURE_IT_ENDED), expected=fails).broken
        return None if broken is None else broken == fails

    def on_a_borrowed_build(self, sha: str) -> Variant | None:
        """A later commit's source on a build that is known not to carry the change itself."""
        borrowed_build = self.evidence.search.sound_borrowed_build
        return (
            self.space.run_for(Step(self.space.nodes[sha], Phase.SEARCH, borrowed_build=borrowed_build))[0]
            if borrowed_build
            else None
        )

    def should_fail(self, sha: str) -> bool:
        """Of itself and its parents, if it is to blame."""
        return (sha == self.sha) != self.span.fix


@dataclass(frozen=True)
class CheckResult:
    name: str
    state: CheckState
    detail: str
    acquits: bool = False  # the commit must not be named
    causes: tuple[Cause, ...] = ()
    advice: tuple[str, ...] = ()
    summary: str = ""  # a sentence to follow the culprit's name
    confidence: float = 0.0  # in the causes, if it acquits
    patches: tuple[str, ...] | None = None  # with which it was proved, if not those of the search
    other_candidates: tuple[str, ...] = ()
    search_again: CommitSpace | None = None  # the suspect is dropped, and this is searched instead
    is_last: bool = False  # the other checks would mislead
    earlier: tuple[Earlier, ...] = ()  # what the dropped suspect did
    at_most: float = 1.0  # the confidence that a name can have, given what this check left open
    cut_short: bool = False  # by the budget

    @property
    def check(self) -> Check:
        return Check(name=self.name, state=self.state, detail=self.detail)


def in_doubt(suspect: Suspect, name: str, detail: str, **fields: Any) -> CheckResult:
    """Another commit may be the cause. That takes a name back, and is only noted for a range."""
    state: CheckState = "contradicted" if suspect.is_named else "noted"
    return CheckResult(name, state, detail, acquits=suspect.is_named, **fields)
