"""What several parts of the battery share."""

import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from ..client import COMPLETIONS, ServerClient
from ..params import Params
from ..replies import Reply

Figures = dict[str, list[float]]  # one value for each round

ROOM_TO_THINK = 256  # tokens, for a model that reasons before it answers
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 50
_AT_ONCE = 8
# Packed, English prose of a few lines keeps over half of its size, and a loop under a third.
_LOOP_PACKS_TO = 0.3
_SHORTEST_LOOP = 60  # bytes


def generate(server: ServerClient, prompts: Sequence[str], max_tokens: int, **fields: Any) -> list[Reply]:
    """Greedy completions, several at once, so that a fault of batches shows too."""
    common = {"model": server.model, "max_tokens": max_tokens, "temperature": 0, **fields}
    bodies = [{**common, "prompt": prompt} for prompt in prompts]
    return server.send(COMPLETIONS, bodies, concurrency=_AT_ONCE)


def context_length(server: ServerClient, most: int) -> int:
    listed = server.request("/v1/models").json["data"][0]
    return min(int(listed.get("max_model_len") or most), most)


def in_rounds(params: Params, measure: Callable[[int], dict[str, float]]) -> Figures:
    """Call `measure` with 0 to warm up, and then with 1, 2 and so on until the part's time is spent."""
    measure(0)
    figures: Figures = {}
    deadline = time.monotonic() + params.number("seconds")
    for number in range(1, _MOST_ROUNDS + 1):
        for name, value in measure(number).items():
            figures.setdefault(name, []).append(value)
        if number >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            break
    return figures


def is_garbled(text: str) -> bool:
    """Whether it is a tight loop, or holds hardly any letters or digits."""
    data = text.encode(errors="replace")
    if len(data) >= _SHORTEST_LOOP and len(zlib.compress(data)) < _LOOP_PACKS_TO * len(data):
        return True
    if text.count("\ufffd") > 2:  # bytes that are no character; a cut at the end leaves one
        return True
    return sum(letter.isalnum() for letter in text) <= len(text) / 4


def percent(hits: Sequence[bool]) -> float:
    return 100 * sum(hits) / len(hits)
