"""The reporter's own server, request, benchmark, test and script."""

import json
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from bisectbot.probe.catalog import usable_probes
from bisectbot.triage.proposal import propose
from support.repositories import Repo

PROBES = {name: probe.declared for name, probe in usable_probes([]).items()}
SERVER = "VLLM_USE_V1=1 vllm serve acme/chat --max-model-len 4096 --enforce-eager"
CHAT = {"messages": [{"role": "user", "content": "What's up？“Nothing”，`really`"}]}


def read(text, title="[Bug]: Trouble in 0.9.0 that 0.8.5 didn't have"):
    """¶ starts a comment."""
    return propose(f"{title}\n\n{text}".split("¶"), PROBES, None)


def server(text):
    line, loopback, rest = read(text).search.server.shell_text().partition(" --host 127.0.0.1")
    assert loopback and not rest
    return line


@pytest.mark.parametrize(
    "text",
    [
        SERVER,
        f"```bash\n$ {SERVER} > out.log 2>&1 &\n```",
        f"I start `{SERVER}` and wait.",
        f'The line "{SERVER}"(on two cards) is enough',
        f"Running {SERVER} gives an error, and --dtype half changes nothing.",
        f"启动命令：{SERVER}，然后发请求",
        f"{SERVER}; touch made && rm -r made | tee $(id)",
        SERVER.replace(" --", " \\\r\n\r\n    --"),
        SERVER.replace(" --", " \\  # why\n  --"),
        SERVER.replace(" --", "\n--"),
        SERVER.replace(" --max", " --host :: --max"),
        SERVER.replace("vllm", "nsys profile --delay 9 --force-overwrite true vllm").replace(" nsys", "\nnsys"),
        SERVER + '\n\nIt fails:\n  File "/x/vllm/entrypoints/openai/api_server.py", line 9, in run\n    raise X("y")',
        SERVER.replace(" --", " \\ --"),
        SERVER + " true --host 0.0.0.0 --port=80 --api-key hunter2 --download-dir /data",
        "export VLLM_USE_V1=1 HF_TOKEN=abc\nM=acme/chat\nvllm serve $M --max-model-len ${N:-4096} --enforce-eager",
        "CUDA_VISIBLE_DEVICES=3 VLLM_USE_V1=1 \\\n nohup python3 -u -m vllm.entrypoints.openai.api_server "
        "--max-model-len 4096 --model=acme/chat --enforce-eager",
        "sudo docker run -it --rm --gpus all -v ~/hf:/hf -e VLLM_USE_V1=1 --env HF_TOKEN=$T --ipc=host "
        "vllm/vllm-openai:v0.9.0 --model acme/chat --max-model-len 4096 --enforce-eager",
        "podman run --env=VLLM_USE_V1=1 --entrypoint bash ours:1 -c 'cd /; vllm serve acme/chat --max-model-len 4096 "
        "--enforce-eager'",
        "services:\n  llm:\n    environment: {VLLM_USE_V1: 1}\n    command: >\n      --model acme/chat\n"
        "      --max-model-len 4096 --enforce-eager\n    ports: ['80:80']\nThat is all: really",
        "containers:\n- name: llm\n  command: [vllm, serve]\n  args:\n  - acme/chat\n  - --max-model-len 4096\n"
        "  - --enforce-eager\n  env:\n  - {name: VLLM_USE_V1, value: '1'}\n- name: other\n  args: [x]",
        'CMD="docker run -u `id -u` --name x -e VLLM_USE_V1=1 \\\\\n vllm/vllm-openai acme/chat '
        '--max-model-len 4096 \\\\\n --enforce-eager"',
        "Ours:\n  - '--model=acme/chat'\n  - --max-model-len\n  - '4096'\n  - --enforce-eager\nwith\nVLLM_USE_V1=1",
        'VLLM_USE_V1=1\nrun(["--model", "acme/chat", "--max-model-len",\n "4096", "--enforce-eager"])',
        f"A flag of vllm serve\n--dtype half\n\n{SERVER}\n\nThe workaround is:\nexport VLLM_USE_DEEP_GEMM=0",
        "command:\n  - acme/chat\n  - --max-model-len 4096\n  - --enforce-eager\nenvironment:\n  - VLLM_USE_V1=1",
        'args: ["acme/chat", "--max-model-len", "4096", "--enforce-eager"]\nenv:\n- name: VLLM_USE_V1\n  value: "1"',
        SERVER.replace("acme/chat", "/hub/models--acme--chat/snapshots/abc"),
        "The model is https://huggingface.co/acme/chat\n\n" + SERVER.replace("acme/chat", "/data/chat/"),
        "I copied acme/chat to /mnt/other/chat.\n\n" + SERVER.replace("acme/chat", "/data/chat"),
        "VLLM_USE_V1=1\n\n    - vllm\n    - serve\n    - acme/chat\n    - --max-model-len 4096\n    - --enforce-eager",
        'VLLM_USE_V1=1\nPopen(["vllm", "serve", "acme/chat", "--max-model-len", "4096", "--enforce-eager"])',
        "Model: acme/chat\n\n" + SERVER.replace("acme/chat", "<your model>"),
    ],
)
def test_a_server_as_people_give_it(text):
    assert server(text) == SERVER


def test_json_options_stay_whole_and_on_one_line():
    text = """vllm serve a/b --speculative-config '{\n  "method": "ngram"\n}' -O3 -cc.mode=0 --cuda-graph-sizes 1 2"""
    assert server(text) == """vllm serve a/b --speculative-config '{"method": "ngram"}' -O3 -cc.mode=0 """ + (
        "--cuda-graph-sizes 1 2"
    )


SCRIPT = """```python
import torch
from vllm import LLM
name = "a/b"  # (not c/d
limits = {"image": 2}
llm = LLM(
    name, dtype=torch.bfloat16, task="classify", enforce_eager=False, enable_prefix_caching=False,
    limit_mm_per_prompt=limits, max_model_len=args.length, seed=__import__("os").system("touch ran"),
)
```"""


def test_a_scripts_engine_gives_every_plain_argument_and_is_never_run():
    search = read(SCRIPT).search
    options = """--dtype bfloat16 --task classify --no-enable-prefix-caching --limit-mm-per-prompt '{"image": 2}'"""
    assert search.server.shell_text() == f"vllm serve a/b {options} --host 127.0.0.1"
    assert "leaves out `--max-model-len` and `--seed`" in search.warnings[0] and not Path("ran").exists()


@pytest.mark.parametrize(
    "code",
    [
        'client.chat.completions.create(model=m.id, messages=said, extra_headers={}, extra_body={"n": 2}, user=me)',
        'requests.post(url, json={"model": name, "messages": said,\n  "n": 2})',
    ],
)
def test_a_scripts_request_goes_into_a_comparison_since_a_part_may_be_lost(code):
    search = read(f"{SERVER}\n\n```\nsaid = [{{'content': 'Hi :)'}}]\n{code}\n```\nIndexError: 3").search
    assert (search.probe, search.params) == ("auto", {"body": '{"messages": [{"content": "Hi :)"}], "n": 2}'})
    lacks = [warning.partition(",")[0] for warning in search.warnings if "script" in warning]
    assert lacks == ["The request lacks `user`"] * ("user=" in code)


@pytest.mark.parametrize(
    "value",
    [
        "v60",
        "x",
        "[" * 5000,
        "1e999j",
        "b'x'",
        "{1, 2}",
        "{**a}",
        "'" * 5001,
        "\0",
        '"' + "\\" * 200,
        "9" * 5000,
        "lambda: (",
        "(" * 90 + ")" * 90,
    ],
)
def test_an_argument_that_is_no_plain_data_stays_out_of_the_line(value):
    doubling = "".join(f"v{n + 1} = [v{n}, v{n}]\n" for n in range(60))
    search = read(f"Model: a/b\n```\nv0 = 1\n{doubling}x = x\nLLM(seed={value})\n```").search
    assert "--seed" not in search.server.shell_text()


@pytest.mark.parametrize("way", ["LLM('a/b', seed=%s)", "non-default args: {'model': 'a/b', 'served_model_name': %s}"])
def test_no_option_hides_in_a_list(way):
    assert server(way % ["1", "--trust-remote-code"]) == "vllm serve a/b"


def test_the_defaults_in_a_log_stay_out_of_the_line():
    defaults = "swap_space=4, block_size=16, gpu_memory_utilization=0.9, guided_decoding_backend='xgrammar'"
    search = read(f"INFO 01-01 09:00:00 a.py:1] args: Namespace(model='a/b', {defaults}, max_num_seqs=3)").search
    assert search.server.shell_text() == "vllm serve a/b --max-num-seqs 3 --host 127.0.0.1"


@pytest.mark.parametrize(("rate", "at_once"), [("inf", "256"), ("200", "200"), ("0.5", "1")])
def test_a_benchmarks_rate_and_the_words_beside_it_give_the_load(rate, at_once):
    text = f"{SERVER}\n\nInput prompt: 4K tokens\n\nvllm bench serve --num-prompts 1000 --request-rate {rate}"
    assert read(text).search.params == {"input_len": "4000", "concurrency": at_once}


def test_a_server_is_put_together_from_its_log():
    log = "INFO 01-01 09:00:00 [a.py:1] non-default args: {'model_tag': 'a/b', 'port': 1, 'seed': 0, 'x': Config(1), "
    log += "'enable_prefix_caching': False, 'hf_overrides': {'n': 1}}"
    search = read(log).search
    options = """--seed 0 --no-enable-prefix-caching --hf-overrides '{"n": 1}'"""
    assert search.server.shell_text() == f"vllm serve a/b {options} --host 127.0.0.1"
    assert "leaves out `--x`" in search.warnings[0] and "put together from its log" in search.warnings[1]


@pytest.mark.parametrize(
    "text",
    [
        "Workaround:\n```\n{good}\n```\nTo reproduce:\n```\n{bad}\n```",
        "```\n# fine\n{good}\n\n# hangs\n{bad}\n```",
        "{good}  # works\n{bad}",
        "```\n{good}\n```\nThis works.\n\n```\n{bad}\n```",
        "`{good}` is fine, but `{bad}` crashes.",
        "On 0.8.5:\n{good}\n\nOn 0.9.0:\n{bad}\n\n0.8.5 works.",
        "{bad}\n\n[maintainer]\n\nThe same error here:\n{good}",
        "{bad}\n\nAnd with another model:\n\n{good}",
    ],
)
def test_the_failing_command_is_taken_whole(text):
    bad = "vllm serve a/small -tp 2"
    assert server(text.format(good="VLLM_USE_V1=0 vllm serve a/large --enforce-eager", bad=bad)) == bad


@pytest.mark.parametrize("text", ["vllm serve crashes at once", "usage: vllm serve [model_tag] [options]"])
def test_talk_of_a_server_is_no_command(text):
    assert read(text).report.engine is None


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        ("a/b --trust-remote-code", "leaves out `--trust-remote-code`, which may load code"),
        ("a/b --worker_cls x --middleware y", "leaves out `--worker_cls` and `--middleware`"),
        ("""a/b -O '{"backend": "evil.compile"}'""", "leaves out `-O`, which may load code"),
        ("a/b --lora-modules x=/data/x", "leaves out `--lora-modules`, which may"),
        ("a/b -tp $GPUS", "leaves out `-tp`"),
        ("a/b -tp 2  # this works", "isn't the workaround"),
        ("a/b --nnodes 2", "one of several"),
        ("/data/b", "`/data/b`, is a folder"),
        ("$MODEL -tp 2", "in place of MODEL"),
    ],
)
def test_what_a_maintainer_should_know_is_pointed_out(words, warning):
    assert warning in read(f"vllm serve {words}").search.warnings[0]


def test_variables_that_load_code_are_left_out_by_name():
    search = read("LD_PRELOAD=x.so BASH_ENV=y VLLM_PLUGINS=z VLLM_FLASH_ATTN_VERSION=2 vllm serve a/b").search
    assert search.server.variables == {"VLLM_FLASH_ATTN_VERSION": "2"}
    assert all(name in search.warnings[0] for name in ("LD_PRELOAD", "BASH_ENV", "VLLM_PLUGINS"))


@pytest.mark.parametrize(
    "text",
    [
        "curl -s http://localhost:80/v1/chat/completions -H 'Authorization: Bearer x' -d '{body}' | jq .",
        "curl -X POST \\\n --data-raw '{quoted}' \\\n \"https://<HOST>/gateway/v1/chat/completions\"",
        "curl ${{URL}}/v1/chat/completions --json @- <<EOF\n{body}\nEOF",
        'curl localhost:8000/health\n\nThis works:\ncurl localhost:8000/v1/completions -d \'{{"prompt": "a"}}\'\n\n'
        "This gives an error:\ncurl localhost:8000/v1/chat/completions -d '{quoted}'",
    ],
)
def test_a_request_as_people_give_it(text):
    body = json.dumps({"model": "theirs", **CHAT}, ensure_ascii=False, indent=2)
    search = read(f"{SERVER}\n\n" + text.format(body=body, quoted=body.replace("'", "'\\''"))).search
    assert (search.probe, search.params["path"]) == ("auto", "/v1/chat/completions")
    assert json.loads(search.params["body"]) == CHAT


def test_a_body_alone_is_a_request_and_a_reply_is_not():
    text = f'{SERVER}\n\nI get\n{{"choices": [], "prompt": "x"}}\nfor\n```json\n{json.dumps(CHAT)}\n```'
    assert json.loads(read(text).search.params["body"]) == CHAT


BENCHMARK = "vllm bench serve --model a/b --save-result --random-input-len 900 --random_output_len=30 --num-prompts 12"
CURL = """curl localhost:1/v1/completions -d '{"prompt": "a"}'"""
REQUEST = """--set path=/v1/completions --set body={"prompt": "a"}"""
LENGTHS = "--set input_len=900 --set output_len=30 --set concurrency=12"


@pytest.mark.parametrize(
    ("title", "text", "words"),
    [
        ("TTFT is higher", BENCHMARK, f"--probe auto {LENGTHS}"),
        ("Crash", BENCHMARK + "\nIndexError: 3", f"--probe auto {LENGTHS}"),
        (
            "Slow",
            "12 concurrent users, 900-token prompts and an output length: 30.",
            f"--probe auto {LENGTHS}",
        ),
        ("Slow", "- Input tokens: 900\n- OSL=30\n- batch size 12", f"--probe auto {LENGTHS}"),
        ("Slow", "With 2k input we get 500 output tokens/s.", "--probe auto --set input_len=2000"),
        ("Slow", "Total input tokens: 900", "--probe auto"),
        ("Slow", "A 2.5k input tokens limit, and concurrency 1,000", "--probe auto"),
        ("Crash", CURL + "\nIndexError: 3", f"--probe request {REQUEST}"),
        ("Too lax", CURL + "\n\nI expected HTTP 400, and got 200.", f"--probe request {REQUEST} --set status=400"),
        ("Odd replies", CURL, f"--probe auto {REQUEST}"),
        (
            "Accuracy dropped",
            "lm_eval --model local-chat-completions --model_args num_concurrent=9 --tasks mmlu,arc --num_fewshot 0",
            "--probe accuracy --set task=mmlu --set concurrency=9 --set num_fewshot=0 --set chat=true",
        ),
        ("Crash", "IndexError: 3", ""),
    ],
)
def test_the_client_is_what_the_reporter_sent(title, text, words):
    assert " ".join(read(f"{SERVER}\n\n{text}", title).search.words()[2:]) == words


@pytest.mark.parametrize(
    ("text", "is_warned"),
    [
        ("Every video is described badly.", True),
        ("It happens with Lark2-VL.", False),
        (f"Every video is described badly.\n\n{CURL}", False),
        ("Both images run out of video memory on an H100 NVL.", False),
    ],
)
def test_what_the_comparison_does_not_try_is_pointed_out(text, is_warned):
    warnings = read(f"{SERVER}\n\n{text}").warnings
    assert any("sends no video" in warning for warning in warnings) == is_warned


def test_a_metric_is_never_searched_from_good_auto():
    proposal = read(f"{SERVER}\n\nlm_eval --tasks gsm8k", "Lower scores in 0.9.0")
    assert proposal.ends(proposal.search) == (None, "0.9.0") and not proposal.is_complete(proposal.search)


def test_a_benchmark_with_no_server_is_compared_with_its_own_model_and_lengths():
    search = read("vllm bench latency --model a/b -tp 2 --input-len 9 --batch-size 3", "Much slower").search
    assert search.server.shell_text() == "vllm serve a/b -tp 2 --host 127.0.0.1"
    assert (search.probe, search.params) == ("auto", {"concurrency": "3", "input_len": "9"})


@pytest.mark.parametrize(
    ("text", "model", "is_a_guess"),
    [
        ("vllm serve /srv/store/acme/Lark-7B -tp 2", "acme/Lark-7B", True),
        ("vllm serve /data/models/Qwen3-8B/ -tp 2", "Qwen/Qwen3-8B", True),
        ("vllm serve /home/Qwen2___5-7B -tp 2", "Qwen/Qwen2.5-7B", True),
        ("vllm serve Qwen-Qwen2.5-7B -tp 2", "Qwen/Qwen2.5-7B", True),
        ("vllm serve mypath/DeepSeek-V3 -tp 2", "deepseek-ai/DeepSeek-V3", True),
        ("LLM('hf_cache/Qwen3-8B')", "Qwen/Qwen3-8B", True),
        ("We serve GPT OSS 20B.", "openai/GPT-OSS-20B", True),
        ("We serve Qwen/Qwen2-VL, as Qwen2 VL is good.", None, False),
        ("vllm serve /m/Qwen3-8B-Q4.gguf -tp 2", None, False),
        ("We serve Qwen 2.5 7B Instruct on two cards.", "Qwen/Qwen2.5-7B-Instruct", True),
        ("With llama3.1 8b it is slow.", "meta-llama/llama-3.1-8b", True),
        ("vllm serve /m/Qwen3-8B-FP8-dynamic", "RedHatAI/Qwen3-8B-FP8-dynamic", True),
        ("docker run -v /d/Qwen3-8B:/model vllm/vllm-openai --model /model", "Qwen/Qwen3-8B", True),
        ("vllm serve /d/Lark-7B\n\nThere is no trouble with Qwen3-8B.", None, False),
        ("vllm bench serve --model acme/chat", "acme/chat", False),
        ("Qwen3-8B is slow.\nIt is Qwen3-8B-AWQ.", "Qwen/Qwen3-8B-AWQ", True),
        ("We serve gpt-oss-20b.", "openai/gpt-oss-20b", True),
        ("We serve `acme/Lark-7B-FP8`, on CUDA/ROCm and in and/or mode.", "acme/Lark-7B-FP8", False),
        ("vllm serve /home/sam/Lark-7B -tp 2", None, False),
        ("vllm serve /data/my_models/Lark-7B -tp 2", None, False),
        ("vllm serve $M -tp 2\n\nSee vllm/model_executor/models/qwen3-8b.py", None, False),
    ],
)
def test_a_models_name_comes_from_its_folder_or_from_prose(text, model, is_a_guess):
    search = read(text).search
    assert (search.server.model, any("guess" in warning for warning in search.warnings)) == (model, is_a_guess)


def test_what_vllm_chose_by_itself_is_no_option():
    log = "INFO LLM engine (v0.9.0) with config: model='a/b', quantization=awq_marlin, max_seq_len=64, "
    assert server(log + "enforce_eager=False") == "vllm serve a/b --max-model-len 64"


def test_settings_in_a_list_make_a_server():
    text = "- model: acme/Lark-7B\n- max-model-len : 8192\n- Enforce_eager = True, TP=4"
    assert server(text) == "vllm serve acme/Lark-7B --max-model-len 8192 --enforce-eager --tensor-parallel-size 4"


def test_a_report_with_a_build_or_several_tests_goes_to_ci():
    for text in ("FAILED a/test_b.py::test_c - x\nFAILED a/test_b.py::test_d - y", "https://ci.invalid/a/b/builds/7"):
        proposal = read(text, "[CI Failure]: red")
        assert proposal.line(proposal.search) == "bisectbot ci REPORT"


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("pytest -s -p evil -v tests/a/test_b.py -k 'x and not y'; id", ["tests/a/test_b.py", "-k", "x and not y"]),
        ("`pytest -v kernels/ --ignore kernels/test_c.py`", ["tests/kernels"]),
        ("pytest -v a/test_b.py\n\nFAILED a/test_b.py::test_c[x-1.5] - assert 0", ["tests/a/test_b.py::test_c[x-1.5]"]),
        ("### Name of failing test\n\n`a/test_b.py::Cases::test_c`", ["tests/a/test_b.py::Cases::test_c"]),
        ("pytest /srv/vllm/tests/test_b.py", ["tests/test_b.py"]),
        (
            "pytest a/test_b.py --tp-size=2 --basetemp=x --config-list-file ../y",
            ["tests/a/test_b.py", "--tp-size", "2"],
        ),
        ("pytest ../../test_b.py /etc/test_c.py", ()),
    ],
)
def test_a_failing_test(text, arguments):
    assert list(read(text, "[CI Failure]: red").search.pytest[1:]) == list(arguments)


def test_a_script_is_found_with_or_without_its_fence():
    code = "import os\nfrom vllm import LLM\n\nLLM('a/b').generate('“hi”')\n"
    for text in (f"```python\n{code}```\nIt hangs.", f"Try this:\n\n{code}\nAnd then it hangs for ever."):
        assert read(text).script.source == code
    assert read("Nothing here.¶" + code).script is None


@pytest.mark.parametrize(
    ("text", "suspects"),
    [
        ("This was probably introduced by #12345, see also issue #200.", ["#12345"]),
        ("I bisected it to commit `abc1234`.¶Reverting PR 4321 fixes it.", ["abc1234", "#4321"]),
        ("The cause: https://github.com/vllm-project/vllm/pull/777", ["#777"]),
        ("The regression is fixed by #12345.", []),
        ("It is not caused by #12345.", []),
        ("A duplicate of #12345, which broke my week", []),
    ],
)
def test_a_named_suspect(text, suspects):
    proposal = read(text)
    words = shlex.split(proposal.line(proposal.search))
    assert [value for flag, value in pairwise(words) if flag == "--suspect"] == proposal.suspects == suspects


@pytest.mark.parametrize(
    "risky",
    [
        "--trust-remote-code",
        "--trust",
        "--tr",
        "--some-new-option a-word",
        "--middle x",
        "--host 0.0.0.0",
        "--config server.yaml",
        "--chat-template mine",
        "--allowed-local-media-path home",
        "--generation-config folder",
        "--tokenizer ./mine",
        "--eplb-config.initial_placement mine",
        """--hf-overrides '{"auto_map": {"AutoConfig": "a/b--c.D"}}'""",
        """-sc '{"model": "c/d", "trust_remote_code": true}'""",
        "-cc.mode --trust-remote-code",
        "-cc.mode",
    ],
)
def test_a_strangers_line_loads_no_code_and_names_no_file(risky):
    kept = "vllm serve a/b --tokenizer-mode auto --spec-model c/d --lora-modules x=e/f --some-new-number 3"
    assert server(f"{kept} {risky}") == kept


@pytest.mark.parametrize(
    "items",
    [
        "--model, acme/chat, --max-model-len, 4096, --enforce-eager",
        "vllm, serve, acme/chat, --max-model-len, 4096, --enforce-eager",
        ' "acme/chat", "--max-model-len", 4096,\n      --enforce-eager ',
    ],
)
def test_a_manifests_list_needs_no_quotes_and_its_libraries_variables_are_kept(items):
    variables = "    environment:\n      - NCCL_P2P_DISABLE=1\n      - HF_TOKEN=abc\n"
    text = f"CUDA_MODULE_LOADING=LAZY\n\nservices:\n  vllm:\n{variables}    command: [{items}]\n"
    assert server(text) == "NCCL_P2P_DISABLE=1 vllm serve acme/chat --max-model-len 4096 --enforce-eager"


def test_a_title_s_short_command_gives_way_to_the_whole_one():
    found = read(SERVER, "[Bug]: `vllm serve acme/chat` fails since 0.9.0").search.server
    assert found.shell_text().startswith(SERVER)


def test_an_option_whose_quote_is_never_closed_is_left_out_with_a_warning():
    search = read(SERVER + """ --speculative-config '{"method": "ngram",""").search
    assert "speculative" not in search.server.shell_text()
    assert "`--speculative-config`" in search.warnings[0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("acme/Lark-7B with tensor-parallel-size 4", "--tensor-parallel-size 4"),
        ("acme/Lark-7B at TP = 4, PP=2", "--tensor-parallel-size 4 --pipeline-parallel-size 2"),
        ("acme/Lark-7B (TP=4). Arguments:\ntensor-parallel-size: 8", "--tensor-parallel-size 8"),
        ("vllm serve --config a.yaml\n\nmodel: acme/Lark-7B\nmax-model-len: 64", "--max-model-len 64"),
        (
            "EngineArgs(model='acme/Lark-7B', served_model_name=None, enforce_eager=False, block_size=8)",
            "--block-size 8",
        ),
    ],
)
def test_settings_outside_a_command(text, options):
    assert server(text) == f"vllm serve acme/Lark-7B {options}"


def test_a_source_file_in_the_title_is_no_test():
    assert read("", "[Bug]: Loading fails in 0.9.0 (a missing branch in gptq.py)").report.test is None


def test_a_link_to_the_reporter_s_own_ci_is_no_ci_report():
    assert (
        read(f"0.8.5 works.\n{SERVER}\n\nOur run: https://github.com/acme/bench/actions/runs/7").search.probe == "auto"
    )


KNOWN = """
"Qwen/Qwen2.5-VL-72B-Instruct" "Qwen/Qwen2.5-VL-3B-Instruct" "Qwen/Qwen3-30B-A3B" "Qwen/Qwen3-VL-8B" "Qwen/Qwen3-8B-FP8"
"meta-llama/Meta-Llama-3-8B-Instruct" `meta-llama/Meta-Llama-3-8B` "meta-llama/Meta-Llama-3-8B" "meta-llama/Llama-3-8b"
"MiniMaxAI/MiniMax-M2" "acme/Lark-7B-hf" "copies/Qwen3-14B-Instruct" "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-FP8"
"""


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("vllm serve /data/Qwen2.5-VL-72B -tp 2", "Qwen/Qwen2.5-VL-72B-Instruct"),
        ("Qwen2.5-VL draws wrong boxes.", "Qwen/Qwen2.5-VL-3B-Instruct"),
        ("It is slow with qwen3 30b.", "Qwen/Qwen3-30B-A3B"),
        ("It is slow with Llama3 8B.", "meta-llama/Meta-Llama-3-8B"),
        ("vllm serve /data/minimax_m2 -tp 2", "MiniMaxAI/MiniMax-M2"),
        ("vllm serve /data/Lark-7B -tp 2", "acme/Lark-7B-hf"),
        ("vllm serve /m/nemotron-3-nano-30b-a3b-fp8 -tp 2", "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-FP8"),
        ("It is slow with Qwen3-8B.", "Qwen/Qwen3-8B"),
        ("It is slow with Qwen3-14B.", "Qwen/Qwen3-14B"),
        ("vllm serve /qwen2_5-vl-72b-final-0226 -tp 2", "Qwen/Qwen2.5-VL-72B-Instruct"),
        (
            "vllm serve /m/wren-2-9b-0226\n\nhttps://modelscope.cn/models/acme/Wren2-9B-Instruct",
            "acme/Wren2-9B-Instruct",
        ),
        ("vllm serve /data/Wren-7B -tp 2", None),
        ("vllm serve SomeOrg/SomeModel -tp 2", None),
        ("vllm serve /model -tp 2", None),
    ],
)
def test_a_clone_of_vllm_completes_a_name(tmp_path, text, model):
    clone = Repo(tmp_path / "vllm")
    clone.commit({"tests/models.py": KNOWN})
    clone.save()
    search = propose([f"0.9.0 is worse than 0.8.5\n\n{text}"], PROBES, None, clone.path).search
    assert (search.server.model, any("guess" in warning for warning in search.warnings)) == (model, bool(model))
