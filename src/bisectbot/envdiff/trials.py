"""Runs of one commit under mixtures of two sides."""

import functools
import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from ..engine.journal import Journal
from ..engine.trials import Arm, Trials
from ..engine.verdicts import Judge, timeout_for
from ..errors import Mistake
from ..observations import Entry
from ..results import Run
from ..runners.runner import Job
from ..search.decide import Search
from ..search.graph import Graph
from ..search.metric import Scale
from ..search.model import Conclusion, Costs, Layer, Phase, Problem, Sample, Step
from ..text import digest, listed
from .differences import Difference, Mixer
from .request import Comparison


class SideTrials(Trials):
    def __init__(self, request: Comparison, mixer: Mixer, journal: Journal, stop: threading.Event) -> None:
        super().__init__(journal, journal.bench.commits[0], request.confidence, stop, request.max_runs)
        self.request, self.mixer = request, mixer
        self.scale: Scale | None = None
        self._metric = journal.bench.metric is not None
        self._arms: dict[frozenset[Difference], Arm] = {}
        self.good, self.bad = self.arm(()), self.arm(mixer.differences)

    def arm(self, changes: Collection[Difference]) -> Arm:
        if (chosen := frozenset(changes)) not in self._arms:
            everything, settings = self.mixer.differences, self.mixer.settings(chosen)
            side = {frozenset(): "the good side", frozenset(everything): "the bad side"}.get(chosen)
            packages = any(found.kind == "packages" for found in everything)
            self._arms[chosen] = Arm(
                side or f"with {listed(sorted(map(str, chosen)), 3)}",
                Job(self.journal.bench.commits[0], self.mixer.builds, list_packages=packages),
                functools.cache(functools.partial(self.mixer.bench, settings)),
                key=digest(sorted(settings.items())),
                improvised=not side,
            )
        return self._arms[chosen]

    def judge(self) -> Judge:
        everywhere = [entry.observation for entry in self.journal.entries]
        judge = Judge.learn(self.request, self._metric, self.seen(self.bad), self.seen(self.good), everywhere)
        return replace(judge, scale=self.scale)

    def timeout(self) -> float:
        return timeout_for(self.request, self.seen(self.good), self.journal.bench.context.config.min_timeout)

    def compare_the_sides(self) -> tuple[Conclusion, Search]:
        """As if they were a commit and its parent. It also teaches how often each of them fails."""
        self.stage = "testing the two sides"
        conclusion, search = self.search_along([self.good, self.bad])
        self.scale = search.scale
        self.rates = search.belief.rates_if(1).hedged()
        return conclusion, search

    def search_along(self, arms: Sequence[Arm], seconds_each: float = 0.0) -> tuple[Conclusion, Search]:
        """The search for a commit, on a line of set-ups from a good one to a bad one."""
        problem = Problem(
            Graph.line(len(arms)),
            good=0,
            bad=len(arms) - 1,
            confidence=self.confidence,
            min_rate=self.request.min_rate,
            metric=self._metric,
        )
        line = digest([arm.key for arm in arms])
        while True:
            search = Search(problem, samples := self._samples(line))
            unmade = np.full(len(arms), seconds_each)
            unmade[[0, -1, *(sample.step.node for sample in samples)]] = 0
            probe = fmean([entry.observation.seconds for entry in self.journal.entries] or [1.0])
            step = search.decide(Costs(probe + 0.1, [Layer(np.arange(len(arms)), unmade)]))
            if isinstance(step, Conclusion):
                return step, search
            if not step or not self._take(step, arms[step.node], line):
                return search.out_of_budget(), search

    def _take(self, step: Step, arm: Arm, line: str) -> bool:
        seen = self.run(replace(arm, series=f"{line},{step.node},{step.phase},{step.suspect}"))
        # A shell's "not found" on the bad side alone may be the very bug.
        if seen and not seen.started and (arm is self.good or (arm is self.bad and seen.untestable)):
            self.journal.bench.store.drop_entries(self.journal.id, lambda entry: entry.observation == seen)
            raise Mistake(f"On {arm.name}, {seen.why_not_started}")
        return seen is not None

    def _samples(self, line: str) -> list[Sample]:
        judge, samples = replace(self.judge(), scale=None), []
        for entry in self.journal.entries:
            own, *rest = self.series_of(entry).split(",")
            if own == line:
                node, phase, suspect = rest
                step = Step(int(node), Phase(phase), int(suspect) if suspect.isdecimal() else None)
                samples.append(Sample(step, judge.verdict(entry.observation), entry.observation.value))
        return samples

    def _as_announced(self, entry: Entry) -> Run:
        run = super()._as_announced(entry)
        return run if self.seen(self.bad) else run.model_copy(update={"phase": Phase.ENDS.value})
