"""How much GPU memory a model takes, worked out from its files before anything is loaded."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

_WEIGHTS = (".safetensors", ".bin", ".pt", ".gguf")
_OTHER_TOWERS = 2e9  # bytes, for an encoder of pictures or sound


@dataclass(frozen=True)
class ModelSize:
    weight_bytes: float
    kv_bytes_per_token: float
    longest_context: int
    activation_bytes: float  # at the peak of vLLM's trial run


def hub_cache(variables: Mapping[str, str]) -> Path:
    """Where Hugging Face's libraries keep models, given these variables."""
    cache = Path(variables.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(variables.get("HF_HOME") or cache / "huggingface")
    return Path(variables.get("HF_HUB_CACHE") or home / "hub").expanduser()


def model_folder(name: str, hub_caches: Iterable[Path], revision: str = "") -> Path | None:
    """A local model's own folder, or a hub model's snapshot if one has been downloaded."""
    candidates = [Path(name).expanduser()]
    for cache in hub_caches:
        snapshots = cache / f"models--{name.replace('/', '--')}" / "snapshots"
        candidates += [snapshots / revision, *sorted(snapshots.glob("*"))]
    return next((folder for folder in candidates if (folder / "config.json").is_file()), None)


def overridden(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As `--hf-overrides` changes a configuration: a section such as `text_config` keeps its other keys."""
    changed = {**config}
    for name, value in overrides.items():
        is_a_section = isinstance(value, dict) and isinstance(changed.get(name), dict)
        changed[name] = overridden(changed[name], value) if is_a_section else value
    return changed


def size_in(folder: Path, overrides: Mapping[str, Any], dummy_weights: bool) -> ModelSize | None:
    """None for a configuration that doesn't describe a transformer in the usual words."""
    try:
        size = size_of(overridden(json.loads((folder / "config.json").read_bytes()), overrides))
        on_disk = max(sum(file.stat().st_size for file in folder.glob(f"*{suffix}")) for suffix in _WEIGHTS)
    except (OSError, ValueError, KeyError, TypeError, ZeroDivisionError):
        return None
    if dummy_weights or overrides or not on_disk:
        return size
    return replace(size, weight_bytes=on_disk)


def size_of(config: Mapping[str, Any]) -> ModelSize:
    """It errs on the large side: every layer is taken to have full attention and all the experts."""
    text = {**config, **(config.get("text_config") or config.get("llm_config") or {})}

    def first(*names: str, default: int | None = None) -> int:
        value = next((text[name] for name in names if text.get(name)), default)
        if value is None:
            raise KeyError(names[0])
        return int(value)

    layers = first("num_hidden_layers", "n_layer", "num_layers")
    width = first("hidden_size", "n_embd", "d_model")
    heads = first("num_attention_heads", "n_head")
    head_size = first("head_dim", default=width // heads)
    kv_width = 2 * head_size * first("num_key_value_heads", default=heads)
    if text.get("kv_lora_rank"):  # latent attention caches one short vector for all heads
        kv_width = first("kv_lora_rank") + first("qk_rope_head_dim", default=0)
    inner = first("intermediate_size", "ffn_dim", "n_inner", default=4 * width)
    experts = first("num_experts", "num_local_experts", "n_routed_experts", default=0)
    feed_forward = 3 * width * max(inner, experts * first("moe_intermediate_size", default=inner))
    attention = width * (2 * heads * head_size + kv_width)
    embeddings = 2 * width * first("vocab_size")
    weights = layers * (attention + feed_forward) * _bytes_per_weight(text) + 2 * embeddings
    if "vision_config" in config or "audio_config" in config:
        weights += _OTHER_TOWERS
    # The sampler holds several copies of a full batch's logits, and the layers some of a full step's states.
    activations = 1024 * first("vocab_size") * 4 * 9 + 8192 * (width + inner) * 2 * 4
    context = first("max_position_embeddings", "n_positions", "seq_length", default=2048)
    return ModelSize(weights, 2 * layers * kv_width, context, activations)


def _bytes_per_weight(config: Mapping[str, Any]) -> float:
    quantization = config.get("quantization_config")
    if not quantization:
        return 2
    return 0.6 if quantization.get("bits") == 4 or quantization.get("quant_method") == "mxfp4" else 1.1
