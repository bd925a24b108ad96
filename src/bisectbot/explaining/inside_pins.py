"""A culprit that moves a pin: search the pinned project's commits, with everything else held still."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..bisect.checks.pins import PinMove, repinned
from ..bisect.result import proof_checks, stretches_of
from ..bisect.space import graph_of
from ..builds.cache import Kind
from ..engine.journal import describe_commit
from ..engine.result import MORE_BUDGET, MOST_DESCRIBED, Explanation, explain, result_of
from ..engine.searching import search
from ..engine.space import Evidence, Space
from ..errors import MachineFault, Mistake
from ..history.ranges import Range, range_between
from ..history.repository import Repository
from ..model.results import Check, Result
from ..model.variants import Variant
from ..stats.model import Conclusion, Costs, Ending, Layer, Step
from ..text import plural
from .culprit import Culprit


@dataclass(frozen=True)
class Inside:
    check: Check
    result: Result | None = None


class PinSpace(Space):
    """Each node is a commit of the pinned project. Its variant is `moved`, with the pin set to that commit."""

    end = "pin"

    def __init__(self, culprit: Culprit, moved: Variant, move: PinMove, project: Repository) -> None:
        old, new = (_commit_of(project, source.revision) for source in (move.old, move.new))
        self.span: Range = range_between(project, *((new, old) if culprit.is_fix else (old, new)))
        graph, shas, shape = graph_of(self.span)
        super().__init__(culprit.rules, graph, shas, **shape)
        self.series, self.name, self.project = f"inside {move.name}", move.name, project
        self._culprit, self._moved, self._move = culprit, moved, move
        self._revisions = {old: move.old.revision}  # as written, so that this end can use the parent's build
        self._variants = {self.nodes[new]: moved}

    def variant(self, node: int) -> Variant:
        if node not in self._variants:
            sha = self.names[node]
            commit = repinned(self._culprit.repository, self._moved.commit, self._move, self._revisions.get(sha, sha))
            self._variants[node] = self._culprit.patched(self._moved, f"{self.name} at {sha}", commit)
        return self._variants[node]

    def node_of(self, variant: Variant) -> int | None:
        ends = {self.variant(end): end for end in (self.problem.good, self.problem.bad)}
        named = variant.patches[-1].name.rpartition(" ")[2] if variant.patches else ""
        node = ends.get(variant, self.nodes.get(named))
        return node if node is not None and variant == self.variant(node) else None

    def label(self, node: int) -> str:
        return f"{self.name} at {self.names[node][:9]}"

    def costs(self, evidence: Evidence) -> Costs:
        builds = np.full(len(self.names), self._culprit.builds.seconds_to_make(Kind.BUILD))
        builds[[step.node for step, _ in evidence.steps]] = 0
        return Costs(evidence.probe_seconds, [Layer(np.arange(len(builds)), builds)])

    def progress(self, evidence: Evidence, step: Step) -> dict[str, Any]:
        left = min(evidence.search.commits_left, self.span.size)
        stage = f"searching inside {self.name}: {plural(left, 'commit')} left"
        return {"stage": stage, "size": self.span.size, "left": left, "span": evidence.search.span_left}


def search_inside(culprit: Culprit, moved: Variant, move: PinMove) -> Inside:
    """`moved` has the new pin, and was seen to behave as the culprit does."""
    name, journal = f"inside {move.name}", culprit.loop.journal
    if not move.new.url or "${" in move.new.url:
        return Inside(Check(name=name, state="skipped", detail="the build files don't spell out its address"))
    try:
        project = Repository(move.new.url, journal.store.home.cache, journal.listener.notice)
        project.sync()
        space = PinSpace(culprit, moved, move, project)
    except (Mistake, MachineFault) as error:
        return Inside(Check(name=name, state="skipped", detail=f"its commits can't be had: {error}"))
    evidence, conclusion = search(space, culprit.loop)
    if conclusion.ending in (Ending.GOOD_FAILS, Ending.NOT_REPRODUCED):
        return Inside(Check(name=name, state="noted", detail="the old pin makes no difference, so it isn't the cause"))
    result = _result(culprit, space, evidence, conclusion)
    return Inside(Check(name=name, state="confirmed" if result.culprit else "noted", detail=result.summary), result)


def _commit_of(project: Repository, revision: str) -> str:
    name = revision.removeprefix("origin/")
    if not project.commit_id(name) and len(name) == 40:  # a pin can outlive the branch that it was on
        project.keep(name)
    if sha := project.commit_id(name):
        return sha
    raise Mistake(f"{project.name} has no '{revision}'.")


def _result(culprit: Culprit, space: PinSpace, evidence: Evidence, conclusion: Conclusion) -> Result:
    journal, span, project = culprit.loop.journal, space.span, space.project
    located = conclusion.ending in (Ending.CULPRIT, Ending.RANGE, Ending.BUDGET)
    candidates = [space.names[node] for node in conclusion.nodes if located]
    steps = [(step, entry) for entry in journal.entries if (step := space.step_of(entry))]
    described = [span.good, span.bad, *(space.names[step.node] for step, _ in steps), *candidates[:MOST_DESCRIBED]]
    commits = {
        sha: describe_commit(one).but(position=space.nodes[sha]) for sha, one in project.commits(described).items()
    }
    count = plural(len(candidates), "commit")
    match conclusion.ending:
        case Ending.CULPRIT:
            if_a_fix = "fixed it" if culprit.is_fix else "is a fix that was lost"  # the pin went back in time
            did = if_a_fix if span.fix else "is the first bad commit"
            explanation = Explanation("culprit", f"{commits[candidates[0]].label} {did}.")
        case Ending.RANGE:
            explanation = Explanation("range", f"Untestable commits hide the cause: it is one of {count}.")
        case Ending.BUDGET:
            explanation = Explanation("inconclusive", f"The budget ran out with {count} left.", (MORE_BUDGET,))
        case Ending.BEFORE_RANGE:
            summary = "The two pins are on different branches, and the good one's has a fix that the other lacks."
            explanation = Explanation("inconclusive", summary)
        case _:
            explanation = replace(explain(journal, evidence, conclusion), advice=())
    return result_of(
        journal,
        evidence,
        explanation,
        conclusion.confidence,
        kind="fix" if span.fix else "regression",
        culprit=candidates[0] if conclusion.ending is Ending.CULPRIT else None,
        candidates=candidates,
        ending=conclusion.ending,
        repository=project.name,
        good=span.good,
        bad=span.bad,
        command=f"bisectbot explain {culprit.result.id}",
        parents=[space.names[node] for node in conclusion.before],
        checks=proof_checks(evidence, conclusion),
        size=span.size,
        commits=commits,
        runs=[
            evidence.judge.run(entry).but(commit=space.names[step.node], phase=step.phase.value)
            for step, entry in steps
        ],
        stretches=[one.but(commit=space.names[one.first]) for one in stretches_of(evidence)],
    )
