"""Run the comment and the manual workflow with act, from event to comment, against the stand-in for GitHub.

    pip wheel . --wheel-dir /tmp/wheels
    PYTHONPATH=tests python tests/github/run_workflows.py /tmp/wheels

It isn't among the tests, since each job installs bisectbot anew. It needs act, unshare and ip.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import octokit
from support.bot_scene import Scene
from support.github_stand_in import StandIn
from support.repositories import git

WORKFLOWS = Path(__file__).resolve().parents[2] / "workflows"
# GitHub's two actions can't be fetched here. act has a checkout of its own, and this stands in for the upload.
UPLOAD = """\
name: upload
inputs: {name: {}, path: {}, if-no-files-found: {}, retention-days: {}}
runs: {using: composite, steps: [{shell: bash, run: 'cp -r "${{ inputs.path }}" "$ARTIFACTS"'}]}
"""


def main(wheels, folder):
    scene = Scene(folder, github := StandIn())
    code = scene.repo.path
    shutil.copytree(folder / "probes", code / "probes")
    (code / "bisectbot.yaml").write_text("probe_dirs: [probes]\n")
    git(code, "remote", "add", "origin", f"{github.url}/{github.name}.git")
    (folder / "upload").mkdir()
    (folder / "upload/action.yml").write_text(UPLOAD)

    def run(workflow, trigger, event):
        text = (WORKFLOWS / workflow).read_text()
        upload = next(word for word in text.split() if word.startswith("actions/upload-artifact@"))
        variables = {"GITHUB_API_URL": github.url, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels}
        words = [
            *("act", trigger, "-W", WORKFLOWS / workflow, "-e", event, "--action-offline-mode"),
            *("-P", "ubuntu-latest=-self-hosted", "-P", "self-hosted=-self-hosted"),
            *("-s", "GITHUB_TOKEN=the-bots-token", "--var", "BISECTBOT_PACKAGE=bisectbot"),
            *("--local-repository", f"{upload}={folder / 'upload'}", "--env", f"ARTIFACTS={folder / 'artifacts'}"),
            *("--cache-server-addr", "127.0.0.1", "--no-cache-server", "--artifact-server-addr", "127.0.0.1"),
            *("--container-daemon-socket", "-"),
            *(word for name, value in variables.items() for word in ("--env", f"{name}={value}")),
        ]
        own = {"PATH": os.environ["PATH"], "HOME": folder / "user", "ACT_DISABLE_VERSION_CHECK": "1"}
        done = subprocess.run(words, cwd=code, env=own, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(done.stdout)
        assert done.returncode == 0
        return done.stdout

    assert "/search]" not in run("bisect-comment.yml", "issue_comment", scene.comment(by="stranger"))
    assert "/search]" in run("bisect-comment.yml", "issue_comment", scene.comment())
    refusal, result = github.said()
    assert "write permission" in refusal and scene.culprit in result and list((folder / "artifacts").iterdir())

    inputs = {"good": "v0.1.0", "bad": "v0.2.0", "probe": "small", "issue": str(github.open_issue())}
    manual = octokit.event("workflow_dispatch") | {"inputs": inputs, "repository": {"full_name": github.name}}
    (folder / "manual.json").write_text(json.dumps(manual))
    run("bisect-manual.yml", "workflow_dispatch", folder / "manual.json")
    assert scene.culprit in github.said(2)[0]
    github.stop()
    print(result)


if __name__ == "__main__":
    if sys.argv[-1] != "inside":  # act looks up an outside address as it starts, so it gets nothing but loopback
        alone = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0)]
        os.execvp("unshare", [*alone, sys.executable, *sys.argv, "inside"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(temporary))
