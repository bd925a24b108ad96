"""The package as users get it, used from outside the checkout."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]


@pytest.mark.real_index
@pytest.mark.skipif(
    not os.environ.get("BISECTBOT_TEST_INDEX"), reason="opt-in: set BISECTBOT_TEST_INDEX=1 to use the package index"
)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command(tmp_path, source):
    def run(*words):
        return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True).stdout

    uv, program = find_uv_bin(), tmp_path / "venv" / "bin" / "bisectbot"
    run(uv, "venv", "venv")
    if source == "wheel":
        run(uv, "build", "--out-dir", "dist", ROOT)  # the wheel is built from the source release
    package = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(uv, "pip", "install", "--python", "venv", package)

    demo = json.loads(run(program, "demo", "--json"))
    assert demo["outcome"] == "culprit"
    assert "fp8_zero" in run(program, "probes", "list")
    run(program, "report", demo["id"], "--html", "page.html")
    assert demo["culprit"] in (tmp_path / "page.html").read_text()
    assert "torch" not in run(uv, "pip", "freeze", "--python", "venv")
