"""Every kind of probe, as people really save it, tests the commit and never the user's working tree."""

import codecs
import json
import subprocess
import sys

import pytest

from support.command import script
from support.inside import in_process
from support.repositories import git, line

SHELL = "#!/bin/sh\n# naïve\ngrep -q 'ANSWER = 42' calc/__init__.py\n"
PYTHON = "# naïve\nimport calc\nassert calc.ANSWER == 42\n"


@pytest.fixture
def repo(tmp_path):
    def files(number):
        calc = {"calc/__init__.py": f"ANSWER = {42 + (number == 2)}\n"} if number else {}
        return calc | {"tools/own.sh": SHELL}

    (tmp_path / "bisectbot.yaml").write_text(f"python: {sys.executable}")
    return line(tmp_path / "repo", 2, files)


@pytest.fixture
def check(repo):
    def verdict(revision, *words):
        done = in_process("check", revision, "--repo", repo.path, "--json", *words)
        assert done.status == 0, done.err
        return done.json

    return verdict


@pytest.fixture
def tells_apart(check, repo):
    def run(*words):
        before = git(repo.path, "status", "--porcelain", "--ignored")
        verdicts = [check(revision, *words)["verdict"] for revision in ("bad~1", "bad")]
        assert git(repo.path, "status", "--porcelain", "--ignored") == before
        return verdicts == ["good", "bad"]

    return run


SAVED_AS = {
    "no run bit": str.encode,
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "text"), [("probe.sh", SHELL), ("probe", SHELL), ("probe.py", PYTHON)], ids=["sh", "bare", "py"]
)
def test_a_probe_runs_however_it_was_saved(tmp_path, tells_apart, saved, name, text):
    (tmp_path / name).write_bytes(SAVED_AS[saved](text))

    assert tells_apart("--probe", name)


def test_a_git_bisect_script_without_a_first_line(tmp_path, tells_apart):
    (tmp_path / "probe").write_text("[[ $(git show HEAD:n) == 1 ]]\n")
    (tmp_path / "probe").chmod(0o755)

    assert tells_apart("--probe", "probe")


@pytest.mark.parametrize("words", [["--probe", "repo/probe.py"], ["--", "python3", "repo/probe.py"]])
def test_a_probe_in_the_working_tree_imports_the_tested_commit(repo, tells_apart, words):
    (repo.path / "expected.py").write_text("VALUE = 42\n")
    (repo.path / "probe.py").write_text("import calc, expected\nassert calc.ANSWER == expected.VALUE\n")

    assert tells_apart(*words)


def test_a_script_that_goes_to_its_own_folder_stays_in_the_tested_checkout(repo, tells_apart, monkeypatch):
    script(repo.path / "tools" / "mine.sh", 'cd "$(dirname "$0")/.." && touch made && grep -q 42 calc/__init__.py')
    monkeypatch.chdir(repo.path / "tools")

    assert tells_apart("--", "./mine.sh")


def test_a_tracked_script_in_a_command_is_each_commits_own(repo, tells_apart, monkeypatch):
    (repo.path / "tools" / "own.sh").write_text("#!/bin/sh\nexit 0\n")
    monkeypatch.chdir(repo.path)

    assert tells_apart("--", "tools/own.sh")


def test_a_name_is_looked_up_in_probe_dirs_first(tmp_path, tells_apart):
    script(tmp_path / "settings" / "mine" / "fp8_zero.sh", SHELL)
    (tmp_path / "settings" / "config.yaml").write_text("probe_dirs: [mine]")

    assert tells_apart("--probe", "fp8_zero", "--config", "settings/config.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["outside", "repo"])
def test_a_pytest_id(tmp_path, check, tells_apart, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "test_calc.py").write_text("import calc\n\ndef test_answer():\n    assert calc.ANSWER == 42\n")

    assert tells_apart("--probe", f"{folder}/test_calc.py::test_answer")
    assert "wasn't collected" in check("good", "--probe", f"{folder}/test_calc.py::test_answer")["summary"]


def test_a_skipped_pytest_is_no_pass(tmp_path, check):
    (tmp_path / "test_it.py").write_text("import pytest\n\ndef test_it():\n    pytest.skip()\n")

    assert check("good", "--probe", "test_it.py")["verdict"] == "untestable"


def test_what_a_probe_is_given(tmp_path, repo, check, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    (tmp_path / "bisectbot.yaml").write_text("env: {LEVEL: 8.10}")
    header = "# --- probe\n# params: {max_len: 4, model: ''}\n# ---\n"
    (tmp_path / "probe.py").write_text(
        f"{header}import json, os\njson.dump(dict(os.environ), open(r'{tmp_path}/seen', 'w'))"
    )

    check("bad", "--probe", "probe.py", "--set", "max-len=a=b; $(x)")

    seen = json.loads((tmp_path / "seen").read_text())
    assert (seen["BISECTBOT_COMMIT"], seen["LEVEL"], seen["BISECTBOT_PARAM_MAX_LEN"]) == (repo[2], "8.10", "a=b; $(x)")
    assert json.loads(seen["BISECTBOT_PARAMS"]) == {"max_len": "a=b; $(x)", "model": ""}
    assert "GITHUB_TOKEN" not in seen


def test_a_probe_edited_during_a_search_runs_as_it_was(tmp_path, check):
    script(tmp_path / "probe.sh", f'echo "exit 1" > "{tmp_path}/new"; mv "{tmp_path}/new" "{tmp_path}/probe.sh"')

    assert check("good", "--probe", "probe.sh", "--repeat", 3)["passes"] == 3


def test_a_new_probe_works_as_it_stands(tmp_path, check):
    assert in_process("probes", "new", "my_bug").status == 0
    assert check("good", "--probe", "my_bug.py")["verdict"] == "good"
    assert "rounds=3" in in_process("probes", "show", "my_bug.py").out
    assert "File exists" in in_process("probes", "new", "my_bug").err


def test_sanitize_runs_the_probe_under_the_sanitizer(tmp_path, check, monkeypatch):
    report = "========= Invalid __global__ read of size 4 bytes"
    stand_in = f'while [ "${{1#--}}" != "$1" ]; do shift; done; "$@" && echo "{report}" && exit 1'
    script(tmp_path / "bin" / "compute-sanitizer", stand_in)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    found = check("good", "--sanitize", "--", "sh", "-c", "[ $PYTORCH_NO_CUDA_MEMORY_CACHING = 1 ]")

    assert found["failure"] == "Invalid __global__ read of size 4 bytes"


@pytest.mark.slow
def test_a_flood_of_output_leaves_its_head_and_tail(tmp_path, repo):
    flood = "echo first; head -c 400000000 /dev/zero; echo; echo 'ValueError: last'; exit 1"
    # Not getrusage, whose peak starts from this process's size.
    measured = "import sys\nfrom bisectbot.cli.app import main\ntry: main()\n"
    measured += "finally: print(open('/proc/self/status').read(), file=sys.stderr)"
    words = ["check", "bad", "--repo", repo.path, "--json", "--", "sh", "-c", flood]

    done = subprocess.run([sys.executable, "-c", measured, *words], capture_output=True, text=True)

    (log,) = tmp_path.glob("home/state/logs/*/*probe.log")
    assert json.loads(done.stdout)["failure"] == "ValueError: last"
    assert log.read_bytes().startswith(b"first\n")
    assert log.stat().st_size < 8_100_000
    assert int(done.stderr.partition("VmHWM:")[2].split()[0]) < 200_000  # kB
