"""The two races, and what both sides of each are given."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Commits are named by their pull requests, since the prepared history has hashes of its own.
LAST_PULL_REQUEST = 38373  # of 26 April 2026
COMMITS = 422
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PORT = 8000
PARIS = 7042  # the token " Paris" in that model's vocabulary
GREETING = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}


@dataclass(frozen=True)
class Race:
    pull_request: int  # the culprit
    body: dict[str, Any]  # a chat request
    match: str = ""  # what a good reply's text holds


RACES = {
    "real": Race(39780, GREETING | {"tools": []}),
    # Dummy weights say nothing sensible, so a bias decides what the right reply is.
    "planted": Race(40654, GREETING | {"temperature": 0, "logit_bias": {str(PARIS): 100}}, "Paris"),
}

# Too narrow a type for token ids, in the Python file that most of these commits change.
PLANTED_FILE = "vllm/v1/worker/gpu_model_runner.py"
PLANTED_OLD = b"valid_sampled_token_ids = self.sampled_token_ids_cpu.tolist()"
PLANTED_NEW = b"valid_sampled_token_ids = self.sampled_token_ids_cpu.byte().tolist()"


def server_line(folder: Path) -> str:
    model = shlex.quote(str(folder / "model"))
    return f"vllm serve {model} --host 127.0.0.1 --load-format dummy --max-model-len 2048"


def git(repository: Path, *words: str | Path, feed: bytes | None = None) -> bytes:
    command = ["git", "-C", repository, *words]
    return subprocess.run(command, input=feed, stdout=subprocess.PIPE, check=True).stdout


def commit_of(repository: Path, branch: str, pull_request: int) -> str:
    """The commit that merged a pull request."""
    log = git(repository, "log", "--first-parent", "--format=%H %s", branch, "--").decode()
    for line in log.split("\n"):
        if line.endswith(f"(#{pull_request})"):
            return line.split()[0]
    raise SystemExit(f"{branch} in {repository} has no commit for pull request {pull_request}.")
