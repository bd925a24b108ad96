"""The process behind `Engine`: every call into vLLM's offline interface is here."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from .arguments import Release, fit
from .child import child_main
from .verdicts import require, untestable


class Session:
    def __init__(self, model: str, arguments: Mapping[str, Any]) -> None:
        from vllm import LLM

        self._llm = LLM(model=model, **{"disable_log_stats": False, **arguments})
        _require_switches(self._llm.llm_engine, arguments)
        self.preemptions = _preemption_counter(self._llm)

    def generate(self, prompts: list[list[int]], max_tokens: int, logprobs: bool) -> list[tuple[Any, Any]]:
        from vllm import SamplingParams

        sampling = SamplingParams(temperature=0, max_tokens=max_tokens, ignore_eos=True, logprobs=int(logprobs) or None)
        requests = self._llm.generate([{"prompt_token_ids": list(each)} for each in prompts], sampling, use_tqdm=False)
        outputs = [request.outputs[0] for request in requests]
        return [(list(output.token_ids), _logprobs(output) if logprobs else []) for output in outputs]


def _logprobs(output: Any) -> list[float]:
    steps = zip(output.token_ids, output.logprobs, strict=True)
    return [step[token].logprob if token in step else math.nan for token, step in steps]


def _require_switches(engine: Any, arguments: Mapping[str, Any]) -> None:
    """Where a platform or a model can't do these, vLLM turns them off with no more than a warning."""
    config = getattr(engine, "vllm_config", engine)
    if arguments.get("enable_prefix_caching"):
        require(config.cache_config.enable_prefix_caching, "the engine turned prefix caching off")
    if arguments.get("enable_chunked_prefill"):
        scheduling = config.scheduler_config
        name = "chunked_prefill_enabled" if hasattr(scheduling, "chunked_prefill_enabled") else "enable_chunked_prefill"
        require(getattr(scheduling, name), "the engine turned chunked prefill off")


def _preemption_counter(llm: Any) -> Callable[[], int]:
    engine = llm.llm_engine
    if hasattr(engine, "scheduler"):  # V0
        return lambda: sum(scheduler.num_cumulative_preemption for scheduler in engine.scheduler)
    if hasattr(llm, "get_metrics"):  # V1, from 0.9
        return lambda: sum(metric.value for metric in llm.get_metrics() if metric.name == "vllm:num_preemptions")
    try:
        return _count_in_scheduler(engine.engine_core.engine_core.scheduler)
    except AttributeError:
        return lambda: untestable("this commit's engine gives no way to count preemptions")


def _count_in_scheduler(scheduler: Any) -> Callable[[], int]:
    """V1 kept no count before 0.9. But only a preemption takes a request off the running list while scheduling."""
    schedule, count = scheduler.schedule, 0

    def counting() -> Any:
        nonlocal count
        before = set(map(id, scheduler.running))
        step = schedule()
        count += len(before.difference(map(id, scheduler.running)))
        return step

    scheduler.schedule = counting
    return lambda: count


def serve(job: dict[str, Any]) -> None:
    # In one process the batches are alike from run to run, and an error comes with its own traceback.
    os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
    pipe = Connection(job["pipe"])
    session = Session(job["model"], fit(job["arguments"], Release.installed(), tiny=job["tiny"]))
    pipe.send("ready")
    while request := _next(pipe):
        method, arguments = request
        pipe.send(getattr(session, method)(*arguments))


def _next(pipe: Connection) -> Any:
    with contextlib.suppress(EOFError):
        return pipe.recv()
    return None


if __name__ == "__main__":
    child_main(serve)
