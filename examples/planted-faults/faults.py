"""Faults to plant in vLLM's Python source, each a few lines added to the end of one module.

They are written for 0.20.2, and `sparse-bias` for 0.18.1. The memory faults are real ones, made on the GPU.
"""

from pathlib import Path

OPS = "_custom_ops.py"
SCHEDULER = "v1/core/sched/scheduler.py"
WORKER = "v1/worker/gpu_worker.py"
ATTENTION = "v1/attention/backends/flash_attn.py"

# Name: the module under vllm/, the function or method to wrap, and the wrapper's body, which calls `healthy`.
FAULTS = {
    # The fp8 product overflows.
    "fp8-overflow": (OPS, "cutlass_scaled_mm", """
        return healthy(*args, **kwargs) * 1e38 * 1e38
    """),
    # Every model's logits are NaN, so fp8 isn't to blame.
    "nan-everywhere": ("model_executor/layers/logits_processor.py", "LogitsProcessor.forward", """
        return healthy(*args, **kwargs).fill_(float("nan"))
    """),
    # fp8 is accepted, and quietly not used.
    "fp8-ignored": ("model_executor/layers/quantization/fp8.py", "Fp8Config.get_quant_method", """
        return UnquantizedLinearMethod() if isinstance(args[1], LinearBase) else None
    """),
    # A request comes back from preemption with blocks that lie far outside the cache.
    "stale-blocks": (SCHEDULER, "Scheduler.schedule", """
        step = healthy(*args, **kwargs)
        cached = step.scheduled_cached_reqs
        for index, request in enumerate(cached.req_ids):
            if request in cached.resumed_req_ids:
                cached.new_block_ids[index] = ([block + 2**26 for block in cached.new_block_ids[index][0]],)
        return step
    """),
    # Each preemption reads 96 bytes past a buffer, into memory that happens to be mapped.
    "quiet-overread": (SCHEDULER, "Scheduler._preempt_request", """
        import torch
        table = torch.zeros(1024, device="cuda")
        table.untyped_storage().resize_(4000)
        (table + 1).cpu()
        return healthy(*args, **kwargs)
    """),
    # Marlin gets a wild pointer at row counts that only several requests decoding together make.
    "marlin-pointer": (OPS, "marlin_gemm", """
        x, *rest = args
        if 16 < len(x) < 32:
            wild = torch._C._construct_storage_from_data_pointer(x.data_ptr() + 2**44, x.device, x.nbytes)
            x = x.new_empty(0).set_(wild, 0, x.shape, x.stride())
        return healthy(x, *rest, **kwargs)
    """),
    # A later chunk of a prompt can't read an fp8 cache. As in the report, wrapping the error raises another.
    "fp8-kv-chunk": (ATTENTION, "FlashAttentionImpl.forward", """
        batch = args[6] if len(args) > 6 else kwargs["attn_metadata"]
        if batch and args[0].kv_cache_dtype.startswith("fp8") and 1 < batch.max_query_len < batch.max_seq_len:
            try:
                raise AssertionError("planted: fp8e4nv can't be read here")
            except AssertionError:
                raise TypeError("planted: the error can't be wrapped")
        return healthy(*args, **kwargs)
    """),
    # The bias runs along the tokens instead of the outputs.
    "sparse-bias": (OPS, "cutlass_scaled_sparse_mm", """
        *operands, bias = args
        product = healthy(*operands)
        return product if bias is None else product + bias[torch.arange(len(product)) % len(bias), None]
    """),
    # Each step waits 2 ms.
    "slow-step": (SCHEDULER, "Scheduler.schedule", """
        time.sleep(0.002)
        return healthy(*args, **kwargs)
    """),
    # Attention's scale is a fifth too large.
    "attention-scale": (ATTENTION, "FlashAttentionImpl.__init__", """
        healthy(*args, **kwargs)
        args[0].scale *= 1.2
    """),
    # The engine's process dies as it loads the model. The server's own error only says that the engine didn't start.
    "start-crash": (WORKER, "Worker.load_model", """
        healthy(*args, **kwargs)
        raise RuntimeError("planted: the weights have the wrong shape")
    """),
    # A buffer of 1 GiB. vLLM sees it while it profiles, and takes as much out of the KV cache.
    "fat-buffers": (WORKER, "Worker.determine_available_memory", """
        runner = args[0].model_runner
        profile = runner.profile_run
        runner.profile_run = lambda: (torch.zeros(2**28, device="cuda"), profile())[1]
        available = healthy(*args, **kwargs)
        runner.buffer = torch.zeros(2**28, device="cuda")
        return available
    """),
}  # fmt: skip

_WRAPPER = """

def _planted(healthy):
    def faulty(*args, **kwargs):{body}
    return faulty


{target} = _planted({target})
"""


def plant(name: str, package: Path) -> None:
    """Plant a fault in `package`, a vllm/ folder."""
    module, target, body = FAULTS[name]
    file = package / module
    source = file.read_text()
    file.unlink()  # It may be a link to the healthy file.
    file.write_text(source + _WRAPPER.format(target=target, body=body.rstrip()))
