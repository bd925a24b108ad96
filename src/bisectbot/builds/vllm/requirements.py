"""Where vLLM keeps its requirements, from 0.5.4 on."""

import re
from collections.abc import Sequence

from ..environments import Requirements
from .cuda12 import switch_to_cuda_12

# Before 0.6.2 only pyproject.toml lists these, and it changes too often to be part of a key.
_BUILD_TOOLS = ("cmake>=3.26", "ninja", "packaging", "setuptools", "setuptools-scm", "wheel", "jinja2")


def add_vllm_files(
    target: str, more: Sequence[str], requirements: Requirements, cuda_12: bool = False, ray: bool = False
) -> None:
    """`more` are the user's files."""
    running = [f"requirements/{target}.txt", f"requirements-{target}.txt"]
    building = [f"requirements/build/{target}.txt", f"requirements/{target}-build.txt"]
    building += ["requirements/build.txt", "requirements-build.txt"]
    for_the_build, added = Requirements(requirements.read), Requirements(requirements.read)
    for choices, into in ((running, requirements), (building, for_the_build)):
        for path in [path for path in choices if requirements.read(path) is not None][:1]:
            into.add(path)
    for path in more:
        added.add(path)
    if any(project.metadata.extras is None and added.extras[project.folder] for project in added.projects):
        raise ValueError("its setup.py computes its extras")
    requirements.lines = _for_the_default_index(requirements.lines)
    # Where several name a package (torch, setuptools), the run-time file is the one written for this device.
    for other in (for_the_build, added):
        requirements.files += [path for path in other.files if path not in requirements.files]
        requirements.constraints |= other.constraints
        requirements.fill_in(_for_the_default_index(other.lines))
    requirements.fill_in(_BUILD_TOOLS)
    if ray:  # where the commit lists it, its own line stays
        requirements.fill_in(["ray[cgraph]" if target == "cuda" else "ray"])
    if cuda_12:
        switch_to_cuda_12(requirements)
    # 0.5.4 takes the CUDA build of torch for a sign of a GPU, and then imports NVIDIA's library.
    old_layout = target == "cpu" and running[1] in requirements.files
    if old_layout and "if torch.version.cuda is not None:" in (requirements.read("vllm/platforms/__init__.py") or ""):
        requirements.fill_in(["nvidia-ml-py"])


def _for_the_default_index(lines: set[str]) -> set[str]:
    """torch comes from there, for its upload dates. It has no +cpu builds, but the CUDA build runs on a CPU too."""
    kept = (line for line in lines if not re.match(r"--(extra-)?index-url.*pytorch\.org", line))
    return {re.sub(r"^(torch\w* ?== ?[\d.]+)\+\w+", r"\1", line) for line in kept}
