"""The executor of this machine."""

from collections.abc import Sequence
from dataclasses import replace

from ..model.request import Workload
from ..model.variants import PACKED, Variant
from ..probe.experiment import Experiment
from .executor import MachineSpec
from .machine import Machine
from .packing import SizeUnknown, ways_to_pack
from .threads import ThreadExecutor

_WORTH_PACKING = 2  # runs side by side


class LocalExecutor(ThreadExecutor):
    def __init__(self, machine: Machine, spec: MachineSpec) -> None:
        super().__init__(machine, spec.jobs, machine.run)
        self._machine = machine
        self._experiment = spec.experiment
        self._by_line: dict[str, Experiment] = {}
        has_idle_processors = spec.jobs == 1 and "gpu" in machine.hardware()
        self.builds_while_probing = has_idle_processors and not spec.experiment.minds_neighbours

    def shortcuts(self) -> Sequence[tuple[str, ...]] | None:
        try:
            ways = ways_to_pack(self._experiment)
            return [way for way in ways if self._machine.width(self._experiment, way) >= _WORTH_PACKING]
        except SizeUnknown:
            return None

    def capacity(self, variant: Variant) -> int:
        if PACKED not in variant.shortcuts:
            return self.jobs
        try:
            width = self._machine.width(self._experiment_of(variant.workload), variant.shortcuts)
        except SizeUnknown:
            return 1
        return max(1, width) * max(1, len(self._machine.gpus))

    def _experiment_of(self, workload: Workload | None) -> Experiment:
        """Only a server's line changes how much room a run takes."""
        server = self._experiment.serve
        if not (server and workload and workload.serve):
            return self._experiment
        if workload.serve not in self._by_line:
            line = replace(server.line, text=workload.serve)
            self._by_line[workload.serve] = replace(self._experiment, serve=server.with_line(line))
        return self._by_line[workload.serve]
