"""No secret reaches a comment, a page or an uploaded log, and a reproduction stays useful."""

import base64
import json
import random
import shlex
import string
from urllib.parse import quote

import pytest

from bisectbot.model.analyses import Analysis
from bisectbot.model.request import Request
from bisectbot.model.results import Cause, Check, Reproduction, Result, Run
from bisectbot.reports.as_json import result_json
from bisectbot.reports.html import result_html
from bisectbot.reports.markdown import analysis_markdown, result_markdown
from bisectbot.reports.masking import Masker
from bisectbot.reports.public import copy_logs
from bisectbot.reports.terminal import plain
from support.command import script

# Each is a list of words, in which @@ stands for the secret.
ARGUMENTS = [
    *(["--api-key", "@@"], ["--api_key=@@"], ["--api-key", "first", "@@"], ["--hf-token", "@@"]),
    *(["-H", "x-api-key: @@"], ["-sH", "Authorization: Bearer @@"], ["--header=X-Odd:@@"]),
    *(["-HCookie: id=@@"], ["-u", "me:@@"], ["-ume:@@"], ["--user", "me:@@"], ["--never-seen", "@@"]),
    *(["-d", '{"prompt": "Hi", "auth": {"id": "@@"}}'], ["--json", '{"odd": ["@@"]}'], ["@@"]),
    *(["-d", '{"broken": "@@"'], ["-d", "user=me&password=@@"], ["-e", "ODD=@@"]),
    *(["https://me:@@@host/x"], ["https://@@@host/x.git"], ["http://localhost:1/v1?n=1&odd=@@"]),
    *(["https://host/hooks/@@"], ["--hf-overrides", '{"token": "@@"}']),
]
VARIABLES = ["HF_TOKEN", "DB_PASS", "OPENAI_API_KEY", "NEVER_SEEN", "VLLM_ODD", "my_thing"]
ECHOES = [
    lambda secret: f"got {secret}.",
    lambda secret: f"args: {['--x', secret]}",
    lambda secret: json.dumps({"x": secret}),
    lambda secret: f"GET /?x={quote(secret, safe='')}",
    lambda secret: base64.b64encode(secret.encode()).decode(),
    lambda secret: "Basic " + base64.b64encode(f"user:{secret}".encode()).decode(),
    lambda secret: f"{secret[:5]}\x1b[0m{secret[5:]}",
]
SHA = "1" * 40


def dummy(rng):
    alphabet = rng.choice([string.ascii_lowercase, "0123456789abcdef", string.ascii_letters + "0123"])
    start, end = ("".join(rng.choices(alphabet, k=rng.randint(7, 14))) for _ in range(2))
    return "q" + start + rng.choice(["", "-", "_", "!", "+", "%"]) + end


def typed(words, rng):
    """In one of the ways to quote a line."""
    escaped = ['"' + word.replace('"', '\\"') + '"' for word in words]
    return rng.choice([shlex.join(words), " ".join(escaped), " \\\n  ".join(escaped)])


def planted(rng, folder):
    """A result as release 0.2.0 stored it, with nothing masked, and the secrets in it."""
    secrets = []

    def secret():
        secrets.append(dummy(rng))
        return secrets[-1]

    def arguments():
        return [word.replace("@@", secret()) if "@@" in word else word for word in rng.choice(ARGUMENTS)]

    def variable():
        return f"{rng.choice(VARIABLES)}={shlex.quote(secret())}"

    serve = f"{variable()} vllm serve a/b --dtype half --api-key={secret()} --odd {secret()}"
    command = ["curl", *arguments(), "-s", *arguments()]
    if rng.random() < 0.5:
        command = ["bash", "-ec", f"export {variable()}; {typed(command, rng)} | grep Paris"]
    params = {"body": json.dumps({"prompt": "Hi", "api_key": secret()}), "odd": secret()}
    request = Request(good="a", bad="b", serve=serve, command=tuple(command), params=params)
    config = {"env": {rng.choice(VARIABLES): secret()}, "build": {"command": f"{variable()} make"}}
    files = {
        "bisectbot.yaml": json.dumps(config),
        "keys.sh": f"export {rng.choice(VARIABLES[:5])}='{secret()}'",
        "login.json": json.dumps({"password": secret()}),
    }
    recipe = Reproduction(files=files, exports=[f"export {variable()}"], search=request.command_line())
    cause = Cause(kind="env", name=rng.choice(VARIABLES), good=None, bad=secret())
    echoes = [rng.choice(ECHOES)(one) for one in secrets]
    (folder / "a.log").write_text("\n".join(echoes))
    result = Result(
        id="abc",
        outcome="inconclusive",
        summary=f"It fails: {rng.choice(echoes)}",
        advice=[f"To find the fix: `{request.command_line()}`"],
        probe=shlex.join(command),
        params=params,
        command=request.command_line(),
        reproduction=rng.choice([recipe, recipe, recipe.but(checks=(recipe.search,))]),
        failure=rng.choice(echoes),
        causes=[cause],
        checks=[Check(name="a check", state="noted", detail=rng.choice(echoes))],
        runs=[Run(commit=SHA, phase="ends", verdict="fail", detail=rng.choice(echoes), probe_log="a.log")],
        size=1,
        logs=str(folder),
    )
    return result, secrets


def traces(secret):
    """Pieces of it, as it is and in base64."""
    encoded = [base64.b64encode(secret[skip : skip + 9].encode()).decode() for skip in range(3)]
    return [secret[:8], secret[-7:], *encoded]


@pytest.mark.parametrize("seed", [0, 1, 17, 65])
def test_no_planted_secret_is_published(tmp_path, seed):
    rng = random.Random(seed)
    for number in range(6):
        result, secrets = planted(rng, tmp_path)
        analysis = Analysis(id="abc", culprit=SHA, summary=result.summary, checks=result.checks)
        copy_logs(result, tmp_path, tmp_path / "uploaded")
        comment = result_markdown(result, embed_files=rng.random() < 0.5)
        published = [comment, analysis_markdown(result, analysis), (tmp_path / "uploaded/a.log").read_text()]
        if number == 0:  # a page takes longer
            published.append(result_html(result, analysis))
        everything = "\n".join(published).replace("\\", "")
        assert not [one for one in secrets if any(trace in everything for trace in traces(one))], result.command
        assert "vllm serve a/b --dtype half" in comment


@pytest.mark.parametrize(
    "command",
    [
        "VLLM_USE_V1=1 VLLM_ATTENTION_BACKEND=FLASH_ATTN vllm serve Qwen/Qwen2.5-0.5B-Instruct -tp 2 -q fp8",
        "vllm serve gpt2 --kv-cache-dtype=fp8_e4m3 --gpu-memory-utilization 0.9 --port $BISECTBOT_PORT -O3",
        """vllm serve --seed 1 a/b --speculative-config '{"method": "ngram", "num_speculative_tokens": 3}'""",
        """vllm serve a/b --hf-overrides '{"architectures": ["DeepseekV32ForCausalLM"]}' --revision """ + "a1" * 20,
        """vllm serve a/b --kv-transfer-config '{"kv_connector": "P2pNcclConnector", "kv_role": "kv_both"}'""",
        "python -m vllm.entrypoints.openai.api_server --model /models/tiny --long-prefill-token-threshold 8",
        """curl -s "$BISECTBOT_URL/v1/chat/completions" -H 'Content-Type: application/json' """
        """-H "Authorization: Bearer $KEY" -d '{"messages": [{"role": "user", "content": "Hi!"}], "n": 2}'""",
        "bisectbot check 5d41402abc4b --probe fp8_zero --set dtype=bfloat16 --good-if 'Paris|Lyon'  # fails",
        "bisectbot run --good v0.6.1 --bad main -- pytest -x 'tests/a.py::test_b[fp8-2]' -k 'a and not b'",
        """bisectbot run --good a --bad b -- sh -c 'make test && test "$(cat n)" -lt 3 2>&1 > out.txt'""",
    ],
)
def test_an_ordinary_command_is_shown_as_typed(command):
    assert Masker().command(command) == command


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("vllm serve a/b --api-key 1234 -tp 2", "vllm serve a/b --api-key *** -tp 2"),
        ('curl "$URL/v1?key=abc" -u me:abc', 'curl "$URL/v1?key=***" -u ***'),
        ("tool --token ${KEY:-abc} # it was abc", "tool --token *** # ***"),
        ("echo abc | tool $(cat n) abc 'abc", "echo *** | tool $(cat n) *** ***"),
        ("""tool '{"a": "abc", "n": 1}'""", """tool '{"a": "***", "n": 1}'"""),
    ],
)
def test_only_the_values_are_masked(command, shown):
    assert Masker().command(command) == shown


def test_an_ordinary_log_is_shown_as_it_is():
    log = (
        "ImportError: /tmp/a1b2c3/vllm/_C.abi3.so: undefined symbol: _ZN3c104cuda20CUDACachingAllocator9allocatorE\n"
        "Pass CUDA_LAUNCH_BLOCKING=1. Compile with TORCH_USE_CUDA_DSA, or set VLLM_ATTENTION_BACKEND=FLASHINFER\n"
        f"KeyError: 'model.layers.0'; key=lambda; api_key=None; {{'token': ' Paris'}} at {'a1' * 20}\n"
        "Qwen2VLForConditionalGeneration, /home/me/models/Meta-Llama-3-8B-Instruct, PASS: test_a"
    )
    assert Masker().text(log) == log


def test_what_the_shells_variables_hold_is_masked_in_logs(monkeypatch):
    for name, value in {"HF_TOKEN_PROD": "dummyone", "FIRST": "dummytwo", "SECOND": "dummythree"}.items():
        monkeypatch.setenv(name, value)
    masker, command = Masker(), 'tool --api-key "$FIRST" --odd ${SECOND}'
    assert masker.command(command) == command
    assert masker.text("dummyone dummytwo dummythree") == "*** *** ***"


def test_the_log_of_a_run_from_another_search_is_uploaded_too(tmp_path):
    (tmp_path / "ours").mkdir()
    script(tmp_path / "theirs/1.log", "got dummy111")
    run = Run(commit=SHA, phase="ends", verdict="fail", probe_log="../theirs/1.log")
    result = Result(id="ours", outcome="inconclusive", command="tool --api-key dummy111", runs=[run])
    copy_logs(result, tmp_path / "ours", tmp_path / "uploaded")
    assert "got ***" in (tmp_path / "uploaded/theirs-1.log").read_text()


def test_json_masks_secrets_but_for_the_command_that_repeats_the_search():
    command = "bisectbot run --good a --bad b --set odd=some-value -- tool --api-key dummy111"
    fields = {"probe": "tool --api-key dummy111", "failure": "no dummy111", "params": {"odd": "some-value"}}
    shown = result_json(Result(id="abc", outcome="inconclusive", command=command, **fields))
    assert shown.pop("command") == command and "dummy111" not in json.dumps(shown)
    assert shown["params"] == {"odd": "some-value"}


def test_the_terminal_is_masked_only_where_it_is_published(monkeypatch):
    assert plain("--api-key dummy111").plain == "--api-key dummy111"
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert plain("--api-key dummy111").plain == "--api-key ***"
