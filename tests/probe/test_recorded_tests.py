"""Each test's outcome, from every pytest that a run starts and from saved JUnit XML."""

import subprocess
import sys
from pathlib import Path

import pytest

from bisectbot.logparse.junit import outcomes_of, read_junit
from bisectbot.model.observations import Observation
from bisectbot.model.outcomes import Outcomes
from bisectbot.probe.experiment import Experiment, Stage
from bisectbot.probe.probe import from_command
from bisectbot.probe.running import run_probe
from bisectbot.system.processes import Launcher

TESTS = """
import pytest
def test_passes(): pass
@pytest.mark.skip
def test_skipped(): pass
class TestGroup:
    @pytest.mark.parametrize("model", ["a/b.c - d"])
    def test_fails(self, model):
        print("\\x00 OSError: only printed")
        raise KeyError("rope")
"""
FAILS = "tests/test_a.py::TestGroup::test_fails[a/b.c - d]"
OUTCOMES = {"tests/test_a.py::test_passes": "passed", "tests/test_a.py::test_skipped": "skipped", FAILS: "failed"}


@pytest.fixture
def run(tmp_path):
    checkout = tmp_path / "checkout"
    (checkout / "tests").mkdir(parents=True)

    def run(shell, **files):
        for name, text in files.items():
            (checkout / "tests" / f"{name}.py").write_text(text)
        python = Path(sys.executable)
        stage = Stage("c", checkout, tmp_path / "scratch", tmp_path, python, {}, [python.parent], [], [])
        experiment = Experiment(from_command(["sh", "-c", shell], None))
        return run_probe(experiment, stage, Launcher(), tmp_path / "probe.log", 60)

    return run


def test_a_script_that_runs_pytest_twice_and_hides_its_output(run):
    quiet = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=. pytest"
    shell = f"{quiet} tests/test_b.py; {quiet} --tb=no tests/test_a.py > /dev/null"
    seen = run(shell, test_a=TESTS, test_b="import pytest\npytest.importorskip('missing')")

    assert seen.tests.by_test == {**OUTCOMES, "tests/test_b.py": "skipped"}
    assert seen.tests.outcome("tests/test_b.py::test_any") == "skipped"
    assert seen.tests.outcome("tests/test_a.py::test_gone") == "not collected"
    assert seen.errors_of(FAILS)[0].line == "KeyError: 'rope'"


def test_the_outcomes_before_a_crash_are_kept(run):
    text = "import os\ndef test_first(): pass\ndef test_dies(): os.kill(os.getpid(), 9)\ndef test_last(): pass"
    seen = run("python -m pytest tests", test_a=text)

    assert seen.tests.by_test == {"tests/test_a.py::test_first": "passed", "tests/test_a.py::test_dies": "failed"}


def test_a_command_that_hides_the_plugin(run, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)  # the user's own options are never replaced
    seen = run("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=. python -m pytest tests", test_a=TESTS)

    assert seen.tests.by_test == OUTCOMES
    assert seen.errors_of(FAILS)[0].line == "KeyError: 'rope'"


def test_a_run_without_pytest_has_no_outcomes(run):
    assert run("true").tests is None


def test_pytests_own_file_gives_the_same_ids(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_a.py").write_text(TESTS)
    (tmp_path / "tests/test_b.py").write_text("import missing")
    words = ["--junitxml=saved.xml", "--continue-on-collection-errors"]
    subprocess.run([sys.executable, "-m", "pytest", *words], cwd=tmp_path, capture_output=True)

    cases = read_junit((tmp_path / "saved.xml").read_bytes())

    assert outcomes_of(cases).by_test == {**OUTCOMES, "tests/test_b.py": "failed"}


@pytest.mark.parametrize("text", [b"", b"FAILED test_a.py", b"<html></html>"])
def test_other_files_are_refused(text):
    with pytest.raises(ValueError, match="not JUnit XML"):
        read_junit(text)


def test_ten_thousand_outcomes_take_little_room():
    by_test = {f"tests/kernels/test_moe.py::test_fused[fp8-{n % 97}-{n}]": "passed" for n in range(10_000)}
    stored = Observation(commit="c", tests=Outcomes.of(by_test)).model_dump_json()

    assert len(stored) < 60_000
    assert Observation.model_validate_json(stored).tests.by_test == by_test
