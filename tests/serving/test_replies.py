"""What a real server answered is known, though it logs nothing and its client tells nothing."""

import shutil
import sys
from pathlib import Path

import pytest

from bisectbot.logparse.replies import STREAM_ERROR, in_access_log
from bisectbot.probe.experiment import Experiment, Stage
from bisectbot.probe.probe import from_command
from bisectbot.probe.running import run_probe
from bisectbot.serving.command import read_server_command
from bisectbot.serving.ports import reserved
from bisectbot.system.processes import Launcher, why_no_sandbox
from bisectbot.system.sandbox import Sandbox
from support import model_server

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("curl")), reason="needs cc and curl")
CLIENT = """
curl -s localhost:PORT/nowhere
curl -s localhost:PORT/v1/completions -d '{"model": "stand-in", "max_tokens": 3, "stream": true}'
"""


@pytest.mark.parametrize("confine", [False, True])
def test_replies_on_a_fixed_port(tmp_path, confine):
    if confine and why_no_sandbox():
        pytest.skip("needs bubblewrap")
    checkout, python = tmp_path / "a checkout", Path(sys.executable).resolve()
    checkout.mkdir()
    shutil.copy(model_server.__file__, checkout / "server.py")
    (checkout / "faults").write_text("stream-error")
    launcher = Launcher(sandbox=Sandbox(confine=confine)).showing(python.parent.parent)
    with reserved("127.0.0.1", None, launcher.cancel) as port:
        server = read_server_command(f"{python.name} -S server.py --port {port}", None, {})
    experiment = Experiment(from_command(["sh", "-c", CLIENT.replace("PORT", str(port))], None), serve=server)
    stage = Stage("c", checkout, tmp_path / "a slot/scratch", tmp_path / "state", python, {}, [python.parent], [], [])

    seen = run_probe(experiment, stage, launcher, tmp_path / "probe.log", 60)

    assert seen.passed
    assert seen.replies == {"200": 1, "404": 1, STREAM_ERROR: 1}
    assert "data: [DONE]" in (tmp_path / "probe.log").read_text()


def test_an_access_log_stands_in_where_the_library_cannot():
    log = """
(APIServer pid=7) INFO:     127.0.0.1:4 - "GET /health HTTP/1.1" 200 OK
(APIServer pid=7) INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 500 Internal Server Error
127.0.0.1 - - [01/Jan/2026 00:00:00] "GET /v1/models HTTP/1.0" 200 -
"""
    assert in_access_log(log) == {"500": 1, "200": 1}
    assert in_access_log("INFO started") is None
