"""Searches in which the runs of a wave begin and end together, made quick by remembering decisions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bisectbot.stats import waves
from bisectbot.stats.decide import Search
from bisectbot.stats.model import Conclusion, Costs, Ending, Problem, Sample, Step, Verdict

MOST_RUNS = 1000
_RUNS_REMEMBERED = 40  # longer searches seldom repeat

Wave = tuple[Step, ...]
Samples = tuple[Sample, ...]


@dataclass(frozen=True)
class Outcome:
    conclusion: Conclusion
    waves: int
    samples: Samples

    @property
    def named(self) -> int | None:
        return self.conclusion.nodes[0] if self.conclusion.ending is Ending.CULPRIT else None


class Planner:
    """A decision depends only on the runs so far, so trials on one problem can share it."""

    def __init__(self, problem: Problem, width: int) -> None:
        self.problem, self._width = problem, width
        # The weights come from the error, so they aren't known until a run has failed.
        self._before_a_failure = replace(problem, weights=None)
        self._known: dict[Samples, Wave | Conclusion] = {}

    def search(self, run: Callable[[int], Verdict]) -> Outcome:
        samples: Samples = ()
        count = 0
        while len(samples) < MOST_RUNS:
            wave = self.after(samples)
            if isinstance(wave, Conclusion):
                return Outcome(wave, count, samples)
            samples += tuple(Sample(step, run(step.node)) for step in wave)
            count += 1
        return Outcome(Conclusion(Ending.BUDGET), count, samples)

    def steady_searches(self) -> Iterator[Outcome]:
        """For each commit of a line, the search that a steady bug in it would have."""
        for culprit in range(1, self.problem.graph.size):
            yield self.search(lambda node, first=culprit: _steadily(node, first))  # type: ignore[misc]

    def after(self, samples: Samples) -> Wave | Conclusion:
        if len(samples) > _RUNS_REMEMBERED:
            return self._plan(samples)
        if samples not in self._known:
            self._known[samples] = self._plan(samples)
        return self._known[samples]

    def _plan(self, samples: Samples) -> Wave | Conclusion:
        has_failed = any(sample.verdict is Verdict.FAIL for sample in samples)
        search = Search(self.problem if has_failed else self._before_a_failure, samples)
        wave: list[Step] = []
        while len(wave) < self._width:
            if self._width == 1:
                step = search.decide(Costs())
            else:
                step = waves.next_step(search, Costs(), wave, self._width - len(wave))
            if isinstance(step, Conclusion):
                return step
            if step is None:
                break
            wave.append(step)
        assert wave, "the search neither runs anything nor ends"
        return tuple(wave)


def _steadily(node: int, culprit: int) -> Verdict:
    return Verdict.FAIL if node >= culprit else Verdict.PASS
