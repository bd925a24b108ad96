"""What the server takes to start and to run, and how many of its draft tokens it accepts."""

import os
import re

from ..client import ServerClient
from ..memory import memory_under
from ..params import Params
from ..prompts import prompts
from ..verdicts import bad
from .sending import Figures, generate
from .texts import PASSAGES, openings

_AT_ONCE, _PROMPT_TOKENS, _GENERATED, _DRAFTED = 8, 64, 8, 64


def start(_server: ServerClient, _params: Params) -> Figures:
    seconds = os.environ.get("BISECTBOT_START_SECONDS")
    return {"start_seconds": [float(seconds)]} if seconds else {}


def memory(server: ServerClient, _: Params) -> Figures:
    def load() -> None:
        # A model that only embeds or scores refuses these, and takes memory all the same.
        bodies = [
            {"model": server.model, "prompt": prompt, "max_tokens": _GENERATED, "ignore_eos": True}
            for prompt in prompts([_PROMPT_TOKENS] * _AT_ONCE)
        ]
        server.send("/v1/completions", bodies, concurrency=_AT_ONCE, check=lambda _: None)

    return {name: [value] for name, value in memory_under(load, server).items()}


def acceptance(server: ServerClient, _: Params) -> Figures:
    before = _drafts(server)
    if before is None:
        bad("the server reports no speculative decoding")
    # A drafter that looks up n-grams needs text that repeats itself.
    again = [f"{passage}\n\n{opening}" for passage, opening in zip(PASSAGES, openings(), strict=True)]
    generate(server, [*openings(), *again], _DRAFTED)
    after = _drafts(server) or before
    accepted, drafted = after[0] - before[0], after[1] - before[1]
    if not drafted:
        bad("the server drafts no tokens")
    return {"acceptance_percent": [100 * accepted / drafted]}


def _drafts(server: ServerClient) -> tuple[float, float] | None:
    """The tokens accepted and drafted so far, over all of the server's engines."""
    metrics = server.request("/metrics").body
    pattern = r"^vllm:spec_decode_num_{}_tokens_total(?:\{{.*\}})? (\S+)"
    accepted, drafted = (re.findall(pattern.format(kind), metrics, re.M) for kind in ("accepted", "draft"))
    return (sum(map(float, accepted)), sum(map(float, drafted))) if drafted else None
