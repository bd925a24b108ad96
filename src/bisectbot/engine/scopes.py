"""Which stored runs a search may use: those that depended on the same things, and are recent enough."""

from dataclasses import dataclass

from ..model.request import Workload
from ..probe.loading import WorkloadLoader
from ..text import digest

_DAY = 86_400
_MAX_AGE = 7 * _DAY
_MAX_AGE_OF_A_NUMBER = _DAY / 24  # a machine's speed drifts, and all of a search's values lie on one scale


@dataclass(frozen=True)
class Scopes:
    surroundings: str  # a digest of the repository, configuration, variables, recipe and hardware
    workloads: WorkloadLoader
    shared: bool = True

    @property
    def metric(self) -> str | None:
        return self.workloads.own.criterion.metric

    @property
    def followed_test(self) -> str | None:
        return self.workloads.own.criterion.follow_test

    @property
    def max_age(self) -> float:
        return _MAX_AGE_OF_A_NUMBER if self.metric else _MAX_AGE

    def of(self, workload: Workload | None) -> str | None:
        """None if its runs belong to their search, as when a probe keeps the first run's output to compare with."""
        experiment = self.workloads.load(workload)
        if not self.shared or "BISECTBOT_PROBE_STATE" in experiment.text:
            return None
        return digest(self.surroundings, experiment.digest)
