"""What is read from a server's command, as people write it."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.builds.environments import Requirements
from bisectbot.builds.vllm.inputs import wants_rust
from bisectbot.builds.vllm.requirements import add_vllm_files
from bisectbot.config.settings import Config
from bisectbot.errors import Mistake
from bisectbot.serving.command import read_server_command
from bisectbot.serving.needs import config_for


def read(text, **environment):
    return read_server_command(text, None, environment)


@pytest.mark.parametrize(
    ("text", "port", "gpus"),
    [
        ("vllm serve a/b", 8000, 1),
        ("vllm serve a/b --port ${BISECTBOT_PORT} -tp 2 -pp=2 -dcp 2", None, 4),
        ("vllm serve a/b \\\n  --port=9000 \\ --tensor_parallel_size 4", 9000, 4),
        ("vllm serve a/b --tensor-parallel 2 --data-parallel-size 8 --data-parallel-size-local 2", 8000, 4),
        ("export TP=8; vllm serve a/b -tp $TP --port ${PORT:-8100} --data-parallel-rpc-port 7", 8100, 8),
        ("CUDA_VISIBLE_DEVICES=0,1,2,3 vllm serve a/b", 8000, 1),
        ("CUDA_VISIBLE_DEVICES=0 vllm serve a/b --port 1 & CUDA_VISIBLE_DEVICES=1 vllm serve a/b --port 2", 2, 2),
    ],
)
def test_port_and_gpus(text, port, gpus):
    assert (read(text).fixed_port, read(text).gpus) == (port, gpus)


def test_each_of_two_servers_gets_one_of_our_gpus():
    command = read('CUDA_VISIBLE_DEVICES=5 a & CUDA_VISIBLE_DEVICES="2" b')
    assert command.on_gpus(["0", "3"]) == "CUDA_VISIBLE_DEVICES=0 a & CUDA_VISIBLE_DEVICES=3 b"


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("vllm serve $MODEL --revision v2", {"from/shell@v2": "auto"}),
        (
            "python3 -m vllm.entrypoints.openai.api_server --model gpt2 --tokenizer a/b",
            {"gpt2": "auto", "a/b": "dummy"},
        ),
        ("vllm serve a/b --load-format dummy", {"a/b": "dummy"}),
        (
            """vllm serve /m --speculative-config '{"model": "c/d"}' --lora-modules x=e/f""",
            {"c/d": "auto", "e/f": "auto"},
        ),
        ("vllm serve a/b --speculative-model [ngram]", {"a/b": "auto"}),
        ("vllm serve a/b-GGUF:Q4_K_M --tokenizer a/b", {}),
        ("python app.py serve a/b", {}),
        ("vllm serve --port 8001 a/b --load-format mistral", {"a/b": "mistral"}),
        ("vllm serve a/b --spec-model c/d", {"a/b": "auto", "c/d": "auto"}),
        ("vllm serve a/b -sc.model c/d -sc.revision v1", {"a/b": "auto", "c/d@v1": "auto"}),
        ("vllm serve a/b --port 1 & vllm serve c/d --port 2", {"a/b": "auto", "c/d": "auto"}),
    ],
)
def test_models(text, models):
    assert read(text, MODEL="from/shell").models == models


def test_a_configuration_file_gives_options_and_is_part_of_the_question(tmp_path):
    (tmp_path / "server.yaml").write_text("model: a/b\nport: 9000\ntensor_parallel_size: 4\n")
    (tmp_path / "out.txt").write_text("from an earlier run")
    text = "vllm serve --config server.yaml -tp 2 --port 9100 > out.txt"
    first = read(text)
    assert (first.models, first.fixed_port) == ({"a/b": "auto"}, 9100)

    (tmp_path / "out.txt").write_text("from a later one")
    assert read(text).digest == first.digest
    (tmp_path / "server.yaml").write_text("model: a/b\nport: 9000\ntensor_parallel_size: 4\n# edited")
    assert read(text).digest != first.digest


@given(st.text("vllm serv-tp=$'\"\\\n{}12/;&~\0", max_size=40))
def test_any_text_is_read_or_refused(text):
    try:
        command = read(f"vllm serve {text}")
    except Mistake:
        return
    assert command.gpus >= 1
    assert all(command.models.keys())


@given(st.text(st.characters(exclude_characters="\0\r$", exclude_categories=["Cs"]), max_size=30))
def test_a_quoted_value_is_passed_as_it_is(value):
    text = shlex.join(["vllm", "serve", "a/b", "--chat-template", f"x {value} \\ -x; docker run", "--port", "9000"])
    assert (read(text).text, read(text).fixed_port) == (text, 9000)


def test_the_rust_front_end_is_built_for_a_server_that_turns_it_on():
    assert wants_rust(config_for(Config(), read("VLLM_USE_RUST_FRONTEND=1 vllm serve a/b"), {}).env)
    assert not wants_rust(config_for(Config(), read("VLLM_USE_RUST_FRONTEND=0 vllm serve a/b"), {}).env)


def test_the_ray_back_end_gets_ray_and_the_machines_address():
    with_ray = {"BISECTBOT_NEEDS_RAY": "1", "VLLM_HOST_IP": ""}
    assert config_for(Config(), read("vllm serve a/b -dpb ray"), {}).env == with_ray
    assert config_for(Config(), None, {"distributed_executor_backend": "ray"}).env == with_ray
    assert config_for(Config(), read("vllm serve a/b --distributed-executor-backend mp"), {}).env == {}
    for listed, wanted in (("numpy", "ray[cgraph]"), ("ray>=2.9", "ray>=2.9")):
        requirements = Requirements({"requirements/cuda.txt": listed}.get)
        add_vllm_files("cuda", [], requirements, ray=True)
        assert [line for line in requirements.lines if line.startswith("ray")] == [wanted]


def test_an_edited_line_is_read_again():
    command = read("vllm serve a/b")
    edited = command.with_line(command.line.with_option("port", "$BISECTBOT_PORT").with_model("c/d"))
    assert (edited.fixed_port, edited.models) == (None, {"c/d": "auto"})
    assert edited.digest != command.digest
