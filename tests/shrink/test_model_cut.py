"""A cut keeps every kind of layer, and is spelled as each version of vLLM takes it."""

import json
import subprocess

import pytest

from bisectbot.model.request import Workload
from bisectbot.serving.line import ServeLine
from bisectbot.shrink.candidates import Candidate, Dialect, Speller
from bisectbot.shrink.model_cut import fewer_experts, fewer_layers

SLIDING = ["sliding"] * 5 + ["full"]
NESTED = {"text_config": {"num_hidden_layers": 48, "hidden_size": 8}, "vision_config": {"depth": 27}}


@pytest.mark.parametrize(
    ("settings", "count", "others"),
    [
        ({}, 2, {}),
        ({"first_k_dense_replace": 3}, 4, {}),
        ({"layer_types": SLIDING * 8}, 6, {"layer_types": SLIDING}),
        ({"model_type": "gemma3_text"}, 6, {}),
        ({"full_attention_interval": 4}, 4, {}),
        ({"attn_layer_period": 8, "attn_layer_offset": 4}, 5, {}),
        ({"hybrid_override_pattern": "M-M-M*" * 8}, 6, {"hybrid_override_pattern": "M-M-M*"}),
        ({"attn_layer_indices": [9, 18]}, 10, {"attn_layer_indices": [9]}),
        ({"use_sliding_window": False, "max_window_layers": 28}, 2, {}),
        ({"use_sliding_window": True, "max_window_layers": 28}, 29, {}),
        ({"layer_types": SLIDING * 8, "num_kv_shared_layers": 12}, 12, None),
        ({"linear_attn_config": {"full_attn_layers": [4, 8], "head_dim": 8}}, 4, None),
        ({"quantization_config": {"ignore": [f"model.layers.{n}.mlp" for n in range(3)]}}, 4, {}),
        ({"quantization_config": {"ignore": ["model.layers.47.mlp"]}}, 2, {}),
        ({"eos_token_id": list(range(48))}, 2, {}),
    ],
)
def test_the_shortest_start_with_every_kind_stays(settings, count, others):
    overrides = fewer_layers({"num_hidden_layers": 48, **settings})
    assert overrides.pop("num_hidden_layers") == count
    assert others is None or overrides == others


@pytest.mark.parametrize("count", [None, "48", -1, 2, 10**12, True])
def test_an_odd_or_small_count_is_left_alone(count):
    assert fewer_layers({"num_hidden_layers": count, "text_config": None}) == {}


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ({"num_experts": 128, "num_experts_per_tok": 8}, 16),
        ({"num_local_experts": 8, "num_experts_per_tok": 2}, None),
        ({"n_routed_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 2}, 32),
    ],
)
def test_every_token_still_finds_its_experts(config, count):
    assert next(iter(fewer_experts(config).values()), None) == count


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("hf_overrides _apply_dict_overrides", "hf-overrides"),
        ("hf_overrides hf_config_path", "hf-config-path"),
        ("", "tokenizer"),
    ],
)
def test_a_nested_cut_is_spelled_for_the_version(tmp_path, words, option):
    speller = Speller(Workload(), NESTED, Dialect(frozenset(words.split())))
    serve = speller.workload(Candidate("vllm serve a/b").with_cut(fewer_layers(NESTED))).serve
    line = ServeLine(serve)
    assert line.value("load-format") == "dummy" and line.value(option)
    if option == "hf-overrides":
        config = json.loads(line.value(option))
    else:
        subprocess.run(["sh", "-c", f"vllm() {{ :; }}\n{serve}"], check=True)
        config = json.loads((tmp_path / "small-model" / "config.json").read_text())
        assert config["text_config"]["hidden_size"] == 8
    assert (config["text_config"]["num_hidden_layers"], config["vision_config"]["depth"]) == (2, 2)
