"""What runs on each node, as a Ray actor: a `Machine`, and updates on its jobs for the driver."""

import os
import platform
import queue
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...builds.cache import Cache, Kind
from ...builds.recipe import Keys, Project
from ...errors import BisectbotError, MachineFault
from ...history.contents import Parents
from ...model.observations import Observation
from ...model.variants import Settings
from ...system.home import Home
from ...system.shell_variables import shaping_variables
from ...text import digest
from ..executor import JobHandle, MachineSpec, Submission
from ..machine import Machine, examine_machine, gpus_in_sight
from .reservations import RayGpus
from .shipping import Manifest, NodeRepository

_NEWS_SECONDS = 0.25


@dataclass(frozen=True)
class Profile:
    """Nodes are compared only if their `kind` is the same."""

    kind: str
    hardware: dict[str, str]
    probes_at_once: int  # 0: they need no GPU
    name: str
    project: Project
    typical_seconds: Mapping[Kind, float]
    typical_bytes: Mapping[Kind, float]
    ready: Mapping[Kind, set[str]]


@dataclass(frozen=True)
class JobUpdate:
    doing: str | None
    logs: dict[str, bytes]  # what was added to each
    outcome: Observation | BisectbotError | None
    ready: Mapping[Kind, set[str]] | None


@dataclass
class _Task:
    folder: Path
    cancel: threading.Event = field(default_factory=threading.Event)
    doing: str | None = None
    sent: dict[str, int] = field(default_factory=dict)


class Node:
    def __init__(self) -> None:
        self._notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._tasks: dict[str, tuple[_Task, Future[Observation]]] = {}

    def call(self, method: str, *arguments: Any) -> tuple[Any, list[str]]:
        """Our own errors come back as values, since Ray would wrap each in a traceback."""
        try:
            answer = getattr(self, method)(*arguments)
        except (BisectbotError, OSError) as error:
            answer = _ours(error)
        return answer, list(self._drain())

    def open(self, driver_version: str, manifest: Manifest, settings: Mapping[str, str]) -> None:
        if (own := version("bisectbot")) != driver_version:
            raise MachineFault(f"It has bisectbot {own}, not {driver_version}.")
        # Ray's settings for its workers would leave a probe one thread, and make its own Ray join this cluster.
        for name in list(os.environ):
            if name == "OMP_NUM_THREADS" or re.match(r"RAY_(?!AUTH|TLS|USE_TLS)", name):
                del os.environ[name]
        os.environ.update(settings)
        self._cache = Cache(Home.default().cache)
        self._repository = NodeRepository(manifest, self._cache.root)

    def git(self, method: str, *arguments: Any) -> Any:
        return getattr(self._repository, method)(*arguments)

    def examine(self, spec: MachineSpec, gpus_in_ray: float) -> None:
        config = spec.config
        # Ray gives out the GPUs here, and it may have none though the machine has.
        variables = {name: value for name, value in config.env.items() if name != "CUDA_VISIBLE_DEVICES"}
        variables |= {"RAY_ADDRESS": "local"} | ({} if gpus_in_ray else {"CUDA_VISIBLE_DEVICES": ""})
        self._spec = replace(
            spec,
            config=config.model_copy(update={"env": variables}),
            sandbox=replace(spec.sandbox, withhold_secrets=True),
        )
        self._gpus = examine_machine(self._spec, self._notices.put)[: int(gpus_in_ray)]
        self._scheduler = RayGpus(gpus_in_sight(self._spec.config), int(gpus_in_ray), spec.will_run)

    def equip(self, commit: str) -> None:
        spec, notice = self._spec, self._notices.put
        self._machine = Machine(spec, self._repository, commit, self._cache, notice, self._scheduler)
        self._workers = ThreadPoolExecutor(spec.jobs)

    def profile(self, settings: Settings) -> Profile:
        machine = self._machine.varied(settings)
        recipe = self._machine.recipe(settings)
        kind = digest(
            machine.hardware(),
            recipe.identity(),
            shaping_variables(os.environ),
            self._spec.experiment.is_timing and _processor(),
        )
        at_once = len(self._gpus) // machine.gpus_each if machine.gpus else 0
        figures = recipe.project, recipe.typical_seconds, recipe.typical_bytes
        return Profile(kind, machine.hardware(), at_once, recipe.name, *figures, machine.ready())

    def keys(self, settings: Settings, commits: Parents) -> dict[str, Keys]:
        return self._machine.recipe(settings).keys(commits)

    def check(self, settings: Settings, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        self._machine.check(settings, ends, needed)

    def start(self, ticket: str, submission: Submission) -> None:
        """Its logs are named as the driver has them, so that a message names a log where the user will find it."""
        logs = submission.logs
        task = _Task(Path(tempfile.mkdtemp(prefix="bisectbot-logs-")))
        handle = JobHandle(task.cancel, lambda doing: setattr(task, "doing", doing))

        def run() -> Observation:
            try:
                return self._machine.run(replace(submission, logs=task.folder / logs.name), handle)
            except (BisectbotError, OSError) as error:
                ours = _ours(error)
                raise type(ours)(str(ours).replace(str(task.folder), str(logs.parent))) from None

        self._tasks[ticket] = task, self._workers.submit(run)

    def news(self, ticket: str, cancel: bool) -> JobUpdate:
        """Waits a moment for the job to end."""
        task, future = self._tasks[ticket]
        if cancel:
            task.cancel.set()
        ended = bool(wait([future], _NEWS_SECONDS).done)
        added = {}
        for log in task.folder.iterdir():
            with log.open("rb") as file:
                file.seek(task.sent.get(log.name, 0))
                added[log.name], task.sent[log.name] = file.read(), file.tell()
        if not ended:
            return JobUpdate(task.doing, added, None, None)
        del self._tasks[ticket]
        shutil.rmtree(task.folder)
        error = future.exception()
        return JobUpdate(
            None, added, error if isinstance(error, BisectbotError) else future.result(), self._machine.ready()
        )

    def ping(self) -> None:
        pass

    def _drain(self) -> Iterator[str]:
        try:
            while True:
                yield self._notices.get_nowait()
        except queue.Empty:
            return


def _ours(error: BisectbotError | OSError) -> BisectbotError:
    return error if isinstance(error, BisectbotError) else MachineFault(str(error))


def _processor() -> tuple[str, int]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name.*", info.read_text(), re.M) if info.exists() else None
    return model[0] if model else platform.processor(), len(os.sched_getaffinity(0))
