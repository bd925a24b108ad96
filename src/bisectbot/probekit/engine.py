"""vLLM's offline engine, alike across its releases."""

import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .child import Child
from .models import Model
from .verdicts import require


@dataclass(frozen=True)
class Output:
    tokens: list[int]
    logprobs: list[float]
    """Of each token, if asked for."""


class Engine:
    """`with Engine(model, **engine_arguments) as engine:`, with arguments named as in the newest vLLM."""

    def __init__(self, model: Model, **arguments: Any) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        job = {"model": str(model.path), "tiny": model.tiny, "arguments": arguments, "pipe": theirs.fileno()}
        self._child = Child("engine_main", job, pass_fds=[theirs.fileno()])
        theirs.close()
        self._receive("the engine died while starting")

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._child.exits_within(10)
        self._child.stop()

    def generate(self, prompts: Sequence[Sequence[int]], max_tokens: int, *, logprobs: bool = False) -> list[Output]:
        """Decode exactly `max_tokens` greedily after each prompt, in one batch."""
        outputs = [Output(*each) for each in self._call("generate", prompts, max_tokens, logprobs)]
        require(
            [len(output.tokens) for output in outputs] == [max_tokens] * len(prompts),
            f"the engine didn't generate {max_tokens} tokens for every prompt",
        )
        return outputs

    def preemptions(self) -> int:
        """How many times a request has been preempted so far."""
        return int(self._call("preemptions"))

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            self._pipe.send((method, arguments))
        except OSError:
            self._child.failed("the engine died while idle")
        return self._receive(f"the engine died in {method}")

    def _receive(self, otherwise: str) -> Any:
        # Forked workers hold the pipe open, so its end alone doesn't tell of a death.
        while not self._pipe.poll(1):
            if self._child.exits_within(0):
                self._child.failed(otherwise)
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            self._child.exits_within(10)
            self._child.failed(otherwise)
