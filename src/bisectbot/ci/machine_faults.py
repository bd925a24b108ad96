"""Signs in a CI job's log that its machine or a service failed, and not the code."""

import re

from ..system import faults
from ..text import shorten

_OF_A_TEST = (
    faults.DISK,
    faults.NETWORK,
    faults.GPU,
    faults.DRIVER,
    faults.GPU_TAKEN,
    ("The GPU failed", r"CUDA driver initialization failed|No CUDA GPUs are available|Failed to initialize NVML"),
    ("A download failed", r"\b(?:429 Client|50[0234] Server) Error: .{0,60}for url: https://"),
)
# These count only in a job in which no test failed.
_OF_A_JOB = (
    *_OF_A_TEST,
    ("The container didn't start", r"nvidia-container-cli|exited with status 125\b"),
    ("The image wasn't pulled", r"toomanyrequests|manifest unknown|manifest for \S+ not found"),
    ("The job was killed", r"exited with status 137\b|completed with exit code 137\b"),
    ("The agent was lost", r"xited with status -1\b|lost communication with the server|received a shutdown signal"),
)
_NO_GPU = re.compile(
    r"No CUDA GPUs are available|Found no NVIDIA driver|not compiled with CUDA|Failed to infer device type|"
    r"libcuda\.so|NVML Shared Library Not Found|invalid device ordinal|larger than the number of available GPUs"
)


def fault_of_a_test(text: str) -> str | None:
    return _first(text, _OF_A_TEST)


def asks_for_a_gpu(text: str) -> bool:
    return bool(_NO_GPU.search(text))


def fault_of_a_job(text: str) -> str | None:
    return _first(text, _OF_A_JOB)


def _first(text: str, signs: faults.Signs) -> str | None:
    for cause, pattern in signs:
        if found := re.search(pattern, text):
            line = text[found.start() : found.start() + 300].partition("\n")[0]
            return f"{cause.partition(' (')[0]}: {shorten(line.strip(), 160)}"
    return None
