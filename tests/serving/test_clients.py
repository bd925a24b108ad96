"""The general probes and probekit's client, against a stand-in for vLLM's server."""

import json
import os
import runpy
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot import probekit
from bisectbot.logparse.metrics import readings_in
from bisectbot.probe.catalog import BUNDLED
from bisectbot.serving import ports
from support import model_server
from support.command import wait_until

CHAT = '{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}'
TASK = """
task: capitals
dataset_path: json
dataset_kwargs: {{data_files: {{test: {folder}/capitals.jsonl}}}}
test_split: test
output_type: generate_until
doc_to_text: "The capital of {{{{country}}}} is"
doc_to_target: " {{{{capital}}}}"
generation_kwargs: {{until: ["."], max_gen_toks: 1}}
metric_list: [{{metric: exact_match, aggregation: mean, higher_is_better: true}}]
"""


def metric_in(output, name):
    return readings_in(output, name)[0].value


@pytest.fixture
def serve(tmp_path, monkeypatch):
    started = []

    def start(faults=""):
        (tmp_path / "faults").write_text(faults)
        with ports.reserved("127.0.0.1", None, threading.Event()) as port, (tmp_path / "server.log").open("w") as log:
            command = [sys.executable, "-uS", model_server.__file__, "--port", str(port)]
            started.append(subprocess.Popen(command, stdout=log, stderr=log))
            monkeypatch.setenv("BISECTBOT_URL", f"http://127.0.0.1:{port}")
            monkeypatch.setenv("BISECTBOT_SERVER_LOG", log.name)
            monkeypatch.setenv("BISECTBOT_SERVER_PIDS", str(started[-1].pid))
            wait_until(lambda: probekit.served().request("/health").status)

    yield start
    for server in started:
        server.kill()
        server.wait()


@pytest.fixture
def probe(monkeypatch, capfd):
    def run(name, **params):
        monkeypatch.setenv("BISECTBOT_PARAMS", json.dumps({key: str(value) for key, value in params.items()}))
        monkeypatch.setitem(sys.modules, "probekit", probekit)
        monkeypatch.setattr(sys, "argv", [str(BUNDLED / f"{name}.py")])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(sys.argv[0], run_name="__main__")
        return stop.value.code, capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("faults", "params", "status", "said"),
    [
        ("", {"body": CHAT, "stream": "true", "match": "^ Paris Paris$"}, 0, "/v1/chat/completions answered 1"),
        ("", {"path": "/metrics", "match": "block_size"}, 0, "good"),
        ("", {"body": '{"model": "other"}', "status": 404, "match": "does not exist"}, 0, "good"),
        ("crowd", {"concurrency": 4}, 0, "4 of 4"),
        ("", {"status": 400}, 1, "ProbeFailure: the reply has HTTP status 200, not 400"),
        ("", {"body": '{"model": "other"}'}, 1, "ProbeFailure: the server refused a request with HTTP 404: The model"),
        ("garbage", {"match": "Paris"}, 1, "ProbeFailure: the reply doesn't match 'Paris'"),
        ("garbage", {"reject": "( !){8}", "stream": "true"}, 1, "ProbeFailure: the reply matches"),
        ("survives", {"match": "Paris"}, 1, "error: a request got HTTP 500"),
        ("stream-error", {"stream": "true"}, 1, "error: a request got an error in its reply: the engine is dead"),
        ("stream-ends", {"stream": "true"}, 1, "error: a request got a reply that was cut off"),
        ("segfault", {}, 1, "error: a request got no reply"),
        ("", {"body": "{'a': 1}"}, 125, "mistake: body isn't JSON"),
        ("", {"path": "http://example.invalid/"}, 125, "mistake: path must"),
    ],
)
def test_request(serve, probe, faults, params, status, said):
    serve(faults)
    ended, output = probe("request", **params)
    assert ended == status, output
    assert said in output


def test_latency_times_the_first_token_and_never_repeats_a_prompt(serve, probe):
    serve("slow-start")

    _, output = probe("latency", requests=3, input_len=5, output_len=4)

    assert 50 <= metric_in(output, "ttft_ms") <= metric_in(output, "latency_ms")
    assert 0 < metric_in(output, "tokens_per_second") <= 4 / 0.05
    assert metric_in(output, "tpot_ms") is not None
    requests = [line for line in Path("server.log").read_text().splitlines() if line.startswith("Received")]
    assert len(requests) == len(set(requests)) == 2 + 3


@pytest.mark.parametrize(
    ("faults", "tokens", "leaks"), [("", 1600, False), ("small-cache leak", 800, True), ("early-v1", 1234, False)]
)
def test_memory(serve, probe, faults, tokens, leaks):
    serve(faults)

    _, output = probe("memory", concurrency=1)

    assert metric_in(output, "kv_cache_tokens") == tokens
    assert (metric_in(output, "peak_memory_mb") > 100) == leaks


@pytest.mark.real_index
@pytest.mark.skipif(not os.environ.get("BISECTBOT_TEST_INDEX"), reason="opt-in: set BISECTBOT_TEST_INDEX=1")
def test_accuracy_with_the_real_lm_eval(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "capitals.yaml").write_text(TASK.format(folder=tmp_path))
    questions = [{"country": "France", "capital": "Paris"}, {"country": "Peru", "capital": "Lima"}]
    (tmp_path / "capitals.jsonl").write_text("\n".join(map(json.dumps, questions)))
    served = project("", "garbage")
    words = ["--probe", "accuracy", "--set", "task=capitals", "--set", f"include_path={tmp_path / 'tasks'}"]

    assert served.check(*words, "--set", "chat=true", at="good")["values"] == [0.5]
    assert served.check(*words)["values"] == [0]


def test_chat_and_complete_return_the_replies(serve):
    serve()
    server = probekit.served()

    assert server.chat("Hi", max_tokens=2).text == " Paris Paris"
    assert [reply.tokens for reply in server.complete(["a", [1, 2]], 3, concurrency=2, stream=True)] == [3, 3]
    assert server.request("/nowhere").error == 'HTTP 404: {"detail": "Not Found"}'


@given(st.lists(st.tuples(st.integers(0, 2), st.text()), min_size=1))
def test_a_streams_text_is_that_of_each_choice_in_order(pieces):
    events = [json.dumps({"choices": [{"index": index, "text": text}]}) for index, text in pieces]
    lines = [(0.0, f"data: {event}\n".encode()) for event in [*events, "[DONE]"]]

    reply = probekit.Reply(200, streamed=True, lines=lines)

    assert reply.error is None
    assert reply.texts == ["".join(text for own, text in pieces if own == index) for index in sorted(dict(pieces))]
