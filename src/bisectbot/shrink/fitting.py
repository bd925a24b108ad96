"""Whether this machine can run a server at all, and small ones to try in its place if it can't."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..serving.line import ServeLine
from ..serving.model_size import size_of
from ..text import plural, size
from .candidates import Candidate
from .server_steps import MORE_LAYERS, PARALLEL_SIZES, ServerSteps, parallel_size

PROPOSAL = "Add `--shrink --hint FILE`, with the traceback in FILE, to search with a small model."
_QUANTIZED_WHILE_LOADING = 0.25  # the least that `--quantization` leaves of the weights


@dataclass(frozen=True)
class Room:
    """What a machine has. A cluster is taken to have enough of everything."""

    gpus: float = math.inf
    bytes_each: float = math.inf  # free on each GPU, or on the host where there is none
    is_a_cpu: bool = False  # parallel sizes then count processes, which share the memory

    def why_too_small(self, line: ServeLine, config: Mapping[str, Any] | None) -> str | None:
        """With no configuration, the model's name may say how large it is."""
        count = gpus_of(line)
        if count > max(1, self.gpus):
            return f"it needs {plural(count, 'GPU')}, and this machine has {self.gpus:.0f}"
        try:
            weights = _weights_by_name(line) if config is None else size_of(config).weight_bytes
        except (KeyError, ValueError, TypeError, ZeroDivisionError):  # only a run can tell
            return None
        if line.value("quantization") and "quantization_config" not in (config or {}):
            weights *= _QUANTIZED_WHILE_LOADING
        free = self.bytes_each * (1 if self.is_a_cpu else count)
        if weights <= free or line.value("cpu-offload-gb"):
            return None
        return f"its weights take about {size(weights)}, and only {size(free)} is free"


def _weights_by_name(line: ServeLine) -> float:
    """In bytes, as in Llama-3.1-70B-FP8. It is 0 if the name doesn't say."""
    name = (line.model or "").rpartition("/")[2]
    found = re.search(r"(?<![\w.])(?:(\d{1,3})x)?(\d{1,4}(?:\.\d+)?)b(?![a-z])", name, re.I)
    if not found or line.values("hf-overrides") is not None:
        return 0
    bytes_each = 2.0
    if re.search("awq|gptq|gguf|gpt-oss|(int|fp|w)4|4-?bit", name, re.I):
        bytes_each = 0.5
    elif re.search("(int|fp|w)8|8-?bit", name, re.I):
        bytes_each = 1.0
    return int(found[1] or 1) * float(found[2]) * 1e9 * bytes_each


def gpus_of(line: ServeLine) -> int:
    sizes = {name: parallel_size(line, name) for name in PARALLEL_SIZES}
    local = sizes.pop("data-parallel-size-local")
    if line.value("data-parallel-size-local"):
        sizes["data-parallel-size"] = local
    del sizes["decode-context-parallel-size"]  # it divides the same GPUs again
    return math.prod(sizes.values())


def on_fewer_gpus(line: ServeLine, most: float) -> ServeLine:
    """Each kind of parallelism is kept on two GPUs if it can be. The tensor kind goes last."""
    for name in PARALLEL_SIZES:
        if gpus_of(line) > most and parallel_size(line, name) > 2:
            line = line.with_option(name, "2")
    for name in PARALLEL_SIZES:
        if gpus_of(line) > most:
            line = line.without_option(name)
    return line


def small_candidates(original: Candidate, steps: ServerSteps, room: Room) -> list[Candidate]:
    """Those that fit, the cheapest first. Each has the report's other options, and no weights."""
    found = []
    for gpus in (1, max(1, room.gpus)):
        whole = original.with_line(on_fewer_gpus(original.line, gpus)).with_option("load-format", "dummy")
        shallow = steps.with_fewer_layers(whole)
        deeper = steps.with_fewer_layers(whole, MORE_LAYERS)
        found += [steps.with_fewer_experts(shallow), shallow, steps.with_fewer_experts(deeper), deeper, whole]
    fitting = [one for one in found if not room.why_too_small(one.line, steps.speller.config_of(one))]
    # A long context may need more cache than there is, and a short one may hide the failure.
    both = [each for one in fitting for each in (steps.with_a_short_context(one), one)]
    quickest = [one.with_option("enforce-eager") for one in both[:1]]
    return list(dict.fromkeys([*quickest, *both]))
