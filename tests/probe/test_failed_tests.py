"""A test's name is part of its failure, whichever runner reports it."""

import subprocess
import sys

import pytest

from bisectbot.logparse.output import errors_in
from bisectbot.logparse.signatures import Signature
from bisectbot.model.observations import Observation

# What each runner prints for one failed test, and at the end. The two tests fail with the same message.
REPORTS = {
    "pytest": (
        "____ TestM.test_NAME[8] ____\n\n>   assert n == 3\nE   assert 4 == 3\n\nt.py:4: AssertionError\n",
        "==== 1 failed in 0.1s ====\n",
    ),
    "pytest's summary": ("FAILED tests/test_NAME.py::test_basic - assert 4 == 3\n", "1 failed in 0.1s\n"),
    "unittest": (
        "======\nFAIL: test_NAME (t.T.test_NAME)\n------\nTraceback (most recent call last):\n"
        '  File "t.py", line 3, in test\n    check()\nAssertionError: 4 != 3\n\n',
        "------\nRan 2 tests in 0.1s\n\nFAILED (failures=1)\n",
    ),
    "ctest": (
        "    Start 1: NAME\n1/2 Test #1: NAME .......***Failed    0.01 sec\nerror: 4 is not 3\n\n",
        "0% tests passed\nThe following tests FAILED:\nErrors while running CTest\n",
    ),
    "GoogleTest in ctest": (
        "1/1 Test #1: all ...***Failed  0.1 sec\n[ RUN      ] M.NAME\nm.cc:4: Failure\n[  FAILED  ] M.NAME (0 ms)\n",
        "[  FAILED  ] 1 test, listed below:\n 1 FAILED TEST\n",
    ),
    "cargo": (
        "test m::NAME ... FAILED\n---- m::NAME stdout ----\n\nthread 'm::NAME' (41) panicked at m.rs:3:9:\nno room\n",
        "failures:\n\ntest result: FAILED. 0 passed\nerror: test failed, to rerun pass `--lib`\n",
    ),
    "go": ("--- FAIL: TestNAME (0.00s)\n    m_test.go:9: got 4\n", "FAIL\nFAIL\texample/m\t0.1s\n"),
    "go's subtests": (
        "=== RUN   TestAll/NAME\n    m_test.go:9: got 4\n--- FAIL: TestAll (0s)\n    --- FAIL: TestAll/NAME (0s)\n",
        "FAIL\n",
    ),
    "TAP": ("not ok 1 - the NAME is right\n  ---\n  error: 'no room'\n  ...\n", "# fail 1\n"),
    "Jest": ("FAIL src/m.test.js\n  ● model › NAME\n\n    expect(received).toBe(expected)\n", "Tests: 1 failed\n"),
    "ctest's summary": ("\t  1 - NAME (Failed)\n", "Errors while running CTest\n"),
    "nextest": ("        FAIL [   0.004s] model tests::NAME\n", "error: test run failed\n"),
    "RSpec": ("rspec ./spec/m_spec.rb:4 # Model has a NAME\n", ""),
    "Meson": ("1/2 NAME   FAIL   0.01s   exit status 1\n", ""),
    "a script": ("NAME ... FAIL\n", ""),
    "a script with reasons": ("FAIL NAME: 4 is not 3\n", ""),
    "Automake": ("FAIL: NAME.sh\n", "# FAIL:  1\n"),
}


def failing(log):
    return Observation(commit="c", status=1, errors=errors_in(log))


@pytest.mark.parametrize("runner", REPORTS)
def test_another_test_is_another_failure(runner):
    each, summary = REPORTS[runner]
    price, shape, both = (
        failing("".join(each.replace("NAME", name) for name in names) + summary)
        for names in (["price"], ["shape"], ["price", "shape"])
    )
    alone = Signature.learn([shape], [], [shape, price])
    assert "shape" in alone.root.line
    assert (alone.matches(shape), alone.matches(both), alone.matches(price)) == (True, True, False)
    # The runner may have stopped at the first failure, or the test may have been renamed.
    assert not alone.only_other_tests_fail(price)
    together = Signature.learn([shape], [], [shape, price, both])
    assert together.only_other_tests_fail(price)
    noisy = failing("ERROR 09:10:11 [a.py:3] OSError: no plugin\n" + each.replace("NAME", "shape") + summary)
    assert Signature.learn([noisy], [], []).matches(shape)
    assert not together.only_other_tests_fail(both)
    assert not together.only_other_tests_fail(price.model_copy(update={"status": -11}))
    assert "shape" in Signature.learn([both], [price], [both, price]).root.line
    assert "shape" in Signature.learn([both], [], [both], tolerated=Signature.learn([price], [], []).names).root.line


TESTS = """
import unittest
class T(unittest.TestCase):
    def test_first(self):
        print("OSError: only printed")
        try: {}["a"]
        except KeyError: 1 / 0
    def test_passes(self): pass
    def test_second(self): self.assertEqual(4, 3)
"""


@pytest.mark.parametrize("words", ["unittest -b", "pytest", "pytest -q --tb=native", "pytest -q --tb=no"])
def test_real_runners_give_each_test_its_own_error(words, tmp_path, monkeypatch):
    (tmp_path / "test_it.py").write_text(TESTS)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    done = subprocess.run([sys.executable, "-m", *words.split()], capture_output=True, text=True)

    first, second = Signature(frozenset()).failures(failing(done.stdout + done.stderr))

    assert ("test_first" in first.test, first.cause.kind) == (True, "ZeroDivisionError")
    assert ("test_second" in second.test, second.cause.text) == (True, "# != #")


def test_one_test_that_fails_in_two_ways_is_two_failures():
    one, other = (failing(f"___ test_a ___\nE   {error}\n") for error in ("queue.Empty", "KeyError: 'a'"))
    signature = Signature.learn([one], [], [one, other])
    assert not signature.matches(other)
    assert not signature.only_other_tests_fail(other)


def test_the_engine_s_error_is_found_in_what_pytest_captured():
    log = "___ test_a ___\nE   RuntimeError: Engine core initialization failed.\n--- Captured stdout call ---\n"
    signature = Signature.learn([failing(log + "(Core pid=3) KeyError: 'head'\n")], [], [])
    assert signature.root.line == "test_a: KeyError: 'head'"
