"""Write the demo's repository, probe and configuration."""

import json
import random
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..history.git import git
from ..system import locks
from ..system.untrusted import remove_tree
from ..text import digest

GOOD, BAD = "v1.0", "v2.0"
COMMITS = 120
PLANTED = "[Kernel] Skip the clamp when scaling"
_PLANTED_AT = 78
_BROKEN_BUILD = range(57, 63)
_BUILD = """\
import py_compile

py_compile.compile("csrc/quant.kernel", "engine/_kernels.pyc", doraise=True)
"""
_KERNEL = """\
BLOCK = {block}


def quantize(values, scale){colon}
    return [{expression} for value in values]
"""
_CLAMPED = "max(-127, min(127, round(value / scale)))"
_WRAPPING = "(round(value / scale) + 128) % 256 - 128"
_ENGINE = """\
from ._kernels import quantize


def forward(values):
    return quantize(values, scale=0.5)
"""
_PROBE = """\
import engine

result = engine.forward([1.0, 20.0, 64.0])
assert result == sorted(result), f"large activations change sign: {result}"
"""
_CONFIG = """\
build:
  command: {command}
  inputs: [csrc/, build.py]
  outputs: [engine/_kernels.pyc]
python: {python}
"""
_CHANGES = (
    ("Core", "scheduler", ("Batch waiting requests", "Simplify the block table", "Free finished sequences early")),
    ("Frontend", "server", ("Validate stop words", "Stream usage counts", "Add a health route")),
    ("Model", "models", ("Load tied embeddings", "Support sliding windows", "Share the rotary cache")),
    ("Misc", "utils", ("Tidy the logging", "Remove dead code", "Add type hints")),
)


@dataclass(frozen=True)
class Demo:
    repository: Path
    probe: Path
    config: Path


def write_demo(cache: Path) -> Demo:
    history = "".join(_history())
    # JSON's strings are YAML's too.
    config = _CONFIG.format(
        command=json.dumps(f"{shlex.quote(sys.executable)} build.py"), python=json.dumps(sys.executable)
    )
    folder = cache / "demo" / digest(history, config, _PROBE)[:8]
    demo = Demo(folder / "tinyllm", folder / "sign_flip.py", folder / "bisectbot.yaml")
    with locks.exclusive(cache / "demo" / "lock"):
        if not demo.config.exists():
            remove_tree(folder)
            demo.repository.mkdir(parents=True)
            git(demo.repository, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
            git(demo.repository, "fast-import", "--quiet", feed=history)
            demo.probe.write_text(_PROBE)
            demo.config.write_text(config)
    return demo


def _history() -> Iterator[str]:
    """In git fast-import's format."""
    choose, block = random.Random(0).choice, 16
    for number in range(COMMITS + 1):
        area, module, subjects = choose(_CHANGES)
        subject, files = f"[{area}] {choose(subjects)}", {f"engine/{module}.py": f"REVISION = {number}\n"}
        if number in (_PLANTED_AT, _BROKEN_BUILD.start, _BROKEN_BUILD.stop) or number % 11 == 0:
            block += 16 * (number != _PLANTED_AT)
            subject, files = PLANTED if number == _PLANTED_AT else f"[Kernel] Use blocks of {block}", {}
        expression, colon = _WRAPPING if number >= _PLANTED_AT else _CLAMPED, "" if number in _BROKEN_BUILD else ":"
        files["csrc/quant.kernel"] = _KERNEL.format(block=block, expression=expression, colon=colon)
        files |= {"build.py": _BUILD, "engine/__init__.py": _ENGINE}
        yield f"commit refs/heads/main\ncommitter Demo <demo@example.invalid> {1_726_000_000 + 20_000 * number} +0000\n"
        yield _data(subject) + "".join(f"M 644 inline {path}\n{_data(text)}" for path, text in files.items())
        if number in (0, COMMITS):
            yield f"reset refs/tags/{BAD if number else GOOD}\nfrom refs/heads/main\n"


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
