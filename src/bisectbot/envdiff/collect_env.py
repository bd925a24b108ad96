"""The text of vLLM's collect_env, in its plain layout and its later boxed one, alone or inside a report."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ..errors import Mistake
from ..system.sandbox import SECRET_NAME
from .sides import Side

_LIBRARIES = re.compile(r"^[ \t>]*Versions of relevant libraries", re.M)
_PIP = re.compile(r"\[pip3?\]\s+([\w.-]+==[\w.+!-]+)")
_CONDA = re.compile(r"\[conda\]\s+([\w.-]+)\s+(\d[\w.+!-]*)\s+pypi_0\b")
_ARCHITECTURES = re.compile(r"(?:vLLM Build Flags:\s*)?CUDA Archs:([^;]*)")
_VARIABLE = re.compile(r"([A-Z][A-Z\d_]*)=(.*)")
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
# The text may be a stranger's, so only settings of vLLM and its libraries are taken: none that loads code or a file.
_A_SETTING = re.compile(r"(VLLM|TORCH[A-Z]*|PYTORCH|NCCL|CUDA|CUBLAS|CUDNN|OMP|MKL|TRITON)_\w+")
_OF_ITS_MACHINE = re.compile(
    r".*(VISIBLE_DEVICES|_VERSION|_HOME|_PATH|_DIR|_ROOT|_FILE|_IP|_PORT|_HOST|_IFNAME|_HCA|_SERVER|_ENDPOINT|_PLUGINS?)"
    r"|VLLM_(TARGET_DEVICE|\w*PRECOMPILED\w*|\w*USAGE\w*|DO_NOT_TRACK|ALLOW_INSECURE\w*|SERVER_DEV_MODE)"
)


def is_collect_env(text: str) -> bool:
    return bool(
        _LIBRARIES.search(text) or re.search(r"^[ \t>]*(\[pip3?\] |PyTorch version *:|CUDA Archs:)", text, re.M)
    )


def read_collect_env(text: str, path: Path) -> Side:
    if (count := len(_LIBRARIES.findall(text))) > 1:
        raise Mistake(f"{path} holds {count} outputs of collect_env. Give each side a file with one.")
    side, lines = Side(path, "collect_env"), [line[:2000].strip(" \t>") for line in text.split("\n")]
    by_pip = [found[1] for line in lines if (found := _PIP.match(line))]
    for pin in by_pip or [f"{found[1]}=={found[2]}" for line in lines if (found := _CONDA.match(line))]:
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


def _read_variables(lines: list[str], side: Side) -> None:
    """They are the first block of NAME=value after the build flags. Later ones belong to the report around it."""
    begun = False
    for line in lines:
        if not (found := _VARIABLE.fullmatch(line)):
            if (begun and line) or re.search(r"Describe the bug|Model Input Dumps|</details>", line):
                return
            continue
        begun, (name, value) = True, found.groups()
        if name in _FOR_THE_BUILD:
            side.settings["build_env", name] = value
        elif (
            not _A_SETTING.fullmatch(name)
            or _OF_ITS_MACHINE.fullmatch(name)
            or SECRET_NAME.search(name)
            or "/" in value
        ):
            side.leave_out(("env", name), "it describes the other machine")
        else:
            side.settings["env", name] = value
