"""Where shrinking is proposed or asked for: `plan`, `triage` and a comment."""

import pytest
from packaging.version import Version

from bisectbot.commands.plan import plan
from bisectbot.model.request import Request
from bisectbot.probe.catalog import usable_probes
from bisectbot.serving.line import ServeLine
from bisectbot.shrink.fitting import Room, on_fewer_gpus
from bisectbot.system.gpus import Gpu
from bisectbot.triage.proposal import propose
from support.shrinking import needs_experts_and_lora

H100 = Gpu("0", "GPU-0", "NVIDIA H100", Version("9.0"), 80.0, "580")


@pytest.mark.parametrize(
    ("server", "is_proposed"),
    [
        ("deepseek-ai/DeepSeek-V3 -tp 8", True),
        ("Qwen/Qwen3-235B-A22B", True),
        ("meta-llama/Llama-3.1-70B-Instruct", True),
        ("Qwen/Qwen2.5-72B-Instruct-AWQ", False),
        ("Qwen/Qwen3-30B-A3B", False),
        ("Qwen/Qwen2.5-0.5B", False),
    ],
)
def test_triage_proposes_it_for_a_model_that_is_too_large(server, is_proposed):
    report = f"[Bug]: crash\nIt works in v0.9.0, and fails in v0.10.0.\n```\nvllm serve {server}\nKeyError: 'x'\n```"
    probes = {name: probe.declared for name, probe in usable_probes([]).items()}
    warnings = propose([report], probes, [H100]).warnings
    assert any("--shrink" in warning for warning in warnings) == is_proposed


@pytest.mark.parametrize(("size", "shrink", "count"), [(8, False, 1), (8, True, 0), (1, False, 0)])
def test_plan_proposes_it_unless_it_was_given(lab, size, shrink, count):
    serve = f"vllm serve {lab.model} -tp {size}"
    request = Request(repo=str(lab.repo.path), good="good", bad="bad", serve=serve, shrink=shrink)
    obstacles = plan(request, lab.context(needs_experts_and_lora)).obstacles
    assert ["--shrink" in obstacle for obstacle in obstacles] == [True] * count


def test_weights_are_set_against_the_memory_of_all_the_servers_gpus():
    config = {"num_hidden_layers": 80, "hidden_size": 8192, "num_attention_heads": 64}
    config |= {"num_key_value_heads": 8, "intermediate_size": 28672, "vocab_size": 128256}
    room = Room(4, 80e9)
    assert "141.1 GB" in room.why_too_small(ServeLine("vllm serve m"), config)
    assert room.why_too_small(ServeLine("vllm serve m -tp 2"), config) is None


@pytest.mark.parametrize(("gpus", "sizes"), [(1, []), (2, ["2"]), (4, ["2", "2"]), (32, ["8", "4"])])
def test_each_kind_of_parallelism_stays_if_it_can(gpus, sizes):
    line = on_fewer_gpus(ServeLine("vllm serve m -tp 8 -pp 4"), gpus)
    assert [option.value for option in line.options] == sizes
