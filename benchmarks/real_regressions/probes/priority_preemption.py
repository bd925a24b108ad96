"""With priority scheduling, the engine crashes when the KV cache fills up."""

from types import SimpleNamespace
from unittest.mock import Mock

import torch
from vllm.config import CacheConfig, DeviceConfig, SchedulerConfig, VllmConfig
from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.request import Request

BLOCK = 16
BLOCKS = 4
config = VllmConfig(
    device_config=DeviceConfig("cpu"),
    cache_config=CacheConfig(block_size=BLOCK, swap_space=0),
    scheduler_config=SchedulerConfig(
        policy="priority", enable_chunked_prefill=True, long_prefill_token_threshold=BLOCK
    ),
)
config.model_config = SimpleNamespace(is_multimodal_model=False)
config.cache_config.num_gpu_blocks = BLOCKS
group = KVCacheGroupSpec(["layer"], FullAttentionSpec(BLOCK, 1, 1, torch.float32, False))
scheduler = Scheduler(config, KVCacheConfig(BLOCKS, [], [group]), Mock())

# Each prompt fits the cache alone, and the two don't fit together.
for priority, name in enumerate(["urgent", "patient"]):
    prompt = [priority] * 3 * BLOCK
    sampling = SamplingParams(max_tokens=1)
    request = Request(name, prompt, None, None, None, sampling, None, 0, priority=priority)
    scheduler.add_request(request)
scheduler.schedule()
scheduler.schedule()
running = [request.request_id for request in scheduler.running]
assert running == ["urgent"], f"got {running}"
