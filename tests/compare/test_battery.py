"""The battery against a stand-in server in this process, judged as `compare` judges it."""

import io
import threading
from contextlib import redirect_stdout

import pytest

from bisectbot.compare.figures import FIGURES, PART_TITLES
from bisectbot.compare.records import read_start
from bisectbot.compare.schedule import comparison_of
from bisectbot.probe.catalog import find_probe
from bisectbot.probekit import Params
from bisectbot.probekit.battery.run import PARTS, run_battery
from bisectbot.probekit.battery.sending import is_garbled
from bisectbot.probekit.battery.texts import PASSAGES
from bisectbot.probekit.verdicts import ProbeExit
from support.toy_server import make_server

DEFAULTS = {name: param.default for name, param in find_probe("battery", []).declared.params.items()}


@pytest.fixture
def ask(monkeypatch):
    def start(faults, **params):
        with make_server(faults.split()) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            monkeypatch.setenv("BISECTBOT_URL", f"http://127.0.0.1:{server.server_port}")
            try:
                with redirect_stdout(io.StringIO()) as out:
                    run_battery(Params(DEFAULTS | {"seconds": "0"} | params))
            finally:
                server.shutdown()
        return read_start(out.getvalue(), "")

    return start


def worse(good, bad):
    """The stand-in gives the same figures at each start, so one start serves twice."""
    return [row.name for row in comparison_of(([good, good], [bad, bad])).differences]


@pytest.mark.parametrize(
    ("good", "bad", "part", "found"),
    [
        ("", "garbage", "text,answers,logprobs", ["perplexity", "right_answers_percent", "garbled_percent"]),
        ("", "blurred", "text,answers,logprobs,decoding", ["perplexity"]),
        ("", "stale-cache", "logprobs,decoding", ["decoding_error"]),
        ("", "lossy-stream", "completion,chat,stream,chat_stream", ["stream", "chat_stream"]),
        ("", "forgetful", "answers,recall", ["long_recall_percent"]),
        ("", "short-call", "named_tool,auto_tool", ["streamed_tool_calls_percent"]),
        ("", "small-cache", "memory,start", ["kv_cache_tokens"]),
        ("sees", "sees bgr", "pictures,chat", ["right_colours_percent"]),
        ("sees", "", "pictures,chat", ["pictures"]),
        ("drafts", "drafts poor-drafts", "acceptance,start", ["acceptance_percent"]),
        ("drafts", "", "acceptance,start", ["acceptance"]),
        ("pooling", "pooling garbage", "embeddings,completion", ["embedding_margin"]),
        ("blurred small-cache", "", "logprobs,memory", []),
        ("drift=1", "drift=2", "text,answers,logprobs,decoding,stream", []),
    ],
)
def test_a_fault_shows_in_its_own_part_and_drift_in_none(ask, good, bad, part, found):
    names = worse(ask(good, part=part), ask(bad, part=part))
    assert [name for name in names if not name.endswith("_ms")] == found


@pytest.mark.slow
def test_the_driver_knows_every_part_and_figure(ask, monkeypatch):
    monkeypatch.setenv("BISECTBOT_START_SECONDS", "3")
    body = '{"messages": [{"role": "user", "content": "Hi"}], "tools": []}'
    starts = [ask("drafts sees", body=body, concurrency="2", output_len="2"), ask("pooling", part="embeddings,scores")]
    measured = {name for start in starts for run in start.parts.values() for name in run.figures}
    assert starts[0].plan == list(PARTS) == list(PART_TITLES)
    assert set(FIGURES) - measured == {"peak_memory_mb"}
    assert [part for part, run in starts[0].parts.items() if run.failure] == ["embeddings", "scores"]


def test_one_part_alone_is_a_test(ask):
    with pytest.raises(ProbeExit, match="stream's text differs") as stop:
        ask("lossy-stream", part="stream")
    assert stop.value.kind == "bad"


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"part": "steam"}, "Did you mean stream"),
        ({"part": "request"}, "needs a body"),
        ({"body": "{"}, "isn't JSON"),
        ({"concurrency": "many"}, "whole number"),
    ],
)
def test_a_wrong_parameter_is_a_mistake(ask, params, cause):
    with pytest.raises(ProbeExit, match=cause) as stop:
        ask("", **params)
    assert stop.value.kind == "mistake"


def test_what_is_garbled():
    assert all(map(is_garbled, ["", "!" * 20, " the" * 30, "\n" * 9, "ab\ufffd" * 4]))
    assert not any(map(is_garbled, [*PASSAGES, "Yes.", "长江是中国最长的河流，它流入东海。"]))


def test_a_log_that_was_cut_or_is_malformed_is_read_as_far_as_it_goes():
    lines = ['{"plan": ["alone", "load"]}', '{"begins": "alone"}', '{"ends": "alone", "figures": {"x": [1]}}']
    lines += ['{"begins": "load"}', '{"ends": "load", "figures": {"ttft_ms": [NaN]}}', '{"ends": "lo']
    start = read_start("\n".join(f"battery {line}" for line in lines), "KeyError: 1")
    assert (start.parts["alone"].figures, start.parts["load"].failure) == ({}, "KeyError: 1")
