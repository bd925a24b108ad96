"""Each kind of mistake: exit status 2, and one message that names the value."""

import shlex

import pytest

from support.command import script
from support.inside import in_process
from support.repositories import Repo

MISTAKES = [
    ("--good v0.6.11", "no revision 'v0.6.11'"),
    ("--good w0.6.1", "no revision 'w0.6.1'", "Did you mean 'v0.6.1'?"),
    ("--good=--output=x", "no revision '--output=x'"),
    ("--good v0.6.4", "the same commit"),
    ("--good orphan", "share no history"),
    ("--good 2001-01-01", "no commit as old as 2001-01-01"),
    ("--probe fp8_zeros", "no probe 'fp8_zeros'", "Did you mean 'fp8_zero'?"),
    ("--probe prob.sh", "Did you mean 'probe.sh'?"),
    ("--probe repo", "is a folder"),
    ("--probe notes.txt", "isn't executable, and has no #! line"),
    ("--probe lost.sh", "/no/such/shell, isn't there"),
    ("--probe typo.py", "typo.py can't be started", "line 1"),
    ("--probe headed.py --set bacth=2", "no parameter 'bacth'", "Did you mean 'batch'?"),
    ("--probe badly_headed.py", "line 3", "Did you mean 'summary'?"),
    ("-- true", "both a --probe and a command"),
    ("--set batch", "'batch' isn't KEY=VALUE"),
    ("--repo nowhere", "'nowhere' is neither a folder nor a URL"),
    ("--repo .", "isn't a git repository"),
    ("--repo file:///no/such.git", "Can't fetch file:///no/such.git"),
    ("--config none.yaml", "none.yaml", "No such file"),
    ("--config key.yaml", "line 2", "'biuld'", "Did you mean 'build'?"),
    ("--config inputs.yaml", "'scr' matches no file", "Did you mean 'src'?"),
    ("--config dirs.yaml", "probe_dirs", "isn't a folder"),
    ("--config python.yaml", "isn't a program"),
    ("--confidence 99", "Did you mean 0.99?"),
    ("--confidence nan", "not nan"),
    ("--timeout 0", "--timeout must be above 0"),
    ("--timeout soon", "'soon'"),
    ("--jobs 0", "--jobs must be from 1"),
    ("--builds wheel", "Did you mean 'wheels'?"),
    ("--builds wheels", "no wheel fits"),
    ("--expect (", "'(' isn't a regular expression"),
    ("--expect x --any-failure", "Give one of them"),
    ("--jsno", "--jsno"),
]
FILES = {
    "notes.txt": "words",
    "lost.sh": "#!/no/such/shell\n",
    "typo.py": "def (",
    "headed.py": "# --- probe\n# params: {batch: 1}\n# ---\n",
    "badly_headed.py": "\n# --- probe\n# sumary: x\n# ---\n",
    "key.yaml": "env: {}\nbiuld: {command: make}",
    "inputs.yaml": "build: {command: 'true', inputs: [scr]}",
    "dirs.yaml": "probe_dirs: [missing]",
    "python.yaml": "python: missing/bin/python",
}


@pytest.fixture
def run(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"src/a": "1"}, tag="v0.6.1")
    repo.commit({"src/a": "2"}, tag="v0.6.4")
    repo.commit({"b": ""}, branch="orphan")
    repo.save()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    script(tmp_path / "probe.sh", f'touch "{tmp_path}/ran"')
    return lambda *words: in_process("run", "--repo", "repo", "--good", "v0.6.1", "--bad", "v0.6.4", *words)


@pytest.mark.parametrize(("flags", "phrases"), [(flags, phrases) for flags, *phrases in MISTAKES])
def test_a_mistake_is_named_before_any_work(run, tmp_path, flags, phrases):
    probe = [] if "--probe" in flags else ["--probe", "probe.sh"]
    done = run(*probe, *shlex.split(flags))

    assert (done.status, done.out) == (2, "")
    assert [phrase for phrase in phrases if phrase not in done.err] == []
    assert "Traceback" not in done.err
    assert not (tmp_path / "ran").exists()


def test_no_probe_at_all(run):
    done = run("--json")

    assert done.status == done.json["exit_status"] == 2
    assert "Give a probe" in done.json["error"]


@pytest.mark.parametrize("command", [["no-such-program"], ["sh", "-c", "no-such-program"]])
def test_a_command_that_cannot_start_is_never_bad(run, command):
    done = run("--", *command)

    assert done.status == 2
    assert "can't be started" in done.err
    assert "no-such-program" in done.err


def test_a_gpu_probe_with_no_gpu_is_refused_before_anything_is_fetched(tmp_path):
    done = in_process("run", "--good", "v0.6.1", "--bad", "v0.6.4", "--probe", "fp8_zero")

    assert done.status == 3
    assert "needs 1 GPU" in done.err
    assert "No GPU was found" in done.err
    assert not (tmp_path / "home").exists()


def test_a_missing_build_tool_comes_with_its_cure(run, tmp_path):
    (tmp_path / "bisectbot.yaml").write_text(f"build: {{command: make -j}}\nbuild_env: {{PATH: '{tmp_path}'}}")

    done = run("--probe", "probe.sh")

    assert done.status == 3
    assert "install make" in done.err


def test_an_unknown_search():
    done = in_process("status", "abc")

    assert done.status == 2
    assert "no search 'abc'" in done.err
