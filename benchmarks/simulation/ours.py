"""bisectbot's search, driven against a simulated machine by one worker or several."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from bisectbot.stats import waves
from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Floats, Ints
from bisectbot.stats.model import Conclusion, Costs, Ending, Layer, Phase, Problem, Sample, Step, Verdict

from .probes import Machine

# Time is counted in probe runs.
BUILD = 30.0
WHEEL = 1.0
MAX_RUNS = 1000


@dataclass(frozen=True)
class Builds:
    groups: Ints  # by node; nodes of one group share a build
    wheels: Collection[int] = ()  # the groups that can be downloaded
    borrow: bool = True

    def price(self, group: int) -> float:
        return WHEEL if group in self.wheels else BUILD

    def needed(self, problem: Problem, tested: Collection[int]) -> set[int]:
        """Beyond the ends' own."""
        return {int(self.groups[node]) for node in tested} - {self.groups[problem.good], self.groups[problem.bad]}


@dataclass
class Trial:
    conclusion: Conclusion = field(default_factory=lambda: Conclusion(Ending.BUDGET))
    samples: list[Sample] = field(default_factory=list)
    runs: Counter[Phase] = field(default_factory=Counter)
    clock: float = 0.0

    @property
    def named(self) -> int | None:
        return self.conclusion.nodes[0] if self.conclusion.ending is Ending.CULPRIT else None


def search(
    problem: Problem, machine: Machine, builds: Builds | None = None, jobs: int = 1, traced: Floats | None = None
) -> Trial:
    """`traced` gives the weights that a traced run would bring."""
    trial = Trial()
    problem = replace(
        problem, borrowable=[builds.groups] if builds and builds.borrow else (), traceable=traced is not None
    )
    groups = builds.groups if builds else np.zeros(problem.graph.size, dtype=np.int64)
    prices = np.array([builds.price(group) if builds else 0.0 for group in range(groups.max() + 1)])
    costs = Costs(layers=[Layer(groups, prices)] if builds else ())
    ready_at: dict[int, float] = {}
    running: list[tuple[float, Step]] = []  # with the time when each ends
    was_sure = False
    while True:
        moment = Search(problem, trial.samples)
        was_sure = was_sure or moment.belief.lead >= problem.confidence
        if running:
            overtaken = waves.overtaken(moment, [step for _, step in running])
            running = [job for job in running if job[1] not in overtaken]
        while len(running) < jobs:
            step = _next_step(moment, costs, [step for _, step in running], jobs)
            if step is None:
                break
            if isinstance(step, Conclusion):
                trial.conclusion = step
                return trial
            group = groups[step.borrowed_build.owner if step.borrowed_build else step.node]
            start = max(trial.clock, ready_at.setdefault(group, trial.clock + prices[group]))
            prices[group] = 0
            # Workers never finish quite together, so each decision is made while the others still run.
            running.append((start + (1 if jobs == 1 else machine.duration()), step))
        if len(trial.samples) >= MAX_RUNS:
            trial.conclusion = moment.out_of_budget()
            return trial
        trial.clock, step = running.pop(min(range(len(running)), key=lambda job: running[job][0]))
        result = (
            machine.run_borrowed(step.node, step.borrowed_build.owner)
            if step.borrowed_build
            else machine.run(step.node)
        )
        if step.phase is Phase.TRACE:
            problem = replace(problem, weights=traced)
        trial.samples.append(
            Sample(step, result) if isinstance(result, Verdict) else Sample(step, Verdict.PASS, result)
        )
        # The proof starts early and helps the belief along. git-bayesect stops once it is sure, so to compare
        # like with like, a proof's runs count as the search's until then.
        trial.runs[Phase.SEARCH if step.phase is Phase.PROOF and not was_sure else step.phase] += 1


def _next_step(moment: Search, costs: Costs, running: list[Step], jobs: int) -> Step | Conclusion | None:
    if jobs == 1:
        return moment.decide(costs)
    return waves.next_step(moment, costs, running, jobs - len(running))


def search_one_by_one(
    problem: Problem, test: Callable[[Step], Sample], max_runs: int = MAX_RUNS
) -> tuple[Conclusion, list[Sample]]:
    samples: list[Sample] = []
    while True:
        state = Search(problem, samples)
        decision = state.decide(Costs())
        if isinstance(decision, Conclusion):
            return decision, samples
        if decision is None or len(samples) >= max_runs:
            return state.out_of_budget(), samples
        samples.append(test(decision))
