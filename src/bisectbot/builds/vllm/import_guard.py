"""Copied into the tested environment as sitecustomize: no process there can import another vLLM.

An installed or editable vLLM would supply any module that this commit lacks, even a native library,
and nothing would show it.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

# Each of these lies beside this file, and is switched on by its variable.
_HOOKS = {"BISECTBOT_BYTECODE": "_bisectbot_bytecode_cache", "BISECTBOT_GPU_SLICE": "_bisectbot_gpu_slice"}


class OnlyThisCheckout:
    def __init__(self, checkout: str) -> None:
        self._package = Path(checkout, "vllm").resolve()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "vllm" and not name.startswith("vllm."):
            return None
        specs = (
            finder.find_spec(name, path, target)
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec = next(filter(None, specs), None)
        if spec and spec.has_location and not Path(str(spec.origin)).resolve().is_relative_to(self._package):
            reason = f"{name} would be imported from {spec.origin}, which isn't this commit's"
            if report := os.environ.get("BISECTBOT_REPORT"):
                Path(f"{report}.foreign").write_text(json.dumps({"kind": "untestable", "reason": reason}))
            raise ImportError(reason)
        return spec


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize" and "BISECTBOT_CHECKOUT" in os.environ:
    for variable, module in _HOOKS.items():
        if os.environ.get(variable):
            importlib.import_module(module).install(os.environ[variable])
    _run_the_hidden_sitecustomize()
    # With an editable vLLM's finder gone, a module that this commit lacks is simply missing.
    sys.meta_path[:] = [one for one in sys.meta_path if not one.__module__.startswith("__editable___vllm_")]
    sys.meta_path.insert(0, OnlyThisCheckout(os.environ["BISECTBOT_CHECKOUT"]))
