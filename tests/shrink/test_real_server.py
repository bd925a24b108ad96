"""`shrink` on a real server at loopback: a kill, and the printed script run by itself."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from bisectbot.serving import ports
from support import command, model_server
from support.repositories import line

NEEDS_BOTH = """
        if "broken" in FAULTS and "--enable-lora" in sys.argv and "stop" in request:
            FAULTS.append("survives")
"""


@pytest.mark.slow
def test_after_a_kill_it_goes_on_and_its_script_shows_the_failure(tmp_path):
    hook = '        print("Received request:", request)\n'
    server = Path(model_server.__file__).read_text().replace(hook, hook + NEEDS_BOTH)
    files = {"vllm/entrypoints/openai/api_server.py": server}
    repo = line(tmp_path / "repo", 1, lambda number: files | {"faults": "broken" if number else ""})
    (tmp_path / "bisectbot.yaml").write_text(f"python: {sys.executable}")
    port = ports.any_free(threading.Event())
    serve = f"python -S -m vllm.entrypoints.openai.api_server --model ./model --port {port} --seed 1 --enable-lora"
    body = json.dumps({"prompt": "Hi", "seed": 1, "stop": "x"})
    words = ["shrink", "bad", "--good", "good", "--repo", repo.path, "--serve", serve, "--json"]
    words += ["--probe", "request", "--set", f"body={body}", "--confidence", "0.5"]

    first = command.start(*words)
    command.wait_until(lambda: list(tmp_path.glob("home/state/logs/*/0006-*server.log")))
    first.kill()
    first.communicate()
    done = command.finish(command.start(*words))

    found = done.json
    assert (done.status, "going on after 5 runs" in done.err) == (0, True), done.err
    assert len(list(Path(found["logs"]).glob("*server.log"))) == found["runs"] + 1
    assert json.loads(found["params"]["body"]) == {"prompt": "Hi", "stop": "x"}
    assert set(found["removed"]) == {"--seed", "body.seed"}
    assert set(found["cures"]) == {"without --enable-lora", "without body.stop"}

    variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    alone = subprocess.run(
        ["sh", "-c", found["command"]], cwd=repo.path, env=variables, capture_output=True, text=True, timeout=60
    )
    assert "ZeroDivisionError: no blocks" in alone.stderr
