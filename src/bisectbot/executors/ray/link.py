"""The driver's connection to one node."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ray

from ...builds.cache import Kind
from ...errors import BisectbotError, Cancelled, MachineFault
from ...history.repository import Repository
from ...text import last_line, without_colours
from . import shipping
from .node import Node
from .reservations import on_node

# Ray ends a driver that has been without the head for 60 seconds, and with a status of its own.
_SILENCE_SECONDS = 45
_SETTINGS = {
    # Or Ray would hide every GPU from an actor that has reserved none.
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
    # Ray would kill only a probe's supervisor, which then couldn't end the rest.
    "RAY_kill_child_processes_on_worker_exit": "false",
}
_ACTOR = ray.remote(Node)


class NodeLink:
    def __init__(self, record: Mapping[str, Any], jobs: int, notice: Callable[[str], None]) -> None:
        """`record` is one of `ray.nodes()`."""
        self.name = f"{record['NodeManagerHostname']} ({record['NodeID'][:8]})"
        self.gpus_in_ray: float = record["Resources"].get("GPU", 0)
        self.ready: Mapping[Kind, set[str]] = {}
        self.probes_at_once = 0
        self.running: list[list[tuple[Kind, str]]] = []  # the cache entries of each job under way
        self._notice = notice
        self._has: set[str] = set()
        self._sending = threading.Lock()
        options = {"max_concurrency": jobs + 2, "runtime_env": {"env_vars": _SETTINGS}, **on_node(record["NodeID"])}
        self._actor = _ACTOR.options(**options).remote()

    def call(self, method: str, *arguments: Any, cancel: threading.Event | None = None) -> Any:
        """A call that can't be cancelled must be a quick one."""
        deadline = time.monotonic() + _SILENCE_SECONDS
        try:
            reply = self._actor.call.remote(method, *arguments)
            while not ray.wait([reply], timeout=0.5)[0]:
                if cancel and cancel.is_set():
                    raise Cancelled("Cancelled.")
                if not cancel and time.monotonic() > deadline:
                    raise MachineFault(f"It hasn't answered for {_SILENCE_SECONDS} seconds.")
            answer, notices = ray.get(reply)
        except (ray.exceptions.RayError, ConnectionError) as error:
            raise MachineFault(_explained(error)) from error
        for notice in notices:
            self._notice(notice)
        if isinstance(answer, BisectbotError):
            raise answer
        return answer

    def send(self, repository: Repository, commits: Iterable[str], cancel: threading.Event) -> None:
        """These commits and their history, unless the node has them."""
        with self._sending:
            if not (unsure := [sha for sha in dict.fromkeys(commits) if sha not in self._has]):
                return
            wanted, held = self.call("git", "lacking", unsure, cancel=cancel)
            if wanted:
                for number, piece in enumerate(shipping.pack(repository, wanted, held)):
                    self.call("git", "receive", piece, number == 0, cancel=cancel)
                self.call("git", "unpack", wanted[-1:], cancel=cancel)
            self._has.update(unsure)

    def close(self) -> None:
        ray.kill(self._actor)


def _explained(error: Exception) -> str:
    text = without_colours(str(error)).strip()
    if "No module named" in text:
        return "bisectbot isn't installed in the Python that runs Ray there."
    if isinstance(error, ray.exceptions.RayTaskError):
        return last_line(text)
    return f"It was lost ({type(error).__name__})."
