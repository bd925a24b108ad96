"""Which runner an assignment gets."""

import threading
from collections.abc import Callable, Sequence

from ..builds.cache import Cache
from ..history.repository import Repository
from .executor import Assignment, Runner
from .local import LocalRunner, examine_machine
from .ray import joining

Notice = Callable[[str], None]
OpenRunner = Callable[[Assignment, Repository, Sequence[str], Cache, Notice, threading.Event], Runner]


def check_machine(assignment: Assignment, notice: Notice) -> None:
    if assignment.ray is None:
        examine_machine(assignment, notice)
    else:
        joining.join(assignment.ray)


def open_runner(
    assignment: Assignment,
    repository: Repository,
    commits: Sequence[str],
    cache: Cache,
    notice: Notice,
    cancel: threading.Event,
) -> Runner:
    """The last of `commits` decides the recipe."""
    if assignment.ray is None:
        return LocalRunner(assignment, repository, commits[-1], cache, notice)
    from .ray.executor import ClusterRunner  # it imports Ray

    return ClusterRunner(assignment, repository, commits, notice, cancel)
