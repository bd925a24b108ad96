import json
import os
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from bisectbot import probekit
from bisectbot.probe.catalog import BUNDLED
from bisectbot.probe.probe import PROBEKIT


@dataclass
class Ran:
    status: int
    output: str
    report: dict | None


@pytest.fixture
def stand_in_vllm(tmp_path):
    """The variables with which a probe finds probekit, a model and the stand-in for vLLM."""
    kit, model = tmp_path / "kit", tmp_path / "a model"
    kit.mkdir()
    (kit / "probekit").symlink_to(PROBEKIT)
    model.mkdir()
    (model / "config.json").write_text("{}")
    path = os.pathsep.join(map(str, [kit, Path(__file__).with_name("stand_in")]))
    with mock.patch.dict(os.environ, PYTHONPATH=path, BISECTBOT_PARAM_MODEL=str(model)):
        yield


@pytest.fixture
def run_probe(stand_in_vllm, tmp_path, monkeypatch, capfd):
    """Run a bundled probe in this process, which halves the time. Its engine or server has a process of its own."""

    def run(name, stand_in="", **params):
        file, report = str(BUNDLED / f"{name}.py"), tmp_path / "report.json"
        os.environ.update({f"BISECTBOT_PARAM_{key.upper()}": str(value) for key, value in params.items()})
        os.environ.update(STAND_IN=stand_in, BISECTBOT_REPORT=str(report))
        monkeypatch.setitem(sys.modules, "probekit", probekit)
        monkeypatch.setattr(sys, "argv", [file])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(file, run_name="__main__")
        return Ran(stop.value.code, capfd.readouterr().out, json.loads(report.read_text()) if report.exists() else None)

    return run
