"""The engine's settings that a bundled probe may take, and what a real value of each looks like."""

import re
from collections.abc import Iterable, Mapping

from ..serving.options import CommandOption

_COUNT, _WORD, _SWITCH = r"[1-9]\d{0,8}", r"[A-Za-z][\w-]{0,39}", r"true|false"
# Any other value is a placeholder, a variable or a trick.
_ENGINE = {
    **dict.fromkeys(("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "block_size"), _COUNT),
    **dict.fromkeys(("max_model_len", "max_num_seqs", "max_num_batched_tokens", "num_gpu_blocks_override"), _COUNT),
    **dict.fromkeys(("num_scheduler_steps", "num_speculative_tokens", "swap_space", "cpu_offload_gb"), _COUNT),
    **dict.fromkeys(("decode_context_parallel_size", "prefill_context_parallel_size"), _COUNT),
    **dict.fromkeys(("quantization", "attention_backend", "distributed_executor_backend", "load_format"), _WORD),
    **dict.fromkeys(("guided_decoding_backend", "tool_call_parser", "reasoning_parser", "tokenizer_mode"), _WORD),
    **dict.fromkeys(("enforce_eager", "enable_prefix_caching", "enable_chunked_prefill", "enable_lora"), _SWITCH),
    **dict.fromkeys(("enable_expert_parallel", "disable_custom_all_reduce", "async_scheduling"), _SWITCH),
    **dict.fromkeys(("enable_auto_tool_choice", "trust_remote_code"), _SWITCH),
    "dtype": r"auto|half|b?float(?:16|32)?",
    "kv_cache_dtype": r"auto|b?float16|(?:fp|int|nvfp)\d\w{0,20}",
    "flash_attn_version": r"\d",
    "gpu_memory_utilization": r"0?\.\d{1,4}|1(?:\.0)?",
    "model": r"(?=.*[/\d])[\w./~][\w./@+-]{1,200}",
}
_IN_LOGS = {"model_tag": "model", "max_seq_len": "max_model_len"}
_IN_VARIABLES = {"VLLM_ATTENTION_BACKEND": "attention_backend", "VLLM_FLASH_ATTN_VERSION": "flash_attn_version"}
_KEYWORD = re.compile(
    r"""(?<![\w.-])(\w{5,30})(?: ?= ?|["']: ?)(["']?)([\w./~][\w./@+-]{0,200})\2(?![\w./@+$({\[-])""", re.A
)


def is_engine_setting(name: str) -> bool:
    return name.removeprefix("no-").replace("-", "_") in _ENGINE


def keywords_in(text: str) -> dict[str, str]:
    """From `name=value` in code or a log. It is matched as text, never evaluated."""
    return _valid((_IN_LOGS.get(name, name), value) for name, _, value in _KEYWORD.findall(text))


def settings_of(options: Iterable[CommandOption], variables: Mapping[str, str]) -> dict[str, str]:
    pairs = [
        (one.name.removeprefix("no-").replace("-", "_"), "false" if one.name.startswith("no-") else one.value)
        for one in options
    ]
    return _valid([*pairs, *((name, variables[known]) for known, name in _IN_VARIABLES.items() if known in variables)])


def _valid(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if _ENGINE.get(name) == _SWITCH:
            value = "false" if value.lower() in ("false", "0", "none") else "true"
        value = value.removeprefix("torch.")
        if name in _ENGINE and value != "None" and re.fullmatch(_ENGINE[name], value, re.A):
            found.setdefault(name, value)
    return found
