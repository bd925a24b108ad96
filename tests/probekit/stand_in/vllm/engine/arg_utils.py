import dataclasses

NAMES = (
    *("block_size", "disable_log_stats", "enable_chunked_prefill", "enable_prefix_caching", "enforce_eager"),
    *("gpu_memory_utilization", "kv_cache_dtype", "max_model_len", "max_num_batched_tokens", "max_num_seqs"),
    *("num_gpu_blocks_override", "quantization"),
)
EngineArgs = dataclasses.make_dataclass("EngineArgs", [(name, object, None) for name in NAMES])
