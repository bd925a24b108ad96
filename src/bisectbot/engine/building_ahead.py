"""With one GPU, the processors are idle while a probe runs. Use them for the build that is likely to come next."""

from collections.abc import Sequence

from ..model.variants import Job, Purpose
from ..stats.ahead import likely_next_build, likely_next_download
from ..stats.model import Costs, Step
from .space import Evidence, Space

_AHEAD = Purpose(kind="prepare", label="build ahead")


class BuildsAhead:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._tried: set[int] = set()
        self._asked_at = self._fetched_at = -1  # the journal's length then

    def next_job(self, evidence: Evidence, costs: Costs, running: Step) -> Job | None:
        """Once for each run, as soon as that has what it needs: two compiles at once would only slow each other."""
        if self._asked_at == len(evidence.entries) or self._unmade(costs, running):
            return None
        self._asked_at = len(evidence.entries)
        node = likely_next_build(evidence.search.problem, evidence.samples, costs, running)
        if node is None or node in self._tried:
            return None
        self._tried.add(node)
        return evidence.job(self._space.variant(node), _AHEAD, build_only=True)

    def next_beside_a_wave(self, evidence: Evidence, costs: Costs, running: Sequence[Step]) -> Job | None:
        """Downloads, likeliest first, and then what a single run would have built ahead."""
        if self._fetched_at == len(evidence.entries):
            return None
        self._fetched_at = len(evidence.entries)
        tried = self._tried | {step.node for step in running}
        node = likely_next_download(evidence.search.belief, costs, tried)
        if node is None:
            return self.next_job(evidence, costs, running[-1])
        self._tried.add(node)
        return evidence.job(self._space.variant(node), _AHEAD, build_only=True)

    def wrong_guesses(self, costs: Costs, jobs: Sequence[Job], step: Step) -> list[Job]:
        """The builds that stand in the way of this step's own."""
        if not (needed := self._unmade(costs, step)):
            return []
        ahead = ((job, self._space.node_of(job.variant)) for job in jobs if job.purpose == _AHEAD)
        return [job for job, node in ahead if node is None or not self._unmade(costs, Step(node, step.phase)) & needed]

    @staticmethod
    def _unmade(costs: Costs, step: Step) -> set[tuple[int, int]]:
        own = costs.layers[: step.borrowed_build.first_layer] if step.borrowed_build else costs.layers
        groups = ((number, int(layer.groups[step.node]), layer) for number, layer in enumerate(own))
        return {(number, group) for number, group, layer in groups if layer.seconds[group]}
