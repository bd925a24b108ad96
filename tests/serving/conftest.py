import sys
from pathlib import Path

import pytest

from support import model_server
from support.inside import in_process
from support.repositories import line


class Project:
    """A repository with a stand-in for vLLM's server, which has the given faults at each commit."""

    SERVE = "python -S -m vllm.entrypoints.openai.api_server --model ./model --port $BISECTBOT_PORT"

    def __init__(self, folder, faults, files):
        server = {"vllm/entrypoints/openai/api_server.py": Path(model_server.__file__).read_text(), **files}
        self.repo = line(folder, len(faults) - 1, lambda number: {**server, "faults": faults[number]})

    def call(self, command, *words, serve=SERVE):
        return in_process(*command, "--repo", self.repo.path, "--json", "--serve", serve, *words)

    def check(self, *words, at="bad", **options):
        done = self.call(["check", at], *words, **options)
        assert done.status == 0, done.err
        return done.json

    def search(self, *words, **options):
        return self.call(["run", "--good", "good", "--bad", "bad", "--confidence", "0.9"], *words, **options).json


@pytest.fixture
def project(tmp_path):
    (tmp_path / "bisectbot.yaml").write_text(f"python: {sys.executable}\nmin_timeout: 120")
    return lambda *faults, files={}: Project(tmp_path / "repo", faults, files)
