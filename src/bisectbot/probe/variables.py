"""Which of a stranger's environment variables are worth repeating on this machine."""

import re

from ..system.sandbox import SECRET_NAME

_OF_VLLM_OR_ITS_LIBRARIES = re.compile(
    r"(VLLM|TORCH[A-Z]*|PYTORCH|NCCL|CUDA|CUBLAS|CUDNN|OMP|MKL|TRITON|HIP|FLASHINFER|SAFETENSORS)_\w+"
)
_OF_THEIR_MACHINE = re.compile(
    r"\w*_(VISIBLE_DEVICES|(?<!ATTN_)VERSION|HOME|PATH|DIRS?|FOLDER|ROOT|FILE|IP|PORT|HOST|IFNAME|HCA|SERVER|ENDPOINT)"
    r"|VLLM_(TARGET_DEVICE|\w*PRECOMPILED\w*|\w*USAGE\w*|DO_NOT_TRACK|USE_MODELSCOPE)"
)
_LOADS_CODE = re.compile(
    r"\w*_(PLUGINS?|MANAGER|LIBS?|NVCC|\w*FLAGS|LAUNCHER|URL|REPOSITORY)|VLLM_(ALLOW_INSECURE\w*|ALLOW_RUNTIME\w*|SERVER_DEV_MODE)"
)


def is_portable(name: str, value: str) -> bool:
    """Whether it is a setting of vLLM or its libraries that names no file, address or secret, and loads no code."""
    refused = _OF_THEIR_MACHINE.fullmatch(name) or _LOADS_CODE.fullmatch(name) or SECRET_NAME.search(name)
    return bool(_OF_VLLM_OR_ITS_LIBRARIES.fullmatch(name)) and not refused and "/" not in value
