"""What `memory` makes of a server's figures, and what `accuracy` asks of a server."""

import runpy
import sys
from types import SimpleNamespace

import pytest

from bisectbot import probekit
from bisectbot.probe.catalog import BUNDLED
from bisectbot.probekit.memory import kv_cache_tokens

BLOCKS = {"num_gpu_blocks": "1000", "block_size": "16"}


@pytest.fixture
def load(monkeypatch):
    """The probes import these by their own names, and lm-eval is too large to install for a test."""
    lm_eval = SimpleNamespace(simple_evaluate=None, LM=object, TaskManager=None)
    for name in ("lm_eval", "lm_eval.api.model", "lm_eval.tasks"):
        monkeypatch.setitem(sys.modules, name, lm_eval)
    monkeypatch.setitem(sys.modules, "probekit", probekit)
    return lambda name: SimpleNamespace(**runpy.run_path(str(BUNDLED / f"{name}.py")))


def concurrency(figure):
    return f"INFO Maximum concurrency for 4,096 tokens per request: {figure}x"


@pytest.mark.parametrize(
    ("cache", "log", "tokens"),
    [
        (BLOCKS, "", 16000),
        (BLOCKS, concurrency(3.91), 16000),
        (BLOCKS | {"kv_cache_size_tokens": "None"}, "", 16000),
        # A hybrid model, before and after vLLM began to report its capacity.
        (BLOCKS, concurrency(1.25), 5120),
        (BLOCKS | {"kv_cache_size_tokens": "5127"}, concurrency(1.25), 5120),
        (BLOCKS | {"kv_cache_size_tokens": "5127"}, "", 5127),
        ({}, "", None),
    ],
)
def test_the_caches_size_is_what_requests_can_use(cache, log, tokens):
    assert kv_cache_tokens(cache, log) == tokens


@pytest.mark.parametrize(
    ("until", "sent", "answer"),
    [(["1", "2", "3", "4", "; Q"], ["1", "2", "3", "4"], "Paris"), ("; Q", ["; Q"], "Paris"), (None, [], "Paris; Q")],
)
def test_four_stop_strings_are_sent_and_all_of_them_count(load, until, sent, answer):
    stops = []

    def send(path, bodies):
        stops.extend(body["stop"] for body in bodies)
        return [SimpleNamespace(text="Paris; Q")]

    model, request = SimpleNamespace(chat=False, send=send), SimpleNamespace(args=("France?", {"until": until}))
    assert load("accuracy").ServedModel.generate_until(model, [request]) == [answer]
    assert stops == [sent]
