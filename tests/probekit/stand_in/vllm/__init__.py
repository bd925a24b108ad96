"""As much of vLLM as probekit calls. The words in STAND_IN choose its engine and its faults."""

import math
import os
import signal
import subprocess
from types import SimpleNamespace as Record

from torch._ops import OpOverloadPacket

from .engine.arg_utils import EngineArgs

WORDS = os.environ.get("STAND_IN", "").split()
SamplingParams = Record


def create_engine_config(arguments):
    if "refuses" in WORDS:
        raise ValueError("not on this platform")
    return EngineArgs(**arguments)


def start(arguments):
    if "PROBEKIT_KERNEL_LOG" in os.environ and os.path.exists(f"{__path__[0]}/plugins"):  # noqa: PTH110
        from .plugins import load_general_plugins

        load_general_plugins()
    if "gpu-taken" in WORDS:
        raise ValueError("Free memory on device (1/80 GiB) on startup is less than desired")
    if "worker" in WORDS:
        print("worker:", subprocess.Popen(["sleep", "150"], close_fds=False).pid)
    if "probe-killed" in WORDS:
        os.kill(os.getppid(), signal.SIGKILL)
    return create_engine_config(arguments)


def launch(kernel, dtype):
    OpOverloadPacket(kernel)(Record(dtype=f"torch.{dtype}"))


class LLM:
    def __init__(self, model, **arguments):
        self.config = start(arguments)
        self.counted = Record(name="vllm:num_preemptions", value=0, num_cumulative_preemption=0)
        self.scheduler = Record(running=[], schedule=lambda: self.scheduler.running.pop())
        switches = Record(
            cache_config=Record(enable_prefix_caching="no-prefix-cache" not in WORDS),
            scheduler_config=Record(enable_chunked_prefill="no-chunks" not in WORDS),
        )
        if "v0" in WORDS:
            self.llm_engine = Record(scheduler=[self.counted], **vars(switches))
        elif "early-v1" in WORDS:
            core = Record(engine_core=Record(scheduler=self.scheduler))
            self.llm_engine = Record(vllm_config=switches, engine_core=core)
        else:
            self.llm_engine = Record(vllm_config=switches)
            self.get_metrics = lambda: [Record(name="vllm:other", value=1000), self.counted]

    def generate(self, prompts, sampling, use_tqdm):
        fp8 = self.config.quantization == "fp8" and "fp8-ignored" not in WORDS
        launch("_C.cutlass_scaled_mm", "float8_e4m3fn" if fp8 else "bfloat16")
        launch("_vllm_fa3_C.fwd" if "fa3" in WORDS else "_vllm_fa2_C.varlen_fwd", "bfloat16")
        if "segfault" in WORDS:
            os.kill(os.getpid(), signal.SIGSEGV)
        if len(prompts) > 1 and self.config.num_gpu_blocks_override:
            self._preempt()
        token = 0 if "all-zeros" in WORDS or (fp8 and "fp8-zeros" in WORDS) else 7
        logprob = math.nan if "all-nan" in WORDS or (fp8 and "fp8-nan" in WORDS) else -1.0
        tokens = [token] * (sampling.max_tokens - ("stops-early" in WORDS))
        # One NaN, and not the first, is the hardest to notice.
        logprobs = [{token: Record(logprob=logprob if step == 3 else -1.0)} for step in range(len(tokens))]
        return [Record(outputs=[Record(token_ids=tokens, logprobs=logprobs)]) for _ in prompts]

    def _preempt(self):
        if "illegal-access" in WORDS:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        self.counted.value += 1
        self.counted.num_cumulative_preemption += 1
        self.scheduler.running += [object(), object()]
        self.scheduler.schedule()
