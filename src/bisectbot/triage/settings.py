"""The model and the engine's arguments, from commands, code and logs. They are matched as text, never evaluated."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from .findings import Finding, Kind, quote
from .posts import Post

_COUNT, _WORD, _SWITCH = r"[1-9]\d{0,8}", r"[A-Za-z][\w-]{0,39}", r"true|false"
# What each takes. Anything else is a placeholder, a variable or a trick.
_ENGINE = {
    **dict.fromkeys(("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "block_size"), _COUNT),
    **dict.fromkeys(("max_model_len", "max_num_seqs", "max_num_batched_tokens", "num_gpu_blocks_override"), _COUNT),
    **dict.fromkeys(("num_scheduler_steps", "num_speculative_tokens", "swap_space", "cpu_offload_gb"), _COUNT),
    **dict.fromkeys(("quantization", "attention_backend", "distributed_executor_backend", "load_format"), _WORD),
    **dict.fromkeys(("guided_decoding_backend", "tool_call_parser", "reasoning_parser", "tokenizer_mode"), _WORD),
    **dict.fromkeys(("enforce_eager", "enable_prefix_caching", "enable_chunked_prefill", "enable_lora"), _SWITCH),
    **dict.fromkeys(("enable_expert_parallel", "disable_custom_all_reduce", "async_scheduling"), _SWITCH),
    "dtype": r"auto|half|b?float(?:16|32)?",
    "kv_cache_dtype": r"auto|b?float16|(?:fp|int|nvfp)\d\w{0,20}",
    "flash_attn_version": r"\d",
    "gpu_memory_utilization": r"0?\.\d{1,4}|1(?:\.0)?",
    "model": r"[\w./~][\w./@+-]{1,200}",
}
_ALIASES = {
    **dict.fromkeys(("tp", "tensor_parallel"), "tensor_parallel_size"),
    "pp": "pipeline_parallel_size",
    "dp": "data_parallel_size",
    "q": "quantization",
    "model_tag": "model",
    "max_seq_len": "max_model_len",
    "chunked_prefill_enabled": "enable_chunked_prefill",
}
_VALUE = r"""(?P<quote>["']?)(?P<value>[\w./~][\w./@+-]{0,200})(?P=quote)(?![\w./@+$({\[-])"""
_FLAG = re.compile(rf"""-(?<![\w-]-)-?(?P<name>[a-z][\w-]{{0,40}})(?:(?:=| +|["'], *|\n *- +){_VALUE})?""", re.A)
_KEYWORD = re.compile(rf"""(?<![\w.-])(?P<name>\w{{5,30}})(?: ?= ?|["']: ?){_VALUE}""", re.A)
_VARIABLE = re.compile(rf"""VLLM_(?P<name>ATTENTION_BACKEND|FLASH_ATTN_VERSION)(?:["']\])? ?[=:] ?{_VALUE}""", re.A)
_SERVED = re.compile(rf"vllm serve[ \\\n]{{1,20}}{_VALUE}", re.A)
_CALL = re.compile(rf"(?:LLM|EngineArgs)\(\s{{0,40}}(?:(?=[\"']){_VALUE})?(?:[^()]|\([^()]{{0,200}}\)){{0,1500}}", re.A)
_LOGGED = re.compile(r"(?:with config:|non-default args:|args: ?Namespace\().*(?:(?<=,)\n.*){0,9}")
_NAMED_MODEL = re.compile(
    r"""(?:[Mm]odel(?:_name|_id)?["']? ?[:=] ?["']?|huggingface\.co/(?!docs|datasets|spaces|blog|collections|papers))"""
    r"(?P<value>[A-Za-z\d][\w.-]{0,95}/[\w.-]{0,95}\w)",
    re.A,
)
_HUB_NAME = re.compile(r"(?!(?:models?|data|checkpoints?|weights|path|outputs?|home|mnt)/)\w[\w.-]*/\w[\w.-]*", re.A)
_ADVICE = re.compile(r"\b(?:info|warning|works?|workaround|without|tried|try|consider|adding|fixe[sd])\b|error: ", re.I)
_DEFAULTS = ("none", "auto", "false", "1")
_MOST_MATCHES = 2000


def settings_in(posts: Sequence[Post]) -> dict[str, Finding]:
    """The reporter's own. If there are none, those of the first comment that may be theirs and has any."""
    unsigned = ([post] for post in posts if post.may_be_by_reporter and not post.by_reporter)
    own = [post for post in posts if post.by_reporter]
    found = _settings(own)
    if found.keys() <= {"model"}:
        found = next((more for more in map(_settings, unsigned) if more.keys() - {"model"}), {}) | found
    return found


def _settings(posts: Sequence[Post]) -> dict[str, Finding]:
    """What was typed counts before what was logged, and the first before the later."""
    found: dict[str, Finding] = {}
    for source in (_typed, _logged, _mentioned):
        for post in posts:
            for typed, value, start in source(post.text):
                name = typed.lower().replace("-", "_")
                name, value = _normal(_ALIASES.get(name, name), value)
                if name in _ENGINE and name not in found and _fits(name, value):
                    words = quote(post.text, start, start + len(typed) + len(value) + 3)
                    kind: Kind = "model" if name == "model" else "setting"
                    found[name] = Finding(kind, value if name == "model" else f"{name}={value}", words, post.number)
    return found


def value_of(setting: Finding) -> str:
    return setting.value.rpartition("=")[2]


def is_hub_name(model: str) -> bool:
    """As opposed to a folder on the reporter's machine."""
    return bool(_HUB_NAME.fullmatch(model))


def _normal(name: str, value: str) -> tuple[str, str]:
    if name.startswith("no_"):
        return name.removeprefix("no_"), "false"
    if _ENGINE.get(name) == _SWITCH:
        return name, "false" if value.lower() in ("false", "0", "none") else "true"
    return name, value.removeprefix("torch.").rstrip(".")


def _fits(name: str, value: str) -> bool:
    is_prose = name == "model" and not re.search(r"[/\d]", value)
    return bool(re.fullmatch(_ENGINE[name], value, re.A)) and value != "None" and not is_prose


def _typed(text: str) -> Iterator[tuple[str, str, int]]:
    for match in islice(_SERVED.finditer(text), _MOST_MATCHES):
        yield "model", match["value"], match.start()
    for match in islice(_FLAG.finditer(text), _MOST_MATCHES):
        name = match["name"].replace("-", "_").removeprefix("no_")
        if name in _ALIASES or (name in _ENGINE and match[0].startswith("--")):
            line = _line_around(text, match.start())
            if not _is_advice(line) and (match["name"] != "q" or "--" in line or "vllm serve" in line):
                yield match["name"], match["value"] or "", match.start()
    for call in islice(_CALL.finditer(text), 50):
        if call["value"]:
            yield "model", call["value"], call.start()
        for match in _KEYWORD.finditer(text, *call.span()):
            is_literal = match["quote"] or re.match(r"[\d.]|True$|False$|torch\.", match["value"])
            if is_literal and "#" not in text[max(match.start() - 80, 0) : match.start()].rpartition("\n")[2]:
                yield match["name"], match["value"], match.start()
    for match in islice(_VARIABLE.finditer(text), _MOST_MATCHES):
        if not _is_advice(_line_around(text, match.start())):
            yield match["name"], match["value"], match.start()


def _line_around(text: str, position: int) -> str:
    before, after = text[max(position - 200, 0) : position], text[position : position + 200]
    return before.rpartition("\n")[2] + after.partition("\n")[0]


def _is_advice(line: str) -> bool:
    """People name the flags that make the bug go away, and vLLM's log suggests one or two."""
    return line.count(" --") < 3 and bool(_ADVICE.search(line))


def _logged(text: str) -> Iterator[tuple[str, str, int]]:
    for line in islice(_LOGGED.finditer(text), 20):
        for match in _KEYWORD.finditer(text, *line.span()):
            if match["value"].lower() not in _DEFAULTS:
                yield match["name"], match["value"], match.start()


def _mentioned(text: str) -> Iterator[tuple[str, str, int]]:
    if match := _NAMED_MODEL.search(text):
        yield "model", match["value"], match.start()
