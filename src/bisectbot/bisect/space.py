"""A range of commits, as a space to search."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from ..builds.environments import records
from ..builds.recipe import unmade_layers
from ..engine.build_catalog import BuildCatalog
from ..engine.marks import Mark, marks_in, skipped_commits
from ..engine.rules import Rules
from ..engine.space import Evidence, Space
from ..history.ranges import Range, range_between
from ..history.repository import Repository
from ..model.observations import JournalEntry, Observation
from ..model.request import Request
from ..model.variants import Job, Purpose, Variant
from ..probe.experiment import Experiment
from ..stats.graph import Graph, depth_first_order
from ..stats.model import BorrowedBuild, Costs, Phase, Problem, Step
from ..text import plural
from .changes import Change, patched
from .costs import Prices
from .prior.guidance import Guidance, learnt_by_borrowing


def graph_of(span: Range) -> tuple[Graph, Sequence[str], dict[str, Any]]:
    """With each node's commit, and the fields of `Problem` for the ends."""
    shas = depth_first_order(span.parents, [span.old, span.new])
    node = {sha: number for number, sha in enumerate(shas)}
    shape = {
        "good": node[span.good],
        "bad": node[span.bad],
        "fix": span.fix,
        "bases": frozenset(node[sha] for sha in span.bases),
        "merge_bases": tuple(node[sha] for sha in span.merge_bases),
    }
    return Graph([[node[parent] for parent in span.parents[sha]] for sha in shas]), shas, shape


class CommitSpace(Space):
    """Each node is named by its commit's hash."""

    def __init__(
        self,
        request: Request,
        rules: Rules,
        repository: Repository,
        builds: BuildCatalog,
        experiment: Experiment,
        span: Range,
        base: Variant | None = None,
        carried: Sequence[Change] = (),
    ) -> None:
        """Each commit runs as `base` does, with those of the carried changes that apply to it."""
        self.request = request
        self.repository = repository
        self.builds = builds
        self.experiment = experiment
        self.base = base or Variant(source="", builds=request.builds)
        self.carried = tuple(carried)
        self._asked_for = {change.name for change in self.carried[: len(request.patch)]}
        self._variants: dict[int, Variant] = {}
        graph, shas, shape = graph_of(span)
        self.span, self.parents = span, {sha: span.parents[sha] for sha in shas}
        super().__init__(rules, graph, shas, **shape)

    @cached_property
    def prices(self) -> Prices:
        return Prices(self.builds, self.parents, self.base, self.request.jobs)

    @cached_property
    def guidance(self) -> Guidance:
        return Guidance(self)

    def guided_problem(self, evidence: Evidence) -> Problem:
        return self.guidance.problem(evidence)

    def run_for(self, step: Step) -> tuple[Variant, Purpose]:
        if step.phase is Phase.TRACE:
            return self.variant(step.node).but(traced=True), Purpose(kind="trace")
        if not step.borrowed_build:
            return super().run_for(step)
        donor = self.variant(step.borrowed_build.owner).commit
        environment = None if step.borrowed_build.first_layer else donor
        return self.variant(step.node).but(environment=environment, native=donor), Purpose(kind="borrowed")

    def hint_of(self, run: Job | JournalEntry) -> Step | None:
        variant = run.variant
        if not run.purpose.is_a_hint or run.purpose.suspect:  # the latter guides a check
            return None
        if (node := self.node_of(variant.but(environment=None, native=None, traced=False))) is None:
            return None
        if variant.traced:
            return Step(node, Phase.TRACE) if node == self.problem.bad else None
        # A donor has had a run of its own, so its variant is known.
        donors = (donor for donor, own in list(self._variants.items()) if own.commit == variant.native)
        borrowed_build = next(
            (BorrowedBuild(donor, first_layer=int(variant.environment is None)) for donor in donors), None
        )
        return Step(node, Phase.SEARCH, borrowed_build=borrowed_build) if borrowed_build else None

    def variant(self, node: int) -> Variant:
        if node not in self._variants:
            plain = self.base.but(source=self.names[node])
            self._variants[node] = patched(self.repository, plain, self.carried)
        return self._variants[node]

    def over(self, span: Range, also: Sequence[Change] = (), base: Variant | None = None) -> "CommitSpace":
        """The same search over another range, with more changes carried, or with each commit run another way."""
        parts = self.request, self.rules, self.repository, self.builds, self.experiment
        return CommitSpace(*parts, span, base or self.base, (*self.carried, *also))

    def starting_at(self, old: str, also: Sequence[Change] = ()) -> "CommitSpace":
        """The rest of the range, from this commit on."""
        ends = (self.span.good, old) if self.span.fix else (old, self.span.bad)
        return self.over(range_between(self.repository, *ends), also)

    @cached_property
    def skipped(self) -> dict[int, Mark]:
        commits = skipped_commits(self.repository, self.request.skip) - {self.span.good, self.span.bad}
        return {self.nodes[sha]: "skip" for sha in commits if sha in self.nodes}

    def marks(self, entries: Sequence[JournalEntry]) -> Mapping[int, Mark]:
        found = dict(self.skipped)
        for sha, mark in marks_in(entries).items():
            node = self.nodes.get(sha)
            if node is None or sha == self.span.bad or (sha == self.span.good and mark != "good"):
                continue
            # A verdict was on the commit as the person had it, without any patch that the search has added.
            if mark == "skip" or {patch.name for patch in self.variant(node).patches} <= self._asked_for:
                found[node] = mark
        return found

    def node_of(self, variant: Variant) -> int | None:
        node = self.nodes.get(variant.source)
        return node if node is not None and variant == self.variant(node) else None

    def costs(self, evidence: Evidence) -> Costs:
        return self.prices.costs(evidence)

    def progress(self, evidence: Evidence, step: Step) -> dict[str, Any]:
        count = min(evidence.search.commits_left, self.span.size)
        stage = "testing the ends" if step.phase is Phase.ENDS else f"searching: {plural(count, 'commit')} left"
        if step.phase is Phase.TRACE:
            stage = "tracing which code the probe runs"
        return {
            "suspects": () if step.phase is Phase.ENDS else self.guidance.leading_suspects(evidence),
            "likely": self.guidance.likely_culprit(evidence),
            "learnt": learnt_by_borrowing(evidence.search),
            "stage": stage if step.suspect is None else f"confirming {self.names[step.suspect][:9]}",
            "size": self.span.size,
            "left": count,
            "span": evidence.search.span_left,
            # Until a run has been timed, any figure would be a guess.
            "seconds_to_go": self.prices.estimate(evidence).seconds if evidence.steps else None,
        }

    def known_untestable(self, entries: Sequence[JournalEntry]) -> Mapping[int, Observation]:
        """Untried commits that need a build that has failed. It may have failed for a file that is no input,
        so unless a compiler named one, that takes failures at two commits."""
        builds, mode = self.builds, self.base.builds
        failures = defaultdict(list)
        own = [entry for entry in entries if self.step_of(entry)]
        for entry in own:
            if entry.observation.broken_entry:
                failures[entry.observation.broken_entry].append(entry.observation)
        broken = {
            key: seen[0]
            for key, seen in failures.items()
            if seen[0].surely_broken or len({one.commit for one in seen}) > 1
        }
        unresolved = records.known_failures()  # by `plan --resolve`
        if not broken and not unresolved and mode != "wheels" and not builds.uses_images:
            return {}
        ready, keys = builds.ready(), builds.keys(self.parents, self.base.settings)
        causes = {
            needed: broken[key]
            for needed in set(keys.values())
            for _, key in unmade_layers(needed, mode, ready)
            if key in broken
        }
        found = {sha: causes[needed] for sha, needed in keys.items() if needed in causes}
        for sha in (sha for sha in keys if sha not in found and keys[sha].environment in unresolved):
            found[sha] = Observation(commit=sha, untestable=unresolved[str(keys[sha].environment)])
        found |= {sha: Observation(commit=sha, untestable=own.lacks) for sha, own in keys.items() if own.lacks}
        if mode == "wheels":
            reason = "no wheel has its native inputs"
            found |= {sha: Observation(commit=sha, untestable=reason) for sha in keys if not keys[sha].wheel}
        tried = {entry.variant.source for entry in own} | {self.span.good, self.span.bad}
        untried = {self.nodes[sha]: seen for sha, seen in found.items() if sha not in tried}
        if not self.carried:
            return untried
        # A patch that changes what is built may well mend it.
        return {
            node: seen for node, seen in untried.items() if builds.keys_of(self.variant(node)) == keys[self.names[node]]
        }
