"""The text of vLLM's collect_env, in its plain layout and its later boxed one, alone or inside a report."""

import re
from collections import Counter
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import Mistake
from ..probe.variables import is_portable
from .sides import Side

_LIBRARIES = re.compile(r"^[ \t>]*Versions of relevant libraries", re.M)
_KNOWN_LINE = re.compile(r"\[pip3?\] |Versions of relevant libraries|PyTorch version *:|CUDA Archs:")
_LONGEST_PREFIX = 200
_PIP = re.compile(r"\[pip3?\]\s+([\w.-]+==[\w.+!-]+)")
_CONDA = re.compile(r"\[conda\]\s+([\w.-]+)\s+(\d[\w.+!-]*)\s+pypi_0\b")
_ARCHITECTURES = re.compile(r"(?:vLLM Build Flags:\s*)?CUDA Archs:([^;]*)")
_VARIABLE = re.compile(r"([A-Z][A-Z\d_]*)=(.*)")
# Anyone can write a report, and installing a package runs its code. So only these well-known ones are taken from it.
_WELL_KNOWN = re.compile(
    r"torch(vision|audio|ao|codec|metrics)?|(pytorch-)?triton|(sentence-)?transformers|numpy|pyzmq|pyyaml|optree|"
    r"pynvml|mypy(-extensions)?|flake8|onnx(runtime(-gpu)?|script)?|xformers|helion|vllm(-flash-attn)?|"
    r"flashinfer(-python|-cubin|-jit-cache)?|nvidia-(ml-py|cudnn-frontend|cutlass-dsl)|"
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime|nvcc)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl|"
    r"nvjitlink|nvshmem|nvtx)(-cu1[123])?"
)
_FACTS = {
    "OS": "OS",
    "GCC version": "GCC",
    "Python version": "Python",
    "CUDA used to build PyTorch": "torch's CUDA",
    "CUDA runtime version": "CUDA",
    "Nvidia driver version": "driver",
    "GPU 0": "GPU",
    "GPU models and configuration": "GPU",
    "vLLM Version": "vLLM",
}
_FOR_THE_BUILD = ("TORCH_CUDA_ARCH_LIST", "CMAKE_BUILD_TYPE")


def is_collect_env(text: str) -> bool:
    return any(_KNOWN_LINE.match(line.lstrip(" \t>")) for line in _without_logger_prefix(text).split("\n"))


def read_collect_env(text: str, path: Path) -> Side:
    text = _without_logger_prefix(text)
    count = len(_LIBRARIES.findall(text))
    if count > 1:
        raise Mistake(f"{path} holds {count} outputs of collect_env. Give each side a file with one.")
    side, lines = Side(path, "collect_env"), [line[:2000].strip(" \t>") for line in text.split("\n")]
    by_pip = [found[1] for found in map(_PIP.match, lines) if found]
    by_conda = [f"{found[1]}=={found[2]}" for found in map(_CONDA.match, lines) if found]
    for pin in by_pip or by_conda:
        name = canonicalize_name(pin.partition("=")[0])
        if not _WELL_KNOWN.fullmatch(name):
            side.leave_out(("packages", name), "only well-known packages are taken from a report; name it in YAML")
            continue
        try:
            side.add_package(Requirement(pin))
        except InvalidRequirement:
            side.leave_out(("packages", pin.partition("=")[0]), "its version isn't a standard one")
    for number, line in enumerate(lines):
        label, _, value = (part.strip() for part in line.partition(":"))
        if label in _FACTS and value and value not in ("Could not collect", "N/A"):
            value = value.removeprefix("GPU 0: ")
            side.facts.setdefault(_FACTS[label], value.split()[0] if label == "Python version" else value[:100])
        if found := _ARCHITECTURES.match(line):
            # The value may itself hold semicolons, up to the next flag.
            value = re.split(r";\s*(?:ROCm|Neuron|XPU)\b", line[found.start(1) :])[0].strip()
            if value not in ("", "Not Set"):
                side.settings["build_env", "TORCH_CUDA_ARCH_LIST"] = value
            _read_variables(lines[number:], side)
    return side


def _without_logger_prefix(text: str) -> str:
    """Whatever stands before collect_env's known lines is removed from every line, though its numbers differ."""
    found = (_KNOWN_LINE.search(line, 0, _LONGEST_PREFIX) for line in text.split("\n"))
    prefixes = Counter(re.sub(r"\d+", "0", match.string[: match.start()]).strip() for match in found if match)
    prefix, count = max(prefixes.items(), key=lambda pair: pair[1], default=("", 0))
    if count < 2 or prefix == "#":  # a comment in a side of another form may quote such a line
        return text
    pattern = r"[ \t]++".join(re.escape(word).replace("0", r"\d++") for word in prefix.split())
    return re.sub(rf"^[ \t]*+{pattern}", "", text, flags=re.M)


def _read_variables(lines: list[str], side: Side) -> None:
    """They are the first block of NAME=value after the build flags. Later ones belong to the report around it."""
    begun = False
    for line in lines:
        found = _VARIABLE.fullmatch(line)
        if not found:
            if (begun and line) or re.search(r"Describe the bug|Model Input Dumps|</details>", line):
                return
            continue
        begun = True
        name, value = found.groups()
        if name in _FOR_THE_BUILD:
            side.settings["build_env", name] = value
        elif not is_portable(name, value):
            side.leave_out(("env", name), "it describes the other machine")
        else:
            side.settings["env", name] = value
