"""How quick the server is: alone, on a long prompt, under load, and under the user's own load."""

import time
from collections.abc import Sequence
from statistics import median

from ..client import ServerClient
from ..params import Params
from ..prompts import prompts
from .sending import Figures, context_length, in_rounds

OWN_LOAD = {"input_len": 128, "output_len": 64, "concurrency": 1}  # for those that aren't given
_SHORT, _LONG, _GENERATED, _AFTER_A_LONG_PROMPT = 32, 4096, 32, 8  # tokens
_CROWD = 32


def alone(server: ServerClient, params: Params) -> Figures:
    def measure(number: int) -> dict[str, float]:
        times = _timed(server, prompts([_SHORT], seed=1000 + number), _GENERATED)
        return {"ttft_ms": times["ttft_ms"], "tpot_ms": times["tpot_ms"]}

    return in_rounds(params, measure)


def long_prompts(server: ServerClient, params: Params) -> Figures:
    length = context_length(server, _LONG) - 2 * _AFTER_A_LONG_PROMPT

    def measure(number: int) -> dict[str, float]:
        prompt = prompts([length], seed=2000 + number)
        first = _timed(server, prompt, _AFTER_A_LONG_PROMPT)
        again = _timed(server, prompt, 1)  # from the prefix cache, if there is one
        return {
            "long_ttft_ms": first["ttft_ms"],
            "long_tpot_ms": first["tpot_ms"],
            "cached_ttft_ms": again["ttft_ms"],
        }

    return in_rounds(params, measure)


def load(server: ServerClient, params: Params) -> Figures:
    def measure(number: int) -> dict[str, float]:
        times = _timed(server, prompts([_SHORT] * _CROWD, seed=3000 + number), _GENERATED)
        return {f"load_{name}": value for name, value in times.items()}

    return in_rounds(params, measure)


def own_load(server: ServerClient, params: Params) -> Figures:
    sizes = [params.count(name) if params.text(name) else usual for name, usual in OWN_LOAD.items()]
    input_len, output_len, concurrency = sizes

    def measure(number: int) -> dict[str, float]:
        times = _timed(server, prompts([input_len] * concurrency, seed=4000 + number), output_len)
        return {f"own_{name}": value for name, value in times.items()}

    return in_rounds(params, measure)


def _timed(server: ServerClient, batch: Sequence[Sequence[int]], tokens: int) -> dict[str, float]:
    """Send all at once. Each round has prompts of its own, or prefix caching would skip the prefill."""
    start = time.perf_counter()
    replies = server.complete(batch, tokens, concurrency=len(batch), stream=True)
    seconds = time.perf_counter() - start
    times = {
        "ttft_ms": 1000 * median(reply.first_token_seconds for reply in replies),
        "tokens_per_second": len(batch) * tokens / seconds,
    }
    if tokens > 1:
        decoding = median(reply.seconds - reply.first_token_seconds for reply in replies)
        times["tpot_ms"] = 1000 * decoding / (tokens - 1)
    return times
