"""The files that users copy."""

import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.command import script

WORKFLOWS = Path(__file__).parents[2] / "workflows"
WORKFLOW = WORKFLOWS / "bisect-watch.yml"


@pytest.mark.parametrize(
    "command", [["actionlint"], ["zizmor", "--offline", "--persona=pedantic"]], ids=["actionlint", "zizmor"]
)
def test_the_workflow_passes(command):
    program = shutil.which(command[0]) or shutil.which(command[0], path=Path(sys.executable).parent)
    if not program:
        pytest.skip(f"{command[0]} isn't on PATH")
    done = subprocess.run([program, *command[1:], WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflow_and_the_unit_give_only_flags_that_exist(tmp_path):
    from typer.main import get_command

    from bisectbot.cli.app import app

    script(tmp_path / "bisectbot" / "bin" / "bisectbot", 'echo "$@"')
    (step,) = (s for s in yaml.safe_load(WORKFLOW.read_text())["jobs"]["watch"]["steps"] if s.get("name") == "Watch")
    variables = {"RUNNER_TEMP": str(tmp_path), "GITHUB_REF_NAME": "main", "GITHUB_REPOSITORY": "some/one"}
    in_workflow = subprocess.check_output(["sh", "-c", step["run"]], env=os.environ | variables, text=True).split()
    unit = configparser.ConfigParser(strict=False)
    unit.read(WORKFLOWS / "bisectbot-watch.service")
    for (name, *words), github in ((in_workflow, "some/one"), (unit["Service"]["ExecStart"].split()[1:], None)):
        given = get_command(app).commands[name].make_context(name, words).params
        assert (name, given["once"], given["github"]) == ("watch", True, github)
