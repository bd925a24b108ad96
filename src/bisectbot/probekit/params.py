"""A probe's parameters: text from `--set`, read as the type that the probe asks for."""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .verdicts import mistake

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Params:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)

    def replace(self, values: Mapping[str, str]) -> "Params":
        return Params({**self._values, **values})

    def text(self, name: str) -> str:
        if name not in self._values:
            mistake(f"the probe reads the parameter {name}, which its header doesn't declare")
        return self._values[name].strip()

    def count(self, name: str) -> int:
        text = self.text(name)
        if not text.isdecimal() or int(text) < 1:
            mistake(f"{name} must be a whole number above 0, not {text!r}")
        return int(text)

    def number(self, name: str) -> float:
        text = self.text(name)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            mistake(f"{name} must be a number, not {text!r}")
        return value

    def flag(self, name: str) -> bool:
        text = self.text(name)
        if text.lower() not in _FLAGS:
            mistake(f"{name} must be true or false, not {text!r}")
        return _FLAGS[text.lower()]

    def choice(self, name: str, *choices: str) -> str:
        text = self.text(name)
        if text not in choices:
            mistake(f"{name} must be one of {', '.join(choices)}, not {text!r}")
        return text

    @property
    def engine(self) -> dict[str, Any]:
        """The parameters that are vLLM's engine arguments, typed. An empty one leaves vLLM its default."""
        return {name: read(self, name) for name, read in ENGINE_PARAMS.items() if self._values.get(name, "").strip()}


ENGINE_PARAMS: dict[str, Callable[[Params, str], object]] = {
    "attention_backend": Params.text,
    "block_size": Params.count,
    "dtype": Params.text,
    "enable_chunked_prefill": Params.flag,
    "enable_prefix_caching": Params.flag,
    "enforce_eager": Params.flag,
    "flash_attn_version": Params.count,
    "gpu_memory_utilization": Params.number,
    "kv_cache_dtype": Params.text,
    "max_num_batched_tokens": Params.count,
    "max_num_seqs": Params.count,
    "quantization": Params.text,
    "tensor_parallel_size": Params.count,
}


def read_params() -> Params:
    """The header's defaults, under what the driver passed or, in a run by hand, any BISECTBOT_PARAM_<NAME>."""
    passed = os.environ.get("BISECTBOT_PARAMS")
    try:
        # The driver passes them too, but not to a probe that it runs as a command.
        defaults = _header_defaults(Path(sys.argv[0]))
    except ImportError:
        if not passed:
            mistake("reading the probe's header needs PyYAML")
        defaults = {}
    by_hand = {name: os.environ.get(f"BISECTBOT_PARAM_{name.upper()}", text) for name, text in defaults.items()}
    return Params(defaults | json.loads(passed) if passed else by_hand)


def _header_defaults(probe: Path) -> dict[str, str]:
    source = probe.read_text("utf-8-sig", "replace") if probe.is_file() else ""
    if not (header := re.search(r"^# --- probe *\n(.*?)^# --- *$", source, re.M | re.S)):
        return {}
    import yaml

    fields = yaml.load(re.sub(r"^# ?", "", header[1], flags=re.M), yaml.BaseLoader) or {}
    params = fields.get("params") or {}
    return {name: param if isinstance(param, str) else param.get("default", "") for name, param in params.items()}
