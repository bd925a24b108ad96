"""Cut a model's configuration down to a few layers and experts, and keep every kind of layer.

Only the first layers are kept, so whatever names a layer by its number still means the same one.
No width changes, so the same kernels run, and a quantized layer's blocks still divide it.
Each function returns the keys to override.
"""

import json
import math
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

Config = Mapping[str, Any]
Overrides = dict[str, Any]

_LEAST_LAYERS = 2
_MOST_LAYERS = 10_000  # more is no real model
_LEAST_EXPERTS = 8
_LAYER_COUNTS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth", "encoder_layers")
_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_CHOSEN_EXPERTS = ("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_topk", "moe_k")
# Lists of layers' numbers, each with the number of the first layer.
_NUMBERED = dict.fromkeys(
    (
        *("mlp_only_layers", "moe_layers", "attn_layer_indices", "full_attn_idxs", "hybrid_layer_ids"),
        *("cross_attention_layers", "fullatt_block_indexes", "deepstack_visual_indexes"),
    ),
    0,
) | dict.fromkeys(("kda_layers", "full_attn_layers"), 1)
# Layers before this number are of one kind, and the rest of another.
_BORDERS = ("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index", "first_k_dense_layers")
# One layer in so many is of another kind.
_PERIODS = (
    *("sliding_window_pattern", "_sliding_window_pattern", "full_attention_interval", "layer_group_size"),
    *("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step", "moe_layer_interval"),
    *("attn_layer_period", "expert_layer_period", "no_rope_layer_interval", "global_attn_every_n_layers"),
)
# A file may leave these to the defaults of its class.
_USUAL_PERIODS = {"gemma3_text": 6, "gemma3n_text": 5, "cohere2": 4, "llama4_text": 4, "qwen3_next": 4, "jamba": 8}
_NAMED_LAYER = re.compile(r"(?<![\w.])(?:model\.|language_model\.)*layers\.(\d+)\b([\w.]*)")


def fewer_layers(config: Config, times: int = 1) -> Overrides:
    """With `times`, that many times the fewest layers, for a failure that needs some depth."""
    named = _named_by_the_quantization(config)
    return _in_each_section(config, lambda section: _cut_layers(section, times, named))


def fewer_experts(config: Config) -> Overrides:
    return _in_each_section(config, _cut_experts)


def _in_each_section(config: Config, cut: Callable[[Config], Overrides]) -> Overrides:
    """A multimodal model has a section for its text and for each encoder."""
    overrides = cut(config)
    for name, section in config.items():
        is_a_section = name.endswith("_config") and name != "quantization_config"
        inner = _in_each_section(section, cut) if is_a_section and isinstance(section, dict) else {}
        if inner:
            overrides[name] = inner
    return overrides


def _cut_layers(section: Config, times: int, named: Mapping[int, frozenset[str]]) -> Overrides:
    counts = [name for name in _LAYER_COUNTS if _number(section, name)]
    count = section[counts[0]] if counts else 0
    if not 0 < count <= _MOST_LAYERS:
        return {}
    kinds = [_kind_of_layer(section, layer, count) for layer in range(count)]
    keep = max(_LEAST_LAYERS, _enough_for(kinds), *_periods(section))
    # A quantization may spare any layer, even the last. Only an early one is worth keeping.
    with_spared = _enough_for([(kind, named.get(layer)) for layer, kind in enumerate(kinds)])
    if with_spared <= count // 4:
        keep = max(keep, with_spared)
    keep *= times
    overrides: Overrides = {}
    if _number(section, "num_kv_shared_layers"):  # the last layers use the cache of an earlier one of their kind
        overrides["num_kv_shared_layers"] = keep
        keep *= 2
    if keep >= count:
        return {}
    overrides |= {name: keep for name in counts if section[name] == count}
    for name, value in section.items():
        if name in _NUMBERED and isinstance(value, list):
            overrides |= _cut_numbers({name: value}, keep)
        elif _is_per_layer(name, value, count):
            overrides[name] = value[:keep]
    linear = section.get("linear_attn_config")
    if isinstance(linear, dict) and _cut_numbers(linear, keep):
        overrides["linear_attn_config"] = linear | _cut_numbers(linear, keep)
    return overrides


def _kind_of_layer(section: Config, layer: int, count: int) -> Hashable:
    linear = section.get("linear_attn_config")
    settings = {**section, **(linear if isinstance(linear, dict) else {})}
    kind: list[object] = []
    for name, value in settings.items():
        if name in _NUMBERED and isinstance(value, list):
            kind.append(layer + _NUMBERED[name] in value)
        elif _is_per_layer(name, value, count):
            kind.append(json.dumps(value[layer]))
    borders = [*_BORDERS, "max_window_layers"] if section.get("use_sliding_window") else _BORDERS
    kind += [layer < _number(section, name) for name in borders]
    for name in _PERIODS:  # a class counts from 0, from 1, or from an offset
        if period := _number(section, name):
            offset = _number(section, name.replace("period", "offset")) if name.endswith("period") else None
            kind += [layer % period == one for one in ([0, period - 1] if offset is None else [offset])]
    return tuple(kind)


def _periods(section: Config) -> list[int]:
    pattern = section.get("sliding_window_pattern")
    is_spelled_out = "layer_types" in section or any(map(section.get, _PERIODS))
    usual = 0 if is_spelled_out else _USUAL_PERIODS.get(str(section.get("model_type")), 0)
    return [usual, len(pattern) if isinstance(pattern, str) else 0]


def _enough_for(kinds: list[Hashable]) -> int:
    """The length of the shortest start that has every kind."""
    return max(map(kinds.index, set(kinds))) + 1


def _is_per_layer(name: str, value: object, count: int) -> bool:
    if isinstance(value, str):
        return name.endswith("pattern") and len(value) == count
    is_about_something_else = re.search("token|architectures|image|grid|rope_section", name)
    return isinstance(value, list) and len(value) == count and not is_about_something_else


def _cut_numbers(settings: Config, keep: int) -> Overrides:
    overrides = {}
    for name, first in _NUMBERED.items():
        numbers = settings.get(name)
        if isinstance(numbers, list):
            kept = [number for number in numbers if isinstance(number, int) and number - first < keep]
            if kept != numbers:
                overrides[name] = kept
    return overrides


def _named_by_the_quantization(config: Config) -> dict[int, frozenset[str]]:
    """For each layer, its parts that are spared, or quantized in another way."""
    parts: dict[int, set[str]] = {}
    for layer, part in _NAMED_LAYER.findall(json.dumps(config.get("quantization_config"))):
        parts.setdefault(int(layer), set()).add(re.sub(r"\d+", "", part))
    return {layer: frozenset(names) for layer, names in parts.items()}


def _cut_experts(section: Config) -> Overrides:
    """Each token still goes to as many, and each group of experts still has a choice."""
    chosen = max(_number(section, name) for name in _CHOSEN_EXPERTS)
    groups = _number(section, "n_group") or _number(section, "num_expert_group") or 1
    chosen_groups = _number(section, "topk_group") or groups
    wanted = max(_LEAST_EXPERTS, 2 * chosen)
    in_a_group = max(2, math.ceil(wanted / groups), math.ceil(chosen / chosen_groups))
    keep = groups * in_a_group
    return {name: keep for name in _EXPERT_COUNTS if _number(section, name) > keep}


def _number(section: Config, name: str) -> int:
    value = section.get(name)
    return value if type(value) is int and value > 0 else 0
