"""A probe's GPUs are reserved from Ray while it runs, and not during the build before it."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...errors import Cancelled, MachineFault
from ...system.gpus import Gpu
from ..executor import JobHandle
from ..sharing import TakeGpus


def on_node(node_id: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def _hold() -> Iterator[list[str]]:
    # A cancel comes as a SIGINT, which a node that was started in a script's background ignores.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield list(map(str, ray.get_gpu_ids()))
    while True:
        time.sleep(0.05)  # a cancel can't interrupt one long sleep


# It never touches its GPUs, so its process can be used again.
_HOLD = ray.remote(max_calls=0, max_retries=0)(_hold)


@dataclass
class RayGpus:
    gpus: Sequence[Gpu]  # all of this node's
    count: int  # of them, how many Ray has
    will_run: bool

    def lender(self, each: int) -> TakeGpus:
        if len({gpu.name for gpu in self.gpus}) > 1:
            raise MachineFault("It has several kinds of GPU, and Ray may give out any of them.")
        if self.count < each and self.will_run:
            raise MachineFault(f"Ray has {self.count} of its GPUs, and the probe needs {each}.")
        return partial(self._reserve, ray.get_runtime_context().get_node_id())

    @contextmanager
    def _reserve(self, node_id: str, each: int, commit: str, handle: JobHandle) -> Iterator[list[Gpu]]:
        holder = _HOLD.options(num_gpus=each, **on_node(node_id)).remote()
        try:
            while not ray.wait([holder], timeout=1)[0]:
                if handle.cancel.is_set():
                    raise Cancelled("Cancelled.")
                handle.activity("waiting for a GPU")
            try:
                names = ray.get(next(holder))
            except ray.exceptions.RayError as error:
                raise MachineFault(f"Ray reserved no GPU: {type(error).__name__}.") from error
            given = [gpu for name in names for gpu in self.gpus if gpu.is_named(name)]
            if len(given) != each:
                raise MachineFault(f"Ray gave out GPU {', '.join(names)}, which nvidia-smi doesn't list.")
            yield given
        finally:
            ray.cancel(holder)
