"""What the launcher needs of a container, in which it starts commands in place of this machine."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..errors import MachineFault
from ..text import last_line
from .gpu_facts import Gpu
from .sandbox import Sandbox


@dataclass(frozen=True)
class Entered:
    """How to start one command."""

    words: list[str]
    environment: dict[str, str]
    started: Path | None = None  # a container makes this file just before the command

    def require_started(self, output: str) -> None:
        """A runtime's own failure has an exit status that a probe could have too."""
        if self.started and not self.started.exists():
            raise MachineFault(f"{self.words[0]} didn't start the container: {last_line(output)}")


class Container(Protocol):
    def with_gpus(self, gpus: Sequence[Gpu]) -> "Container": ...

    def gpu_numbers(self, gpus: Sequence[Gpu]) -> list[str]:
        """For CUDA_VISIBLE_DEVICES inside."""

    def entered(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        sandbox: Sandbox,
        writable: Sequence[Path],
        cwd: Path | None,
        terminal: bool,
    ) -> AbstractContextManager[Entered]:
        """It sees the sandbox's `shown` and these `writable` folders, and ends with the block."""
