"""Cut real architectures down as `shrink` does, and load each in vLLM's own configuration code.

It runs in vLLM's environment, and needs no GPU, native code or network:

    bisectbot check REV --builds none -- python "$PWD/benchmarks/shrink_models.py"

transformers writes each config.json. It also builds the whole model and the cut one without
weights, which shows independently whether every kind of layer is still there.
"""

import json
import re
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.models import registry

CUT = runpy.run_path(str(Path(__file__).parents[1] / "src/bisectbot/shrink/model_cut.py"))
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True}
MROPE = {"rope_scaling": {"rope_type": "default", "mrope_section": [16, 24, 24]}}
NARROW = {"hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 8}
# The class, its model type, and what differs from that type's defaults.
ARCHITECTURES: list[tuple[str, str, dict[str, Any]]] = [
    ("LlamaForCausalLM", "llama", {}),
    ("Qwen2ForCausalLM", "qwen2", {"quantization_config": GPTQ}),
    ("Qwen3MoeForCausalLM", "qwen3_moe", {}),
    ("DeepseekV3ForCausalLM", "deepseek_v3", {"quantization_config": FP8}),
    ("GptOssForCausalLM", "gpt_oss", {}),
    ("Gemma2ForCausalLM", "gemma2", {}),
    ("Cohere2ForCausalLM", "cohere2", {}),
    ("Qwen3NextForCausalLM", "qwen3_next", {}),
    ("JambaForCausalLM", "jamba", {}),
    ("Gemma3ForConditionalGeneration", "gemma3", {}),
    ("LlavaForConditionalGeneration", "llava", {}),
    ("Qwen3VLForConditionalGeneration", "qwen3_vl", {"text_config": MROPE | NARROW}),
]


def merged(config: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    sections = {name: value for name, value in overrides.items() if isinstance(value, dict)}
    inner = {name: merged(config[name], value) for name, value in sections.items()}
    return config | overrides | inner


def written(config: dict[str, Any]) -> str:
    folder = Path(tempfile.mkdtemp())
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def kinds_of_layers(name: str, config: dict[str, Any]) -> set[object]:
    """Each is a layer's place, its modules' names and classes, and whether its attention slides."""
    loaded = transformers.AutoConfig.from_pretrained(written(config))
    with torch.device("meta"):
        model = getattr(transformers, name)(loaded)
    kinds = set()
    for path, layer in model.named_modules():
        if re.search(r"\.(layers|blocks)\.\d+$", path):
            modules = frozenset(
                (re.sub(r"\d+", "", inner), type(module), getattr(module, "sliding_window", None))
                for inner, module in layer.named_modules()
            )
            kinds.add((path.rpartition(".")[0], modules))
    return kinds


def load(config: dict[str, Any], overrides: dict[str, Any]) -> tuple[int, int]:
    """The layers and experts that vLLM finds."""
    arguments = EngineArgs(
        model=written(config),
        hf_overrides=overrides,
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=2048,
    )
    loaded = arguments.create_model_config()
    return loaded.hf_text_config.num_hidden_layers, loaded.get_num_experts()


def row(name: str, model_type: str, settings: dict[str, Any]) -> str:
    made = transformers.AutoConfig.for_model(model_type, architectures=[name], **settings)
    config = json.loads(made.to_json_string()) | {"torch_dtype": "bfloat16"}
    experts = CUT["fewer_experts"](config)
    cut = merged(config, experts)
    layers = CUT["fewer_layers"](cut)
    small, overrides = merged(cut, layers), experts | layers
    whole, overridden, from_a_file = load(config, {}), load(config, overrides), load(small, {})
    assert overridden == from_a_file, (overridden, from_a_file)
    assert overridden[0] < whole[0], "no layer was cut"
    kinds = kinds_of_layers(name, small)
    assert kinds == kinds_of_layers(name, cut), "a kind of layer was lost"
    change = [f"{old} to {new}" if old else "" for old, new in zip(whole, overridden, strict=True)]
    return f"| {name} | {change[0]} | {change[1]} | {len(kinds)} |"


def main() -> int:
    registry._run_in_subprocess = lambda inspect: inspect()  # each would import vLLM again
    failures = 0
    print("| Architecture | Layers | Experts | Kinds of layer |")
    for architecture in ARCHITECTURES:
        try:
            print(row(*architecture))
        except Exception as error:
            failures += 1
            print(f"| {architecture[0]} | FAILED: {error!r} |")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
