"""What is being searched, and what the runs so far say about it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from ..model.failures import Error
from ..model.observations import JournalEntry, Observation
from ..model.variants import Job, Purpose, Variant
from ..stats.decide import Search
from ..stats.graph import Graph
from ..stats.model import Costs, Phase, Problem, Sample, Step, Verdict
from ..system.logs import read_tail
from .journal import runs_of
from .marks import SKIPPED, Mark
from .progress import Pace
from .rules import FIRST_LOOK, Rules
from .verdicts import Judge

_SECONDS_PER_CHECKOUT = 0.1
_LAST_OUTPUT = 4000  # bytes
_NEARLY = 0.99


class Space(ABC):
    """A graph of nodes, each with the variant that it stands for and the cost of testing it."""

    end = "end"  # what the user calls the good one and the bad one
    series = ""  # tells this space's runs from those of the other spaces in one journal

    def __init__(self, rules: Rules, graph: Graph, names: Sequence[str], **shape: Any) -> None:
        """`names` are the nodes', as stored. `shape` holds the fields of `Problem` for the ends and the prior."""
        self.rules = rules
        self.names = names
        self.nodes = {name: node for node, name in enumerate(names)}
        metric = rules.criterion.metric is not None
        self.problem = Problem(graph, confidence=rules.confidence, min_rate=rules.min_rate, metric=metric, **shape)

    @abstractmethod
    def variant(self, node: int) -> Variant: ...

    @abstractmethod
    def node_of(self, variant: Variant) -> int | None: ...

    @abstractmethod
    def costs(self, evidence: "Evidence") -> Costs: ...

    @abstractmethod
    def progress(self, evidence: "Evidence", step: Step) -> dict[str, Any]:
        """Fields of `Progress`, as this step starts."""

    def label(self, node: int) -> str:
        """For a node that its commit doesn't describe."""
        return ""

    def reference(self) -> tuple[Variant, Variant]:
        """The good and the bad variant, whose runs show what the failure is and how long a run takes."""
        return self.variant(self.problem.good), self.variant(self.problem.bad)

    def known_untestable(self, entries: Sequence[JournalEntry]) -> Mapping[int, Observation]:
        """Nodes that need no try, each with the observation that shows why."""
        return {}

    def marks(self, entries: Sequence[JournalEntry]) -> Mapping[int, Mark]:
        """What a person has said of some nodes."""
        return {}

    def guided_problem(self, evidence: "Evidence") -> Problem:
        """The problem, with a prior and what may be borrowed."""
        return self.problem

    def hint_of(self, run: Job | JournalEntry) -> Step | None:
        """Like `step_of`, for a borrowed or a traced run."""
        return None

    def run_for(self, step: Step) -> tuple[Variant, Purpose]:
        suspect = None if step.suspect is None else self.names[step.suspect]
        purpose = Purpose(kind=step.phase.value, label=self.label(step.node), series=self.series, suspect=suspect)
        return self.variant(step.node), purpose

    def step_of(self, run: Job | JournalEntry) -> Step | None:
        """The reverse of `run_for`. None for a run that is no step of this space's search."""
        purpose = run.purpose
        if not purpose.is_search or purpose.series != self.series or (node := self.node_of(run.variant)) is None:
            return None
        return Step(node, Phase(purpose.kind), self.nodes.get(purpose.suspect or ""))

    def purpose_of_reused(self, entry: JournalEntry) -> Purpose | None:
        """How another search's run counts in this one, if it does. It is never part of a proof."""
        if self.hint_of(entry):
            return entry.purpose
        node = self.node_of(entry.variant)
        if node is None:
            return None
        is_an_end = node in (self.problem.good, self.problem.bad)
        return self.run_for(Step(node, Phase.ENDS if is_an_end else Phase.SEARCH))[1]


class Evidence:
    """One moment of a space's search."""

    def __init__(
        self, space: Space, entries: Sequence[JournalEntry], pace: Pace | None = None, logs: Path | None = None
    ) -> None:
        self.space, self.entries, self.pace = space, list(entries), pace
        self._logs = logs
        self._least_limit = space.rules.least_limit(entries, space.reference()[1])
        entries = self._within_the_limit(self.valid(entries))
        self.at_good, self.at_bad = (runs_of(variant, entries) for variant in space.reference())
        everywhere = [entry.observation for entry in entries if not entry.purpose.is_a_hint]
        self._judge = Judge.learn(space.rules.criterion, self.at_bad, self.at_good, everywhere)
        self.at_good, self.at_bad = (list(map(self._judge.read, runs)) for runs in (self.at_good, self.at_bad))
        self.timeout = max(space.rules.time_limit(self.at_good), self._least_limit)
        self.marks = space.marks(entries)
        self.steps: list[tuple[Step, Observation]] = []
        self.hints: list[tuple[Step, Observation]] = []
        for entry in entries:
            if (step := space.step_of(entry)) and self.marks.get(step.node) != "skip":
                self.steps.append((step, self._judge.read(entry.observation)))
            elif (step := space.hint_of(entry)) and self.marks.get(step.node) != "skip":
                self.hints.append((step, entry.observation))
            elif entry.purpose.kind == "mark" and (node := space.nodes.get(entry.variant.source)) in self.marks:
                self.steps = [pair for pair in self.steps if pair[0].node != node]  # it replaces the runs so far

    @cached_property
    def samples(self) -> list[Sample]:
        samples = [
            Sample(step, self._judge.verdict(seen), seen.value, probe_skipped=seen.skipped) for step, seen in self.steps
        ]
        samples += [
            Sample(Step(node, Phase.SEARCH), Verdict.UNTESTABLE, tried=False) for node in self._known_untestable
        ]
        return samples + [Sample(step, self.verdict_of_a_hint(seen), seen.value) for step, seen in self.hints]

    @cached_property
    def search(self) -> Search:
        problem = self.space.guided_problem(self)
        marked = problem.with_marks(
            {node: (mark == "bad") != problem.fix for node, mark in self.marks.items() if mark != "skip"}
        )
        # Marks that were made for a wider range may leave no candidate in this one.
        return Search(marked if marked.possible.any() else problem, self.samples)

    def last_lines(self, seen: Observation) -> list[str]:
        """Of the probe's output. None are known unless the folder of logs was given."""
        if not self._logs or not seen.probe_log:
            return []
        return read_tail(self._logs / seen.probe_log, _LAST_OUTPUT).splitlines()

    def cause_of(self, seen: Observation) -> Error:
        return self._judge.signature.cause(seen).cause

    def verdict_of_a_hint(self, seen: Observation) -> Verdict:
        return self._judge_of_hints.verdict(seen)

    @cached_property
    def _judge_of_hints(self) -> Judge:
        """What a passing mixture prints is harmless in other mixtures, but says nothing of any commit's own runs."""
        return self._judge.knowing(seen for _, seen in self.hints)

    @cached_property
    def judge(self) -> Judge:
        return replace(self._judge, scale=self.search.scale if self.space.problem.metric else None)

    @cached_property
    def probe_seconds(self) -> float:
        times = [seen.seconds for _, seen in self.steps if seen.probe_log]
        return (fmean(times) if times else self.space.rules.expected_seconds) + _SECONDS_PER_CHECKOUT

    def valid(self, entries: Sequence[JournalEntry]) -> list[JournalEntry]:
        """Without the runs that were stopped at a limit that has proved too short, or has been raised since."""
        least = _NEARLY * self._least_limit

        def had_its_time(entry: JournalEntry) -> bool:
            return entry.observation.seconds >= least and entry.purpose.series != FIRST_LOOK

        return [one for one in entries if not one.observation.timed_out or had_its_time(one)]

    def _within_the_limit(self, entries: Sequence[JournalEntry]) -> list[JournalEntry]:
        """Without the runs that ended before the good end gave a limit, and would have been stopped at it."""
        good = self.space.reference()[0]
        limit = max(self.space.rules.time_limit(runs_of(good, entries)), self._least_limit)
        kept: list[JournalEntry] = []
        for position, entry in enumerate(entries):
            seen = entry.observation
            if entry.variant == good and entry.purpose.is_a_run and seen.passed:
                return [*kept, *entries[position:]]
            if seen.timed_out or seen.seconds <= limit:
                kept.append(entry)
        return list(entries)

    def at(self, node: int) -> list[Observation]:
        return [seen for step, seen in self.steps if step.node == node]

    def proof(self, suspect: int, node: int) -> str:
        """What the node's runs in the suspect's proof showed."""
        if node in self.marks:
            return f"marked {self.marks[node]} by a person"
        return self.judge.tally([seen for step, seen in self.steps if (step.suspect, step.node) == (suspect, node)])

    def untestable(self) -> dict[int, Observation]:
        """For each node that can't be tested, the observation that showed it."""
        latest = {step.node: seen for step, seen in self.steps} | dict(self._known_untestable)
        return {node: seen for node, seen in latest.items() if self.search.tally.blocked[node]}

    def job(self, variant: Variant, purpose: Purpose, build_only: bool = False) -> Job:
        asked_for = variant.settings in (own.settings for own in self.space.reference())
        return Job(variant, purpose, self.timeout, build_only, improvised=not asked_for)

    @cached_property
    def _known_untestable(self) -> Mapping[int, Observation]:
        known = {
            node: seen for node, seen in self.space.known_untestable(self.entries).items() if node not in self.marks
        }
        skipped = (node for node, mark in self.marks.items() if mark == "skip")
        return known | {node: Observation(commit=self.space.names[node], untestable=SKIPPED) for node in skipped}
