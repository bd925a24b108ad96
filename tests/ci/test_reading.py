"""Logs, JUnit files, reports and steps."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot.ci.issues import read_report
from bisectbot.ci.logs import RedTest, plain_text, read_log
from bisectbot.ci.placing import place, steps_named, workload_of
from bisectbot.ci.steps import Setting, read_steps
from bisectbot.commands.ci_sources import SourceReader
from bisectbot.errors import Mistake
from bisectbot.history.repository import Repository
from bisectbot.history.trees import Tree
from bisectbot.probe.probe import from_command
from support.red_ci import buildkite_log
from support.repositories import Repo

A, B = "unit/test_a.py::TestIt::test_a[org/m-1.5 - a [b] c]", "unit/test_b.py::test_b"
COMMIT = "3fd2b0d21" + "0" * 31
RAW = buildkite_log([A], [B], COMMIT, "KeyError: [1] - x")


def log_of(text):
    return read_log(plain_text(text if isinstance(text, bytes) else text.encode()))


def with_times(prefix):
    return "".join(f"{prefix}{line}\n" for line in plain_text(RAW).splitlines())


@pytest.mark.parametrize(
    "text",
    [
        RAW,
        RAW.replace(b"\x1b", b"").replace(b"\x07", b""),
        with_times("[2026-07-13T19:39:31Z] "),
        with_times("unit\tRun tests\t2026-07-13T19:39:31.1234567Z "),
        with_times("").replace("\n", "\r\n").encode("utf-16"),
    ],
    ids=["raw", "pasted", "cleaned", "gh", "saved on Windows"],
)
def test_a_log_in_each_of_its_forms(text):
    log = log_of(text)

    assert ([test.id for test in log.failed], log.passed, log.commit) == ([A], {B}, COMMIT)
    assert [error.kind for error in log.failed[0].errors] == ["KeyError"]


@given(st.text("ab1 -_./,=:()", min_size=1, max_size=12), st.booleans())
def test_any_parameters_come_back_whole(parameters, nested):
    test = f"{B}[{f'[{parameters}] - [x]' if nested else parameters}]"

    assert [one.id for one in log_of(buildkite_log([test], error="IndexError: a[0] - b")).failed] == [test]


@pytest.mark.parametrize(
    ("lines", "failed"),
    [
        ([f"{B} PASSED [ 50%]", f"{A} Fatal Python error: Segmentation fault"], [A]),
        ([f"{A} FAILED [ 50%]", f"{B} PASSED [100%]", "# Received cancellation signal"], [A]),
        ([A, f"[gw1] [ 50%] FAILED {A} ", f"[gw0] [100%] PASSED {B}", "= 1 failed, 1 passed in 1s ="], [A]),
        (["ERROR unit/test_a.py - ImportError: x", "= 1 error in 1s ="], ["unit/test_a.py"]),
        ([f"{B} ERROR 05-07 [core.py:2] expected", "PASSED", "= warnings summary =", A, "= 1 passed in 1s ="], []),
        ([f"{B} RERUN", f"{B} PASSED", f"XFAIL {A} - known", "= 1 passed in 1s ="], []),
    ],
)
def test_which_tests_failed(lines, failed):
    assert [test.id for test in log_of("\n".join(["= test session starts =", *lines])).failed] == failed


def test_the_machines_faults_are_told_from_the_codes():
    dead = "RuntimeError: Engine core initialization failed. See root cause above."
    driver = "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu."
    log = log_of(f"FAILED {A} - {dead}\nFAILED {B} - {driver}\nFAILED {B}2 - KeyError: 1\n= 3 failed in 1s =")
    assert [bool(test.machine_fault) for test in log.failed] == [True, True, False]

    harmless = log_of(f"WARNING retrying: Name or service not known\nFAILED {A} - {dead}")
    assert not harmless.failed[0].machine_fault
    assert (
        "wasn't pulled"
        in log_of(buildkite_log([], ending="Error response from daemon: manifest unknown")).machine_fault
    )


def test_junit_xml_and_files_that_are_no_logs():
    case = '<testcase classname="tests.test_a.TestB" name="test_c[1]"><failure message="KeyError: 1"/></testcase>'
    Path("a.xml").write_text(f'<?xml version="1.0"?><testsuites><testsuite>{case}</testsuite></testsuites>')
    reader = SourceReader(Path.cwd(), print)

    assert [test.id for test in reader.read(["a.xml"]).jobs[0].log.failed] == ["tests/test_a.py::TestB::test_c[1]"]

    for content, said in ((b"<testsuite><", "not JUnit XML"), (b"PK\3\4", "archive"), (b"", "names no failing test")):
        Path("bad").write_bytes(content)
        with pytest.raises(Mistake, match=said):
            reader.read(["bad"])


@pytest.mark.parametrize(
    ("field", "tests"),
    [
        (f"`{A}`", [A]),
        (f"- {B}\n- {B}2, and others", [B, f"{B}2"]),
        ("test_a", ["test_a"]),
        ("tests/unit/test_a.py", ["tests/unit/test_a.py"]),
        (
            "`export A=1 && pytest -v -s -m 'not slow' lora/ && pytest -k small unit/test_b.py`",
            ["lora", "unit/test_b.py"],
        ),
    ],
)
def test_the_name_of_the_failing_test(field, tests):
    report = read_report(f"[CI Failure]: \n\n### Name of failing test\n\n{field}\n\n### Basic information\n\nSee a.py")

    assert list(report.tests) == tests and report.is_about_ci


@pytest.mark.parametrize(
    "history",
    [
        "Last green: #4710 at 3fd2b0d21\nFirst red: #4711 at 9e8d7c6b5",
        "It passed at 3fd2b0d21, and fails at 9e8d7c6b5. Maybe caused by 1a2b3c4d5.",
        "**Last successful nightly:**\n3fd2b0d21\n\n9e8d7c6b5 is broken",
    ],
)
def test_the_ends_in_a_report(history):
    report = read_report(f"FAILED {A} - KeyError: abc1234\nFAILED {B}\n{history}")

    assert (report.tests, report.good, report.bad) == ((A, B), "3fd2b0d21", "9e8d7c6b5")


def test_what_a_test_printed_names_no_end():
    report = read_report(f"=== FAILURES ===\njob failed at 9e8d7c6b5\nFAILED {B}\n= 1 failed in 1s =\nGreen: 3fd2b0d21")

    assert (report.tests, report.good, report.bad) == ((B,), "3fd2b0d21", None)


def test_dates_stand_in_for_hashes():
    report = read_report(f"{B}\n- Latest nightly: 2026-04-22\n- First failure: 2026-04-16\n- Last success: 2026-04-15")

    assert (report.good, report.bad) == ("2026-04-15T00:00:00Z", "2026-04-16T23:59:59Z")


PIPELINE = """\
steps:
- label: Unit %N
  commands:
  - pip install extra
  - export A=1 HF_TOKEN=secret CUDA_VISIBLE_DEVICES=0,1
  - B=/vllm-workspace/data C=$$UNKNOWN pytest -v -s -x unit -m 'not slow' --forked --tp-size 2 --ignore=unit/test_b.py
    --shard-id=$$BUILDKITE_PARALLEL_JOB --num-shards $$COUNT --name $$UNKNOWN
- label: Two GPUs
  key: two
  num_gpus: 2
  working_dir: /vllm-workspace/
  command: cd tests/unit && torchrun --nproc-per-node=2 x.py && python3 -m pytest test_a.py
"""
WORKFLOW = """\
env: {A: 2}
jobs:
  test:
    defaults: {run: {working-directory: tests}}
    steps:
    - uses: actions/checkout
    - run: pytest -n ${{ matrix.n }} --strict-markers unit/test_b.py
      env: {B: "${{ secrets.B }}"}
"""


@pytest.fixture
def placed(tmp_path):
    repo = Repo(tmp_path / "repo")
    files = dict.fromkeys(["tests/unit/test_a.py", "tests/unit/test_b.py", "other/deep/test_c.py"], "def test_c(): ...")
    repo.commit(
        files | {".buildkite/a.yaml": PIPELINE, ".github/workflows/a.yml": WORKFLOW, ".buildkite/b.yml": "{% pytest"}
    )
    repository = Repository(str(repo.save().path), tmp_path / "cache")
    repository.sync()
    tree = Tree(repository, repo[0])
    steps = read_steps(tree)
    return lambda test, key=None, name="": place(RedTest(test), steps_named(steps, key, name), steps, tree)


def test_a_test_is_run_as_its_step_runs_it(placed):
    unit = Setting("tests", (("A", "1"), ("B", "../data")), ("--forked", "--tp-size", "2"))

    assert placed(A, name="Unit 3").setting == placed(A).setting == placed(f"tests/{A}").setting == unit
    assert placed(f"tests/{A}").id == A and placed(A).step.installs == ("pip install extra",)
    assert placed("test_a.py::test_a", "two", "Renamed").setting == Setting("tests/unit", gpus=2)
    assert placed(B, name="test (3.12)").setting == Setting("tests", (("A", "2"),), ("--strict-markers",))
    assert placed("deep/test_c.py::test_c").setting == Setting("other")


def test_a_log_can_name_no_file_of_this_machine(placed, tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "test_key.py").write_text("secret")

    for test in (f"{private}/test_key.py::test_a", "../private/test_key.py::test_a", "unit/test_a.py::private"):
        assert placed(test) is None
    command = workload_of(Setting(), [f'{B}[a,{private},b=private;$HOME,{{"x": "./private"}}]']).command
    probe = from_command(command, None, tmp_path)
    assert not probe.named.fingerprint and "$" not in probe.name
