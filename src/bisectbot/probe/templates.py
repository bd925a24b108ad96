"""A new probe that works as it stands."""

import re
from pathlib import Path

from ..errors import Mistake

_ANY_PROJECT = """\
# --- probe
# summary: Say here, in one line, what is wrong when this probe fails.
# params:
#   rounds: {default: 3, help: How often to try}
# ---
# This runs in the tested commit's checkout, and imports that commit's code.
from pathlib import Path

import probekit


def test(params: probekit.Params) -> str:
    # Where the bug couldn't show, such as before its feature existed, the commit is untestable and not good.
    probekit.require(Path(".git").exists(), "this isn't a checkout")
    for _ in range(params.count("rounds")):
        # Put your own check here. An exception is a failure too.
        if not any(Path().glob("[!.]*")):
            probekit.bad("the checkout is empty")
    return "the checkout has files"


if __name__ == "__main__":
    probekit.run(test)
"""
_VLLM = """\
# --- probe
# summary: Say here, in one line, what is wrong when this probe fails.
# project: vllm
# needs: {gpus: 0}
# params:
#   model: {default: "", help: A folder or a Hugging Face name; empty for a tiny seeded Llama}
#   batch: {default: 4, help: Prompts in the batch}
#   enforce_eager: {default: "true", help: Do without compilation and CUDA graphs}
# ---
import math

import probekit


def test(params: probekit.Params) -> str:
    with probekit.Engine(probekit.model(params.text("model")), max_model_len=512, **params.engine) as engine:
        outputs = engine.generate(probekit.prompts([16] * params.count("batch")), 16, logprobs=True)
    # Show that the bug could have shown. If it couldn't, the commit is untestable and not good.
    probekit.require(all(output.logprobs for output in outputs), "no log-probabilities came back")
    # Put your own check here. A crash is a failure too.
    if not all(math.isfinite(value) for output in outputs for value in output.logprobs):
        probekit.bad("a log-probability isn't finite")
    return f"{len(outputs)} outputs are sound"


if __name__ == "__main__":
    probekit.run(test)
"""


def write_probe(name: str, folder: Path, for_vllm: bool) -> Path:
    stem = name.removesuffix(".py")
    if not re.fullmatch(r"[^\W_][\w-]{0,99}", stem):
        raise Mistake(f"'{name}' can't be a probe's name. Use letters, digits, '_' and '-'.")
    path = folder / f"{stem}.py"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(_VLLM if for_vllm else _ANY_PROJECT)
    except OSError as error:
        raise Mistake(f"Can't write {path}: {error.strerror}.") from error
    return path
