"""With prefix caching, the scheduler's memory grows for as long as new prompts arrive."""

import gc

import torch
from vllm.sampling_params import SamplingParams
from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.request import Request

layers = KVCacheGroupSpec(["layer"], FullAttentionSpec(16, 1, 1, torch.float32, False))
manager = KVCacheManager(KVCacheConfig(8, [], [layers]), max_model_len=128)


def serve(prompts):
    for number in prompts:
        request = Request(str(number), [number] * 64, None, None, None, SamplingParams(), None, 0)
        manager.get_computed_blocks(request)
        manager.allocate_slots(request, 64)
        manager.free(request)
        manager.free_block_hashes(request)
    gc.collect()
    return len(gc.get_objects())


before = serve(range(100))
after = serve(range(100, 1100))
assert after - before < 1000, "memory grows with the number of finished requests"
