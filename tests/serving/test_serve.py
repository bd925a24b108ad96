"""--serve through the command line, on real servers at the loopback address."""

import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from bisectbot.commands.check import check_commit
from bisectbot.errors import Cancelled, MachineFault
from bisectbot.model.request import Setup
from bisectbot.serving import ports
from bisectbot.system.processes import why_no_sandbox
from bisectbot.system.sandbox import Sandbox
from support import fake_gpus
from support.command import script, wait_until
from support.inside import context, in_process
from support.repositories import git

CURL = [
    "--",
    "sh",
    "-c",
    """curl -s --noproxy '*' $BISECTBOT_URL/v1/completions -d '{"model": "./model", "prompt": "Paris?"}'""",
]
HUB = """
import fnmatch, os, pathlib

def snapshot_download(repository, revision, allow_patterns):
    home = pathlib.Path(os.environ["HF_HOME"])
    revision = revision or (home / "main").read_text()
    folder = home / "hub" / ("models--" + repository.replace("/", "--")) / "snapshots" / revision
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "model.safetensors"):
        if any(fnmatch.fnmatch(name, pattern) for pattern in allow_patterns):
            (folder / name).touch()
            with (home / "fetches").open("a") as fetches:
                print(repository, revision, name, file=fetches)
    (home / "main").write_text("newer")
    return str(folder)
"""


def log(found, kind):
    return "".join(path.read_text() for path in sorted(Path(found["logs"]).glob(f"*-{kind}.log")))


@pytest.fixture
def port():
    with ports.reserved("127.0.0.1", None, threading.Event()) as free:
        pass
    return free


@pytest.mark.slow
def test_a_crash_at_start_is_found_past_another_crash(project):
    served = project("", "other-crash", "", "no-start", "no-start")

    result = served.search()

    assert (result["culprit"], result["failure"]) == (served.repo[3], "ValueError: the weights have the wrong shape")
    assert "--serve" in result["command"]


@pytest.mark.slow
def test_a_wrong_answer_is_found_past_an_exception(project):
    served = project("", "survives", "", "garbage", "garbage")

    result = served.search("--good-if", "Paris", *CURL)

    assert (result["culprit"], result["failure"]) == (served.repo[3], "the output doesn't match 'Paris'")


@pytest.mark.parametrize(
    ("faults", "client", "failure"),
    [
        ("", [], None),
        ("embedding", [], None),
        ("dies", CURL, "ZeroDivisionError: no blocks"),  # both exit with 0
        ("survives", [], "ZeroDivisionError: no blocks"),
        ("segfault", ["--", "sh", "-c", f"{CURL[-1]}; echo 'ProbeFailure: no reply'; exit 1"], "Segmentation fault"),
        ("", ["--bad-if", "optional library", "--", "true"], "the output matches 'optional library'"),
    ],
)
def test_a_failure_is_named_by_the_servers_log(project, faults, client, failure):
    found = project("", faults).check(*client)

    assert found["verdict"] == ("bad" if failure else "good")
    assert failure is None or failure in found["failure"]
    assert "GPU KV cache size" in log(found, "server")


def test_a_server_that_never_gets_ready_is_a_hang(project):
    found = project("", "loading").check("--timeout", "0.5", "--", "touch", Path("ran").absolute())

    assert found["failure"].startswith("timed out")
    assert not Path("ran").exists()


def test_a_server_put_in_the_background_is_waited_for_and_ends_with_its_workers(project):
    served = project("", "worker")

    found = served.check(serve=f"$ nohup {served.SERVE} \\ \r\n --unused &")

    assert found["verdict"] == "good"
    assert not psutil.pid_exists(int(re.search(r"worker: (\d+)", log(found, "server"))[1]))


def test_a_server_that_isnt_vllm_need_only_get_ready(project):
    assert project("", "").check(serve="python -m http.server -b 127.0.0.1 $BISECTBOT_PORT")["verdict"] == "good"


def test_a_fixed_port_is_named_to_the_client(project, port):
    served, client = project("", ""), f'[ "$BISECTBOT_PORT $BISECTBOT_URL" = "{port} http://127.0.0.1:{port}" ]'
    serve = served.SERVE.replace(" $BISECTBOT_PORT", f"={port}")

    assert served.check("--repeat", 2, "--", "sh", "-c", client, serve=serve)["passes"] == 2


@pytest.mark.slow
def test_the_last_runs_connections_are_not_blamed_on_a_server_that_cant_reuse_its_port(project, port):
    with socket.create_server(("127.0.0.1", port)) as listener:
        client = socket.create_connection(("127.0.0.1", port))
        lingering = listener.accept()[0]
    served = project("", "no-reuse")

    def end_the_connection():  # once the server has tripped over it
        wait_until(lambda: any("in use" in log.read_text() for log in Path().glob("home/state/logs/*/*server.log")))
        client.close()  # the side that closes first is the one that lingers
        lingering.recv(1)
        lingering.close()

    threading.Thread(target=end_the_connection).start()

    assert served.check(serve=served.SERVE.replace("$BISECTBOT_PORT", str(port)))["verdict"] == "good"


def test_another_programs_port_is_never_tested(project):
    served = project("", "")
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        done = served.call(
            ["check", "bad"], serve=served.SERVE.replace("$BISECTBOT_PORT", str(theirs.getsockname()[1]))
        )
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()

    assert done.status == 3
    assert "is held by another program" in done.json["error"]


def test_a_listener_outside_the_servers_processes_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ports.require_ours(listener.getsockname()[1], {psutil.Process().pid})
        with pytest.raises(MachineFault):
            ports.require_ours(listener.getsockname()[1], {1})


def test_runs_on_one_port_take_turns(port):
    def take(cancel):
        with ports.reserved("127.0.0.1", port, cancel) as taken:
            return taken

    given_up = threading.Event()
    given_up.set()
    with ThreadPoolExecutor(1) as pool:
        with ports.reserved("127.0.0.1", port, threading.Event()):
            waiting = pool.submit(take, threading.Event())
            with pytest.raises(Cancelled):
                take(given_up)
            assert not waiting.done()
        assert waiting.result() == port


def test_the_server_gets_as_many_gpus_as_it_asks_for_and_never_the_reporters(project, tmp_path, monkeypatch):
    gpus = fake_gpus.install(tmp_path / "bin", monkeypatch, "9.0", "9.0", "9.0")
    served = project("", "")
    serve = f"CUDA_VISIBLE_DEVICES=6,7 {served.SERVE} -tp 2"

    assert "GPUs: 0,1\n" in log(served.check(serve=serve), "server")
    gpus.set("9.0")
    assert "needs 2 GPUs" in served.call(["check", "bad"], serve=serve).json["error"]


@pytest.mark.parametrize("free_mib", [80_000, 30_000])
def test_peak_memory_leaves_out_what_other_programs_hold(project, tmp_path, monkeypatch, free_mib):
    gpus = fake_gpus.install(tmp_path / "bin", monkeypatch).set("9.0", "9.0", free_mib=free_mib)
    while_serving = f"""case "$*" in
        *--query-gpu=memory.free*) yes {free_mib - 1000} | head -2;;
        *--query-gpu=memory.used*) yes {81_000 - free_mib} | head -2;;
        *) cat {gpus.table};;
    esac"""
    script(tmp_path / "bin" / "nvidia-smi", while_serving)
    served = project("", "")

    checked = served.check("--probe", "memory", "--metric", "peak_memory_mb", serve=f"{served.SERVE} -tp 2")

    assert checked["values"] == [pytest.approx(2 * 1000 * 2**20 / 1e6, abs=1)]


def test_files_in_the_users_folder_reach_the_server(project, tmp_path):
    served = project("", "")
    (tmp_path / "models" / "mine").mkdir(parents=True)
    script(tmp_path / "start.sh", f'[ -d "$1" ] && exec {served.SERVE} --api-key hunter2')

    assert served.check(serve="./start.sh models/mine")["verdict"] == "good"


def test_curl_gets_its_file_and_no_proxy(project, tmp_path, monkeypatch, port):
    served = project("", "")
    (tmp_path / "body.json").write_text('{"model": "./model"}')
    monkeypatch.setenv("http_proxy", "unsupported://proxy")
    curl = ["curl", "-sS", f"127.0.0.1:{port}/v1/completions", "-d", "@body.json"]

    found = served.check("--good-if", "Paris", "--", *curl, serve=served.SERVE.replace("$BISECTBOT_PORT", str(port)))

    assert found["verdict"] == "good"


@pytest.mark.skipif(bool(why_no_sandbox()), reason="needs bubblewrap")
def test_server_and_client_meet_in_the_sandbox(project):
    served = project("", "")
    confined = replace(context({"python": sys.executable}), sandbox=Sandbox(confine=True))

    found = check_commit(Setup(serve=served.SERVE, probe="memory", repo=str(served.repo.path)), "bad", 1, confined)

    assert [run.value for run in found.runs] == [1600]


def test_the_model_is_fetched_once_and_stays_at_that_revision(project, tmp_path, monkeypatch):
    served = project("", "", files={"huggingface_hub.py": HUB})
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    (tmp_path / "main").write_text("first")
    show = 'cd $HF_HUB_CACHE/models--owner--name && echo "offline=$HF_HUB_OFFLINE" snapshots/$(cat refs/main)/*.json'

    found = served.check("--repeat", 2, serve=f"({show}) && {served.SERVE.replace('./model', 'owner/name')}")

    assert log(found, "server").count("offline=1 snapshots/first/config.json") == found["passes"] == 2
    assert (tmp_path / "fetches").read_text() == "owner/name first config.json\nowner/name first model.safetensors\n"


def test_the_sanitizer_watches_the_server(project, tmp_path, monkeypatch):
    report = "========= Invalid __global__ read of size 4 bytes"
    script(
        tmp_path / "bin" / "compute-sanitizer", f'while [ "${{1#--}}" != "$1" ]; do shift; done; echo "{report}"; "$@"'
    )
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    found = project("", "").check("--sanitize")

    assert found["failure"] == "Invalid __global__ read of size 4 bytes"
    assert report in log(found, "server")


@pytest.mark.slow
def test_env_finds_the_variable_that_stops_a_server(project, tmp_path):
    served = project("", "")
    (tmp_path / "good.yaml").write_text("env: {A: x, B: x}")
    (tmp_path / "bad.yaml").write_text("env: {A: y, B: y}")
    sides = ["env", "--rev", "bad", "--good", "good.yaml", "--bad", "bad.yaml", "--confidence", "0.9"]

    result = served.call(sides, serve=f'[ "$B" = x ] && {served.SERVE}').json

    assert [cause["name"] for cause in result["causes"]] == ["B"]


def test_plan_takes_a_server(project):
    assert project("", "", "").call(["plan", "--good", "good", "--bad", "bad"]).json["commits"] == 2


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--serve", " "], "--serve is empty"),
        (["--serve", "vllm serve 'm"], "no closing quotation"),
        (["--serve", "sudo docker run --gpus all vllm/vllm-openai --model m"], "the image's vLLM"),
        (["--serve", "no-such-server $BISECTBOT_PORT"], "command not found"),
        (["--serve", "vllm serve m --port 99999"], "a TCP port"),
        (["--probe", "latency"], "is a client"),
        (["--", "vllm", "serve", "m"], "--serve 'vllm serve m'"),
        (["--bad-if", "(", "--", "true"], "--bad-if '(' isn't a regular expression"),
        (["--metric-regex", r"\d+", "--", "true"], "needs a group"),
        (["--bad-if", "x", "--metric", "y", "--", "true"], "each say what counts as bad"),
    ],
)
def test_mistakes(project, words, complaint):
    done = in_process("check", "bad", "--repo", project("", "").repo.path, "--json", *words)

    assert done.status == 2
    assert complaint in done.json["error"]


@pytest.mark.slow
def test_the_watch_finds_the_commit_that_stops_a_server(project):
    served = project("", "no-start", "no-start")
    tick = ["watch", "--once", "--branch", "watched", "--confidence", "0.9"]
    git(served.repo.path, "branch", "watched", "good")
    assert served.call(tick).status == 0

    git(served.repo.path, "branch", "--force", "watched", "bad")

    assert served.repo[1] in served.call(tick).out


def test_what_a_server_needs_reaches_the_run(project):
    client = '[ "$BISECTBOT_NEEDS_RAY" = 1 ] && [ -z "$VLLM_HOST_IP" ]'
    serve = "true --distributed-executor-backend ray; python -m http.server -b 127.0.0.1 $BISECTBOT_PORT"
    assert project("", "").check("--", "sh", "-c", client, serve=serve)["verdict"] == "good"
