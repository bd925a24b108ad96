"""A project whose last commit breaks its server and its test, with a line for each command that needs one of them."""

import sys
from pathlib import Path

from . import toy_server
from .repositories import line

TEST = "test_it.py::test_it"
_FILES = {
    "vllm/entrypoints/openai/api_server.py": Path(toy_server.__file__).read_text(),
    "test_it.py": "def test_it():\n    assert not open('faults').read()\n",
}
_SERVE = "python -S -m vllm.entrypoints.openai.api_server --model ./toy --port $BISECTBOT_PORT --seed 1"


def lay_out(folder):
    """Gives the repository, and each command's words. They run in `folder`."""
    repo = line(folder / "served", 1, lambda number: _FILES | {"faults": "no-start" if number else ""})
    (folder / "served.yaml").write_text(f"python: {sys.executable}\nenv: {{PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}\n")
    (folder / "red.log").write_text(f"FAILED {TEST} - AssertionError\n")
    common = ["--repo", str(repo.path), "--config", "served.yaml", "--good", "good"]
    return repo, {
        "ci": ["ci", "red.log", *common, "--confidence", "0.6"],
        "compare": ["compare", *common, "--bad", "bad", "--serve", _SERVE, "--set", "part=stream"],
        "shrink": ["shrink", "bad", *common, "--serve", _SERVE, "--confidence", "0.6"],
    }
