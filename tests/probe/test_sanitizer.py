"""`--sanitize`, with a stand-in that has compute-sanitizer's defaults, and that loses the command's exit status."""

import pytest

from support.command import script
from support.inside import in_process
from support.repositories import line

STAND_IN = """
case "$*" in *--require-cuda-init=no*) ;; *) exit 255 ;; esac
case "$*" in *--launch-timeout=0*) ;; *) exit 255 ;; esac
while [ "${1#--}" != "$1" ]; do shift; done
[ -n "$CANT_START" ] || "$@"
exit 0
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    script(tmp_path / "bin" / "compute-sanitizer", STAND_IN)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    words = ["check", "good", "--repo", line(tmp_path / "repo", 1).path, "--json", "--sanitize", "--", "sh", "-c"]
    return lambda command: in_process(*words, command)


def test_the_probes_own_status_counts(check):
    verdicts = [check(command).json["verdict"] for command in ("exit 0", "exit 125", "kill -SEGV $$")]
    assert verdicts == ["good", "untestable", "bad"]


def test_a_sanitizer_that_never_runs_the_probe_passes_no_commit(check, monkeypatch):
    monkeypatch.setenv("CANT_START", "1")
    done = check("exit 1")
    assert done.status == 3 and "compute-sanitizer failed to run it" in done.err
