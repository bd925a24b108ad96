"""A commit that has been proved against its parents, and what a further check of it can find."""

from dataclasses import dataclass

from ...engine.linear_space import Arm
from ...engine.loop import Loop
from ...engine.marks import Mark
from ...engine.space import Evidence
from ...engine.trials import Trials
from ...model.results import Cause, Check, CheckState
from ...model.variants import Variant
from ...stats.model import Conclusion, Ending, Phase, Step
from ..space import CommitSpace

# A few lucky passes at a later commit would send the search on from a commit that isn't good.
_SURE_IT_ENDED = 0.999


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
        return self.evidence.marks.get(self.space.nodes[sha])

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
        loan = self.evidence.search.sound_loan
        return self.space.run_for(Step(self.space.nodes[sha], Phase.SEARCH, loan=loan))[0] if loan else None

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

    @property
    def check(self) -> Check:
        return Check(name=self.name, state=self.state, detail=self.detail)
