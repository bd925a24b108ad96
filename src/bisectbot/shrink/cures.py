"""The changes that may be cures: each part that had to stay, and vLLM's usual switches."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.shrinking import Cure
from .candidates import Candidate, Speller
from .reducer import Step
from .server_steps import PARALLEL_SIZES, parallel_size

# The first pattern that a change matches names the part of vLLM that it points at.
_SUBSYSTEMS = {
    "cudagraph|cuda-graph": "CUDA graphs",
    "eager|compilation": "compilation or CUDA graphs",
    "prefix-caching": "prefix caching",
    "chunked-prefill|schedul|max-num-|concurrency": "the scheduler",
    "attention|attn": "attention",
    "kv-cache|block-size": "the KV cache",
    "moe|expert|eplb": "the mixture of experts",
    "parallel|all-reduce|nccl": "work across GPUs",
    "specul": "speculative decoding",
    "quantization|gemm": "quantized kernels",
    "lora": "LoRA",
    "tool|reasoning": "the parsers",
    "guided|structured|response_format": "structured output",
    "vllm_use_v1": "the V1 engine",
}


@dataclass(frozen=True)
class Change:
    cure: Cure
    candidate: Candidate


def changes_to_try(
    best: Candidate, refused: Sequence[Step[Candidate]], speller: Speller, on_a_gpu: bool
) -> list[Change]:
    tried = {step.apply(best): step.cure for step in refused if step.cure}
    if best.line.values("enforce-eager") is not None:
        tried[best.without_option("enforce-eager")] = "without --enforce-eager"
    for name, *values in _switches(best, speller, on_a_gpu):
        if name.isupper():
            tried.setdefault(best.with_line(best.line.with_variable(name, *values)), f"with {name}={values[0]}")
        else:
            tried.setdefault(best.with_option(name, *values), " ".join([f"with --{name}", *values]))
    return [Change(_cure(text), candidate) for candidate, text in tried.items() if candidate != best]


def _switches(best: Candidate, speller: Speller, on_a_gpu: bool) -> list[tuple[str, ...]]:
    """Those that this version has, and that can matter to this server."""
    dialect, config = speller.dialect, str(speller.config_of(best))
    switches: list[tuple[str, ...]] = []
    if dialect.knows("VLLM_USE_V1"):
        switches.append(("VLLM_USE_V1", "0"))
    if dialect.knows("BooleanOptionalAction"):  # before that, they were off unless they were asked for
        switches += [("no-enable-prefix-caching",), ("no-enable-chunked-prefill",)]
    if on_a_gpu:
        option = "attention-backend" if dialect.knows("attention-backend") else "VLLM_ATTENTION_BACKEND"
        back_ends = ["TRITON_MLA"] if "kv_lora_rank" in config else ["TRITON_ATTN", "FLASHINFER"]
        switches += [(option, back_end) for back_end in back_ends]
        switches.append(("no-async-scheduling",))
        if best.line.values("enforce-eager") is None:
            switches.append(("compilation-config.cudagraph_mode", "NONE"))
        if any(parallel_size(best.line, name) > 1 for name in PARALLEL_SIZES):
            switches.append(("disable-custom-all-reduce",))
        if "fp8" in config + best.serve:
            switches.append(("VLLM_USE_DEEP_GEMM", "0"))
    return [switch for switch in switches if dialect.knows(switch[0])]


def _cure(change: str) -> Cure:
    names = (name for pattern, name in _SUBSYSTEMS.items() if re.search(pattern, change, re.I))
    return Cure(change=change, subsystem=next(names, ""))
