"""`compare` and `--probe auto`, with real git, real processes and a stand-in server."""

import shlex
import sys
from pathlib import Path

import pytest

from bisectbot.bot.commands import command_lines, parse_command, validate
from bisectbot.config.bot import BotSettings
from bisectbot.config.settings import Config
from support import toy_server
from support.inside import in_process
from support.repositories import line
from support.watching import Branch

SERVER = {"vllm/entrypoints/openai/api_server.py": Path(toy_server.__file__).read_text()}
SERVE = "python -S -m vllm.entrypoints.openai.api_server --model ./toy --port $BISECTBOT_PORT"
UNTIMED = ("--set", "part=stream,logprobs")


class Project:
    def __init__(self, folder, faults):
        self.repo = line(folder, len(faults) - 1, lambda number: {**SERVER, "faults": faults[number]})

    def call(self, *words, serve=SERVE, bad="bad"):
        return in_process(*words, "--repo", self.repo.path, "--good", "good", "--bad", bad, "--serve", serve)


@pytest.fixture
def project(tmp_path):
    Path("bisectbot.yaml").write_text(f"python: {sys.executable}\nsandbox: never\n")
    return lambda *faults: Project(tmp_path / "repo", faults)


@pytest.mark.slow
def test_the_table_has_the_worst_first_and_each_line_finds_its_own_culprit(project):
    made = project("drift=1", "blurred drift=2", "blurred lossy-stream drift=2")
    serve = f"{SERVE} --api-key hunter2hunter2"
    done = made.call("compare", *UNTIMED, "--json", "--html", "page.html", serve=serve)
    assert (done.status, done.json["runs"]) == (0, 4)
    stream, perplexity = done.json["differences"]
    assert (stream["name"], stream["good"], perplexity["name"]) == ("stream", "works", "perplexity")
    assert done.json["same"] == ["start"]
    listing = in_process("status").out
    assert "finished" in listing and "inconclusive" not in listing
    for row, culprit in ((stream, 2), (perplexity, 1)):
        assert in_process(*shlex.split(row["command"])[1:], "--json").json["culprit"] == made.repo[culprit]

    comment = in_process("report", done.json["id"], "--markdown").out
    for published in (comment, Path("page.html").read_text()):
        assert "perplexity" in published and "part=stream" in published and "hunter2" not in published
    assert str(made.repo.path) not in comment
    again = made.call("compare", *UNTIMED, serve=serve)
    assert "2 things got worse" in again.out and "asking the" not in again.err.lower()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "worst"),
    [
        ("garbage", ["perplexity"]),
        ("blurred", ["perplexity"]),
        ("slow-crowd", ["load_tpot_ms", "load_tokens_per_second"]),
        ("slow-prefill", ["long_ttft_ms", "cached_ttft_ms"]),
        ("small-cache", ["kv_cache_tokens"]),
        ("lossy-stream", ["stream"]),
        ("dies-of-json", ["structured"]),
        ("no-start", ["start"]),
    ],
)
def test_auto_names_the_commit_from_the_serve_line_alone(project, fault, worst):
    made = project("drift=1", "drift=2", f"drift=2 {fault}", f"drift=3 {fault}")
    result = made.call("run", "--probe", "auto", "--set", "seconds=0", "--json").json
    assert result["differences"][0]["name"] in worst
    assert result["culprit"] == made.repo[2]


def test_check_refuses_auto_which_has_nothing_to_compare_with(project):
    repo = project("", "garbage").repo
    done = in_process("check", "bad", "--repo", repo.path, "--serve", "true", "--probe", "auto")
    assert done.status == 2 and "bisectbot compare" in " ".join(done.err.split())


@pytest.mark.slow
def test_a_commit_against_itself_reports_nothing_in_19_of_20(project):
    made = project("drift=1", "")
    results = [made.call("compare", "--set", "seconds=0", "--fresh", "--json", bad="good").json for _ in range(20)]
    print([(one["runs"], one["summary"]) for one in results])
    assert sum(one["outcome"] == "not_reproduced" for one in results) >= 19


@pytest.mark.slow
def test_with_nothing_worse_it_is_not_reproduced_and_has_the_table(project):
    done = project("drift=1", "drift=2").call("run", "--probe", "auto", "--set", "part=stream,embeddings")
    assert done.status == 1
    assert "Nothing got worse" in done.out and "a streamed completion" in done.out and "embeddings" in done.out
    comment = in_process("report", done.out.split("bisectbot report ")[1].split()[0], "--markdown").out
    assert "Not reproduced" in comment and "| `stream` a streamed completion | works | works |" in comment
    assert "bisectbot compare --good" in comment and "/repo" not in comment


def test_a_good_end_that_doesnt_start_is_said_so(project):
    done = project("no-start", "").call("compare", "--json")
    assert (done.status, done.json["outcome"]) == (1, "good_fails")
    assert "the weights have the wrong shape" in done.json["summary"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["compare"], "needs a server"),
        (["run", "--probe", "auto", "--serve", SERVE, "--metric", "ttft_ms"], "decides by itself"),
    ],
)
def test_mistakes(words, cause):
    done = in_process(*words, "--good", "a", "--bad", "b")
    assert done.status == 2 and cause in done.err


def test_a_comment_may_ask_for_it():
    typed = command_lines("/bisect good=0.6.0 bad=0.6.1 probe=auto serve=a/b concurrency=48 part=load,own_load")
    request = validate(parse_command(typed), Config(bot=BotSettings(models=["a/*"]))).request()
    assert (request.probe, request.params) == ("auto", {"concurrency": "48", "part": "load,own_load"})


@pytest.mark.slow
def test_the_watch_compares_each_head_with_the_last(tmp_path):
    branch = Branch(tmp_path)
    entry = f"{{probe: auto, runs: 1, serve: '{SERVE}', params: {{part: 'stream,chat_stream'}}}}"
    Path("bisectbot.yaml").write_text(f"python: {sys.executable}\nsandbox: never\nwatch: {{probes: [{entry}]}}")
    branch.probes = []
    branch.push({**SERVER, "faults": ""})
    assert branch.tick() == [("good", None)]
    culprit, _ = branch.push({"faults": "lossy-stream"}, {})
    assert branch.tick() == [("regressed", culprit)]
    assert len(in_process("status", "--json").json["watched"][0]["findings"]) == 1
    branch.push({})
    assert branch.tick() == [("still_bad", None)]
    branch.push({"faults": ""})
    assert branch.tick() == [("fixed", None)]
