"""Write a tiny seeded Llama. vLLM's own dummy weights won't do: they give loops that look like a bug."""

import json
from pathlib import Path
from typing import Any

VOCABULARY, WIDTH, MLP_WIDTH, LAYERS, CONTEXT = 2048, 512, 1024, 2, 4096
# Heads of 128, shared in groups, take the same attention kernels as Llama 3 and Qwen 2.
HEAD, KV_HEADS = 128, 2
GROUP = 128
# Eight 4-bit zero points in one word. GPTQ stores each less one, so 7 means the symmetric 8.
_ZERO_POINTS = 0x77777777

# Rows, columns and gain. The gain on queries sharpens attention, so that its faults reach the logits.
_LINEAR = {
    "self_attn.q_proj": (WIDTH, WIDTH, 2),
    "self_attn.k_proj": (KV_HEADS * HEAD, WIDTH, 1),
    "self_attn.v_proj": (KV_HEADS * HEAD, WIDTH, 1),
    "self_attn.o_proj": (WIDTH, WIDTH, 1),
    "mlp.gate_proj": (MLP_WIDTH, WIDTH, 1),
    "mlp.up_proj": (MLP_WIDTH, WIDTH, 1),
    "mlp.down_proj": (WIDTH, MLP_WIDTH, 1),
}


def write(folder: Path, *, gptq: bool) -> None:
    from safetensors.torch import save_file

    save_file(_weights(gptq), str(folder / "model.safetensors"), metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(_config(gptq)))
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
    special = {"unk_token": "t0", "bos_token": "t1", "eos_token": "t2"}
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **special}))


def _weights(gptq: bool) -> dict[str, Any]:
    import torch

    seeded = torch.Generator().manual_seed(0)

    def matrix(rows: int, columns: int, gain: float) -> Any:
        return torch.randn(rows, columns, generator=seeded) * gain / columns**0.5

    weights = {
        "model.embed_tokens.weight": matrix(VOCABULARY, WIDTH, WIDTH**0.5),
        "model.norm.weight": torch.ones(WIDTH),
        "lm_head.weight": matrix(VOCABULARY, WIDTH, 2),
    }
    # Token 0 is what NaN or constant logits decode to, so a healthy model must never prefer it.
    weights["lm_head.weight"][0] = 0
    for layer in (f"model.layers.{index}" for index in range(LAYERS)):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            weights[f"{layer}.{norm}.weight"] = torch.ones(WIDTH)
        for name, shape in _LINEAR.items():
            parts = _quantized(matrix(*shape)) if gptq else {"weight": matrix(*shape)}
            weights.update({f"{layer}.{name}.{part}": tensor for part, tensor in parts.items()})
    dtype = torch.float16 if gptq else torch.bfloat16
    return {name: (each.to(dtype) if each.is_floating_point() else each).contiguous() for name, each in weights.items()}


def _quantized(weight: Any) -> dict[str, Any]:
    """Round to nearest, in GPTQ's layout: symmetric, with eight consecutive inputs' 4 bits in one word."""
    import torch

    outputs, inputs = weight.shape
    groups = weight.t().reshape(inputs // GROUP, GROUP, outputs)
    scales = groups.abs().amax(dim=1) / 7
    levels = (groups / scales[:, None]).round().long() + 8
    words = (levels.reshape(inputs // 8, 8, outputs) << torch.arange(0, 32, 4)[:, None]).sum(dim=1)
    return {
        "qweight": words.to(torch.int32),
        "scales": scales,
        "qzeros": torch.full((inputs // GROUP, outputs // 8), _ZERO_POINTS, dtype=torch.int32),
        "g_idx": torch.arange(inputs, dtype=torch.int32) // GROUP,
    }


def _config(gptq: bool) -> dict[str, Any]:
    config: dict[str, Any] = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": MLP_WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": WIDTH // HEAD,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": CONTEXT,
        "tie_word_embeddings": False,
        "torch_dtype": "float16" if gptq else "bfloat16",
    }
    if gptq:
        config["quantization_config"] = {
            "quant_method": "gptq",
            "bits": 4,
            "group_size": GROUP,
            "sym": True,
            "desc_act": False,
        }
    return config


def _tokenizer() -> dict[str, Any]:
    """One word for each token. Older servers can't answer without a tokenizer."""
    vocabulary = {f"t{token}": token for token in range(VOCABULARY)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        # It joins words with spaces. Older transformers can't do without a decoder.
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "t0"},
    }
