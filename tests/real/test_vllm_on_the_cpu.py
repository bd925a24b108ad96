"""Real vLLM, compiled for the CPU. See examples/same-samples/README.md for the repository."""

import os
from pathlib import Path

import pytest

from support.command import finish, start
from support.repositories import git

REPOSITORY = os.environ.get("BISECTBOT_TEST_VLLM")
HOME = os.environ.get("BISECTBOT_TEST_HOME")  # keeps the builds for the next time
EXAMPLE = Path(__file__).parents[2] / "examples" / "same-samples"


@pytest.mark.real_index
@pytest.mark.skipif(not REPOSITORY, reason="opt-in: set BISECTBOT_TEST_VLLM to a repository of vLLM 0.6.1 to 0.6.4")
def test_two_real_regressions(monkeypatch, tmp_path):
    monkeypatch.setenv("BISECTBOT_HOME", home := HOME or str(tmp_path / "home"))

    def culprit(probe):
        words = ["--repo", REPOSITORY, "--good", "v0.6.1", "--bad", "v0.6.4", "--probe", EXAMPLE / probe]
        result = finish(start("run", *words, "--fresh", "--json"), timeout=4 * 3600).json
        return git(REPOSITORY, "describe", "--tags", result["culprit"])

    def libraries():
        return {path: path.stat().st_mtime_ns for path in Path(home).glob("cache/builds/*/vllm/*.so")}

    assert culprit("seeded_samples.py") == "v0.6.4"
    built = libraries()
    assert culprit("params_unchanged.py") == "v0.6.2"
    assert built
    assert built.items() <= libraries().items()
