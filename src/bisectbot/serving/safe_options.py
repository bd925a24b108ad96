"""The options and variables of vLLM's server that load no code and read no file, in releases 0.6 to 0.35.

A key of a JSON option follows a dot. `--no-X` counts as `--X`. Keys are listed by name wherever a release
could add one that takes a path.
"""

import functools
import re
from collections.abc import Iterable


def _keys(option: str, keys: str) -> list[str]:
    return [f"--{option}.{key}" for key in keys.split()]


_PLAIN = """
    dtype seed task runner convert model-impl max-model-len max-logprobs logprobs-mode quantization load-format
    config-format tokenizer-mode skip-tokenizer-init enforce-eager disable-sliding-window
    disable-cascade-attn rope-theta enable-sleep-mode language-model-only optimization-level performance-mode device
    safetensors-load-strategy

    tensor-parallel-size tensor-parallel pipeline-parallel-size data-parallel-size data-parallel-size-local
    decode-context-parallel-size prefill-context-parallel-size distributed-executor-backend disable-custom-all-reduce
    enable-expert-parallel enable-eplb enable-dbo all2all-backend expert-placement-strategy api-server-count

    block-size gpu-memory-utilization kv-cache-dtype kv-cache-memory-bytes calculate-kv-scales num-gpu-blocks-override
    swap-space cpu-offload-gb kv-offloading-size enable-prefix-caching prefix-caching-hash-algo kv-sharing-fast-prefill
    mamba-cache-dtype mamba-ssm-cache-dtype mamba-cache-mode mamba-block-size disable-hybrid-kv-cache-manager
    use-v2-block-manager

    max-num-seqs max-num-batched-tokens max-num-partial-prefills max-long-partial-prefills long-prefill-token-threshold
    enable-chunked-prefill async-scheduling scheduling-policy scheduler-delay-factor preemption-mode stream-interval
    num-scheduler-steps num-lookahead-slots multi-step-stream-outputs disable-async-output-proc

    attention-backend moe-backend linear-backend mamba-backend gdn-prefill-backend enable-flashinfer-autotune
    compilation-config cuda-graph-sizes cudagraph-capture-sizes max-cudagraph-capture-size max-seq-len-to-capture

    num-speculative-tokens spec-method spec-tokens ngram-prompt-lookup-max ngram-prompt-lookup-min
    speculative-draft-tensor-parallel-size speculative-max-model-len speculative-disable-by-batch-size

    limit-mm-per-prompt limit-mm-per-prompt.* skip-mm-profiling disable-chunked-mm-input disable-mm-preprocessor-cache
    mm-processor-cache-gb mm-processor-cache-type mm-encoder-tp-mode mm-encoder-attn-backend video-pruning-rate
    enable-lora max-loras max-lora-rank max-cpu-loras lora-dtype fully-sharded-loras

    enable-auto-tool-choice tool-call-parser enable-reasoning reasoning-parser guided-decoding-backend
    chat-template-content-format response-role return-tokens-as-token-ids exclude-tools-when-tool-choice-none
    enable-prompt-tokens-details enable-force-include-usage disable-frontend-multiprocessing disable-log-requests
    enable-log-requests disable-log-stats disable-uvicorn-access-log uvicorn-log-level max-log-len

    rope-scaling.* override-generation-config.*
"""
_POOLER_KEYS = """
    task pooling-type seq-pooling-type tok-pooling-type normalize softmax activation use-activation dimensions
    enable-chunked-processing max-embed-len logit-bias logit-mean logit-sigma step-tag-id returned-token-ids
"""
SAFE_OPTIONS = (
    *(f"--{name}" for name in _PLAIN.split()),
    *("--served-model-name=*", "--served-model-name=*/*"),
    *("--generation-config=auto", "--generation-config=vllm"),  # any other value is a folder
    *_keys("pooler-config", _POOLER_KEYS),
    *_keys("override-pooler-config", _POOLER_KEYS),
    *_keys(
        "eplb-config",
        "window-size step-interval num-redundant-experts log-balancedness log-balancedness-interval use-async "
        "policy communicator",
    ),
    *_keys(
        "speculative-config",
        "method num-speculative-tokens draft-tensor-parallel-size prompt-lookup-max prompt-lookup-min max-model-len "
        "quantization enforce-eager disable-by-batch-size disable-padded-drafter-batch parallel-drafting "
        "attention-backend moe-backend kv-cache-dtype rejection-sample-method draft-sample-method",
    ),
    *_keys(
        "compilation-config",
        "level mode cudagraph-mode full-cuda-graph use-cudagraph use-inductor use-inductor-graph-partition custom-ops "
        "splitting-ops compile-sizes compile-mm-encoder cudagraph-capture-sizes max-cudagraph-capture-size "
        "pass-config.enable-* pass-config.fuse-* pass-config.eliminate-noops pass-config.*-token-num "
        "pass-config.fi-allreduce-fusion-max-size-mb",
    ),
    *_keys("attention-config", "backend flash-attn-version use-trtllm-attention mla-prefill-backend"),
    *_keys("kernel-config", "enable-flashinfer-autotune moe-backend linear-backend"),
    *_keys("structured-outputs-config", "backend disable-any-whitespace reasoning-parser enable-in-reasoning"),
    *_keys("hf-overrides", "architectures num-hidden-layers max-position-embeddings rope-scaling.* rope-parameters.*"),
    *_keys("mm-processor-kwargs", "min-pixels max-pixels fps num-crops"),
    *_keys("default-chat-template-kwargs", "enable-thinking thinking reasoning-effort"),
)
# Their values must be in `bot.models`.
MODEL_OPTIONS = ("--tokenizer", "--hf-config-path", "--speculative-model", "--spec-model", "--speculative-config.model")
SAFE_VARIABLES = (
    *(
        "VLLM_USE_*",
        "VLLM_ROCM_USE_*",
        "VLLM_DISABLE_*",
        "VLLM_*_BACKEND",
        "VLLM_FLASH_ATTN_VERSION",
        "VLLM_MLA_DISABLE",
    ),
    *("VLLM_ALLOW_LONG_MAX_MODEL_LEN", "VLLM_BATCH_INVARIANT", "VLLM_ENABLE_V1_MULTIPROCESSING", "VLLM_LOGGING_LEVEL"),
    *("VLLM_WORKER_MULTIPROC_METHOD", "VLLM_CPU_KVCACHE_SPACE", "CUDA_LAUNCH_BLOCKING", "PYTORCH_CUDA_ALLOC_CONF"),
    *("NCCL_*_DISABLE", "NCCL_*_ENABLE", "NCCL_DEBUG", "OMP_NUM_THREADS"),
)


def names_no_file(name: str, value: str = "") -> bool:
    """`name` is a variable's, or an option's with its dashes."""
    return matches(name, SAFE_VARIABLES + SAFE_OPTIONS) or matches(f"{name}={value}", SAFE_OPTIONS)


def matches(text: str, patterns: Iterable[str]) -> bool:
    """`*` stands for any letters, digits and simple punctuation, but never for a slash."""
    return _any_of(tuple(patterns)).fullmatch(text) is not None


@functools.lru_cache(maxsize=32)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    choices = [re.escape(one).replace(r"\*", r"[\w.:@+-]*") for one in patterns]
    return re.compile("|".join(choices) or "(?!)", re.A)
