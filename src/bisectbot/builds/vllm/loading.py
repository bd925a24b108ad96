"""Make sure that native libraries load. vLLM only warns when they don't, and then fails later or takes another path."""

import json
import re
from pathlib import Path

from ...errors import MachineFault
from ...system.gpus import visible_gpus
from ...text import last_line
from ..cache import Facts, Kind
from ..recipe import BuildJob, Environment, Unbuildable
from . import toolkits
from .source import library_path
from .toolchain import Toolchain

CORE_LIBRARIES = ("_C", "_C_stable_libtorch", "_moe_C", "_moe_C_stable_libtorch")
# Without a driver, the toolkit's stub still shows that every symbol resolves.
_LOAD = """
import ctypes, json, os, sys, torch
libraries, stubs = map(json.loads, sys.argv[1:])
try:
    ctypes.CDLL("libcuda.so.1")
except OSError:
    for stub in stubs[:1]:
        ctypes.CDLL(stub)
for library in libraries:
    ctypes.CDLL(library, os.RTLD_NOW)
"""


def check_libraries(job: BuildJob, environment: Environment, toolchain: Toolchain, folder: Path, facts: Facts) -> None:
    names = {
        Path(name).name.partition(".")[0]: folder / name
        for name in facts["files"]
        if re.fullmatch(r"vllm/_\w+\..*so", name)
    }
    # Where there are several CPU variants, the plain one needs instructions that this machine may lack.
    core = ("_C_AVX2",) if "_C_AVX2" in names else CORE_LIBRARIES
    if not names.keys() & set(core):
        raise Unbuildable("the build made no native library", folder.name)
    libraries = [str(names[name]) for name in ("_core_C", *core) if name in names]
    roots = [toolkit.root for toolkit in toolkits.installed_toolkits(toolchain.variables)]
    roots += [entry.path for entry in job.cache.entries() if entry.kind is Kind.TOOLKIT]
    stubs = [str(stub) for root in roots for stub in sorted(root.glob("lib*/stubs/libcuda.so"))]
    done = job.run([environment.python, "-c", _LOAD, json.dumps(libraries), json.dumps(stubs)], library_path(folder))
    if "libcuda.so.1: cannot open" in done.output:
        if visible_gpus(None):  # a machine that only builds has no driver, and can't tell
            raise MachineFault("vLLM's CUDA libraries need NVIDIA's libcuda.so.1, which can't be found.")
    elif not done.ok:
        raise Unbuildable(f"its native library doesn't load: {last_line(done.output)}", folder.name)
