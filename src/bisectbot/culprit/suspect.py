"""A commit that has been proved against its parents, and what a further check of it can find."""

from dataclasses import dataclass

from ..engine.loop import Loop
from ..engine.space import Evidence
from ..engine.trials import Trials
from ..history.ranges import Range
from ..results import Cause, Check, CheckState
from ..variants import Variant


class Suspect:
    def __init__(self, loop: Loop, evidence: Evidence, span: Range, node: int) -> None:
        self.evidence, self.span, self.space = evidence, span, evidence.space
        self.bench, self.sha = self.space.bench, self.space.names[node]
        self.parents = span.parents[self.sha]
        self.trials = Trials(loop, evidence, node, f"checking {self.sha[:9]}: {{arm}}")

    def variant(self, sha: str) -> Variant:
        """As the search ran it."""
        return self.space.variant(self.space.nodes[sha])

    def kinds_of_build(self, sha: str) -> set[str]:
        return {seen.built_from for seen in self.evidence.at(self.space.nodes[sha]) if seen.built_from}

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

    @property
    def check(self) -> Check:
        return Check(name=self.name, state=self.state, detail=self.detail)
