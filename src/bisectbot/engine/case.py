"""A range of commits as the search's problem, and what the observations so far say about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..builds.recipe import layers_for
from ..history.ranges import Range
from ..observations import Entry, Observation
from ..search.decide import Search
from ..search.graph import Graph, depth_first_order
from ..search.model import Phase, Problem, Sample, Step, Verdict
from .request import Request
from .verdicts import Judge, timeout_for
from .workbench import Workbench


class Case:
    def __init__(self, bench: Workbench, request: Request, span: Range) -> None:
        self.bench, self.request, self.span = bench, request, span
        self.shas = depth_first_order(span.parents, [span.old, span.new])
        self.node = {sha: node for node, sha in enumerate(self.shas)}
        self.parents = {sha: span.parents[sha] for sha in self.shas}
        self.problem = Problem(
            Graph([[self.node[parent] for parent in parents] for parents in self.parents.values()]),
            good=self.node[span.good],
            bad=self.node[span.bad],
            fix=span.fix,
            bases=frozenset(self.node[sha] for sha in span.bases),
            merge_bases=tuple(self.node[sha] for sha in span.merge_bases),
            confidence=request.confidence,
            min_rate=request.min_rate,
            metric=bench.metric is not None,
        )

    @property
    def key(self) -> str:
        return self.bench.key(self.span.good, self.span.bad)

    def entry(self, step: Step, seen: Observation) -> Entry:
        return Entry(
            observation=seen, phase=step.phase, suspect=None if step.suspect is None else self.shas[step.suspect]
        )


class Evidence:
    """One moment of a case."""

    def __init__(self, case: Case, entries: Sequence[Entry]) -> None:
        self.case = case
        bench, span = case.bench, case.span
        self.entries = [
            entry for entry in entries if entry.phase in tuple(Phase) and entry.observation.commit in case.node
        ]
        everywhere = [entry.observation for entry in self.entries]
        judge = Judge.learn(case.request, case.problem.metric, self.at(span.bad), self.at(span.good), everywhere)
        samples = [
            Sample(
                Step(case.node[entry.observation.commit], Phase(entry.phase), case.node.get(entry.suspect or "")),
                judge.verdict(entry.observation),
                entry.observation.value,
            )
            for entry in self.entries
        ]
        self.unbuildable = self._sharing_a_broken_entry()
        samples += [
            Sample(Step(case.node[sha], Phase.SEARCH), Verdict.UNTESTABLE, tried=False) for sha in self.unbuildable
        ]
        self.search = Search(case.problem, samples)
        self.judge = replace(judge, scale=self.search.scale)
        self.timeout = timeout_for(case.request, self.at(span.good), bench.context.config.min_timeout)

    def at(self, sha: str) -> list[Observation]:
        return [entry.observation for entry in self.entries if entry.observation.commit == sha]

    def untestable(self) -> dict[str, Observation]:
        """For each commit that can't be tested, the observation that showed it."""
        latest = {entry.observation.commit: entry.observation for entry in self.entries} | self.unbuildable
        return {sha: seen for sha, seen in latest.items() if self.search.tally.blocked[self.case.node[sha]]}

    def _sharing_a_broken_entry(self) -> dict[str, Observation]:
        """Untried commits that need a build that has failed. It may have failed for a file that is no input,
        so unless a compiler named one, that takes failures at two commits."""
        bench, failures = self.case.bench, defaultdict(list)
        for entry in self.entries:
            if entry.observation.broken_entry:
                failures[entry.observation.broken_entry].append(entry.observation)
        broken = {
            key: seen[0]
            for key, seen in failures.items()
            if seen[0].surely_broken or len({one.commit for one in seen}) > 1
        }
        if not broken and bench.setup.builds != "wheels":
            return {}
        ready, keys = bench.runner.ready(), bench.recipe.keys(self.case.parents)
        causes = {}
        for own in set(keys.values()):
            for kind, key in layers_for(own, bench.setup.builds, ready):
                if key in broken and key not in ready[kind]:
                    causes[own] = broken[key]
        skipped = {entry.observation.commit for entry in self.entries} | {self.case.span.good, self.case.span.bad}
        found = {sha: causes[own] for sha, own in keys.items() if own in causes}
        if bench.setup.builds == "wheels":
            reason = "no wheel has its native inputs"
            found |= {sha: Observation(commit=sha, untestable=reason) for sha, own in keys.items() if not own.wheel}
        return {sha: seen for sha, seen in found.items() if sha not in skipped}
