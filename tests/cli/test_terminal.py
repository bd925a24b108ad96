"""What people see: the demo, the help, and other people's text shown as text."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest
import typer

from bisectbot.cli.app import app
from bisectbot.commands.demo import PLANTED
from support.command import bisectbot, script, start
from support.inside import in_process
from support.repositories import Repo, line


def in_a_terminal(columns, *words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    variables = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
    process = start(*words, stdin=theirs, stdout=theirs, stderr=theirs, env=variables | {"TERM": "xterm-256color"})
    os.close(theirs)
    shown = b""
    try:
        while data := os.read(ours, 65536):
            shown += data
    except OSError:  # how Linux says that the other side has closed
        os.close(ours)
    return process.wait(), shown.decode()


def test_the_demo_finds_its_planted_commit():
    done = bisectbot("demo", "--json")

    assert (done.status, done.json["schema"], done.json["outcome"]) == (0, 1, "culprit")
    assert PLANTED in bisectbot("status", done.json["id"][:5]).out
    assert "\x1b" not in done.err
    assert re.search(r"Searching: \d+ commits left .* so far, about .* to go", done.err)


@pytest.mark.slow
def test_a_narrow_terminal_without_colour_shows_subjects_and_logs_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    repo = Repo(tmp_path / "repo")
    repo.commit({"n": "0"}, tag="good")
    repo.commit({"n": "1"}, subject=b"[/b] [red]\x1b]0;x\x07 caf\xe9", tag="bad")
    probe = script(tmp_path / "probe.sh", r"grep -q 0 n || { printf 'OSError: [/x] \033]0;y\007 \377\n'; exit 1; }")

    status, shown = in_a_terminal(
        44, "run", "--repo", repo.save().path, "--good", "good", "--bad", "bad", "--probe", probe
    )

    assert status == 0
    assert r"[/b] [red]\x1b]0;x\x07 caf" in shown
    assert r"OSError: [/x] \x1b]0;y\x07" in shown
    assert "\x1b]" not in shown
    assert not re.search(r"\x1b\[(\d+;)*[39]\d[;m]", shown)
    plain = re.sub(r"\x1b\[[\d;?]*\w", "", shown)
    assert {len(bar) <= 44 for bar in re.findall(r"  old [─█]+ new", plain)} == {True}


def commands(group, words=()):
    yield words
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_each_help_has_an_example(words):
    done = in_process(*words, "--help")

    assert done.status == 0
    assert re.search(r"Examples?:\n(.*\n)*?.*" + " ".join(("bisectbot", *words)), done.out)


def test_the_help_loads_none_of_the_heavy_libraries():
    code = "import sys\nfrom bisectbot.cli.app import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"

    loaded = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True).stderr.split()

    assert "typer" in loaded
    assert not {"numpy", "git", "github", "torch", "bisectbot.engine"} & set(loaded)


@pytest.mark.parametrize(("typed", "offered"), [("--probe fp8_z", "fp8_zero"), ("--repo repo --good go", "good")])
def test_completion(tmp_path, typed, offered):
    line(tmp_path / "repo", 1)
    words = f"bisectbot run {typed}"
    asking = {"_BISECTBOT_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}

    assert bisectbot(env=os.environ | asking).out.split() == [offered]


@pytest.mark.slow
def test_an_ascii_locale_loses_no_letter(tmp_path):
    line(tmp_path / "repo", 1)
    (tmp_path / "bisectbot.yaml").write_text("env: {PLACE: café}", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    probe = ["sh", "-c", 'echo "ValueError: $PLACE"; exit 1']

    done = bisectbot("check", "good", "--repo", "repo", "--json", "--", *probe, env=os.environ | ascii_only)

    assert done.json["failure"] == "ValueError: café"
