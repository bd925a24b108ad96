"""The folder through which the driver and its jobs talk. It is all that a restarted driver needs.

    tasks/TICKET            what to build or run
    jobs/NAME/order         what the job is for
    jobs/NAME/TICKET.todo   the driver wants this task of it; removing the file cancels the task
    jobs/NAME/TICKET.doing, TICKET.outcome, node, ended     what the job says
    notes/                  which GPUs the cluster has, and the node of each proof

The configuration may hold secrets, so only the user can read the folder. No sandbox shows it.
"""

import pickle
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...history.repository import Repository
from ...model.observations import Observation
from ...system.untrusted import remove_tree
from ..executor import MachineSpec, Submission

_KEPT_SECONDS = 30 * 86_400  # for what a killed driver left, and nobody came back for
# Why a job left by itself. It may also say what is wrong with its node.
DONE, ELSEWHERE = "done", "elsewhere"
OUT_OF_MEMORY = "OUT_OF_MEMORY"  # a task's outcome, named as Slurm's state is


@dataclass(frozen=True)
class Task:
    submission: Submission
    built: Observation | None = None  # what its build job found


@dataclass(frozen=True)
class Order:
    role: Literal["survey", "build", "run"]
    gpus: int
    minutes: int
    spec: MachineSpec  # with the GPUs that the survey found
    repository: Repository
    commit: str  # it decides the recipe
    cache: Path
    recipe: str = ""  # a digest of the driver's
    lane: str = ""  # its tasks share a node, and as far as time allows a job
    node: str = ""  # the only one on which it may work


def save(path: Path, value: object) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.write_bytes(pickle.dumps(value))
    draft.replace(path)


def load(path: Path) -> Any:
    """None if it isn't there."""
    try:
        return pickle.loads(path.read_bytes())
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def name(self) -> str:
        """The job's name in Slurm."""
        return self.path.name

    @property
    def output(self) -> Path:
        return self.path / "slurm.out"

    def read(self, name: str) -> Any:
        # NFS remembers for a minute that a file was missing, unless its folder is listed anew.
        return load(self.path / name) if name in self._names() else None

    def write(self, name: str, value: object) -> None:
        with suppress(FileNotFoundError):  # the driver has given the job up
            save(self.path / name, value)

    def wanted(self) -> list[str]:
        """The tickets that the driver wants of it, the oldest first."""
        return sorted(name.removesuffix(".todo") for name in self._names() if name.endswith(".todo"))

    def undone(self) -> list[str]:
        names = self._names()
        return [ticket for ticket in self.wanted() if f"{ticket}.outcome" not in names]

    def give(self, ticket: str) -> None:
        (self.path / f"{ticket}.todo").touch()

    def withdraw(self, ticket: str) -> None:
        (self.path / f"{ticket}.todo").unlink(missing_ok=True)

    def _names(self) -> set[str]:
        try:
            return {path.name for path in self.path.iterdir()}
        except FileNotFoundError:
            return set()


class Spool:
    def __init__(self, cache: Path) -> None:
        self._root = cache / "slurm"
        self.tasks = self._root / "tasks"
        self.notes = self._root / "notes"
        self._jobs = self._root / "jobs"

    def open(self) -> None:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.tasks, self.notes, self._jobs):
            folder.mkdir(exist_ok=True)
        for path in (*self.tasks.iterdir(), *self._jobs.iterdir(), *self.notes.glob("node-*")):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    remove_tree(path)

    def new_task(self, task: Task) -> str:
        ticket = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        save(self.tasks / ticket, task)
        return ticket

    def new_job(self, order: Order) -> JobFolder:
        folder = JobFolder(self._jobs / f"bisectbot-{order.role}-{uuid.uuid4().hex[:12]}")
        folder.path.mkdir()
        folder.write("order", order)
        return folder

    def job_of(self, ticket: str) -> JobFolder | None:
        return next((JobFolder(todo.parent) for todo in self._jobs.glob(f"*/{ticket}.todo")), None)
