"""Which failures count as the bad end's."""

import pytest

from bisectbot.observations import Observation
from bisectbot.probing.output import errors_in
from bisectbot.probing.signatures import Signature

ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
ASSERTED = "RuntimeError: CUDA error: device-side assert triggered\n"
DEAD = "RuntimeError: Engine core initialization failed.\n"


def run(log="", status=1, timed_out=False):
    return Observation(commit="c", status=status, timed_out=timed_out, errors=errors_in(log))


def hang(log=""):
    return run(log, status=-9, timed_out=True)


def raised(error, source="step()", file="run.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 7, in main\n    {source}\n{error}\n'


def in_kernel(condition, thread=0):
    return f"index.cu:9: gather: block: [0,0,0], thread: [{thread},0,0] Assertion `{condition}` failed.\n" + ASSERTED


def learn(*at_bad, at_good=()):
    return Signature.learn(at_bad, at_good, [*at_bad, *at_good])


SAME = {
    "another stack": (run(raised(ILLEGAL, file="marlin.py")), run(raised(ILLEGAL, file="sampler.py"))),
    "a fault that aborts or hangs": (run(ILLEGAL, status=-6), hang(ILLEGAL)),
    "other numbers": (run("IndexError: 70 is past 64"), run("IndexError: 9 is past 8")),
    "another order": (run("KeyError: 'a'\nOSError: b"), run("OSError: b\nKeyError: 'a'")),
    "without the sequel": (run("KeyError: 'a'\nOSError: b"), run("KeyError: 'a'")),
    "other aftermath": (run("KeyError: 'a'\n" + DEAD), run("ConnectionError: refused\nKeyError: 'a'")),
    "a signal through a shell": (run(status=-11), run(status=139)),
    "one bare assert": (
        run(raised("AssertionError", "assert free")),
        run(raised("AssertionError", "assert free", "b")),
    ),
    "one kernel assert": (run(in_kernel("i < n")), run(in_kernel("i < n", thread=31))),
    "a hang after the same noise": (hang("OSError: no cache"), hang("OSError: no cache")),
}
DIFFERENT = {
    "another message": (run("RuntimeError: no kernel"), run("RuntimeError: no memory")),
    "another class": (run("KeyError: 'a'"), run("ValueError: 'a'")),
    "another GPU fault": (run(ILLEGAL), run(ASSERTED)),
    "only the aftermath": (run("KeyError: 'a'\n" + DEAD), run("ImportError: no ops\n" + DEAD)),
    "only the sequel": (run("KeyError: 'a'\nOSError: b"), run("OSError: b")),
    "an earlier error": (run("KeyError: 'a'"), run("ImportError: no ops\nKeyError: 'a'")),
    "two bare asserts": (run(raised("AssertionError", "assert free")), run(raised("AssertionError", "assert ready"))),
    "two kernel asserts": (run(in_kernel("i < n")), run(in_kernel("p >= 0"))),
    "the cause on the next line": (
        run(raised("dynamo.BackendCompilerFailed: the backend raised:\nKeyError: 'a'")),
        run(raised("dynamo.BackendCompilerFailed: the backend raised:\nOSError: no compiler")),
    ),
    "two invalid settings": (
        run(raised("ValidationError: 1 validation error for Config\n  Value error, too long")),
        run(raised("ValidationError: 1 validation error for Config\n  Value error, no such type")),
    ),
    "a hang, and a hang after a crash": (hang(), hang(raised("ImportError: no ops"))),
    "a hang and a kill": (hang(), run(status=-9)),
    "two signals": (run(status=-11), run(status=-6)),
    "two statuses": (run(status=1), run(status=2)),
    "a silent failure and an exception": (run(), run("ImportError: no ops")),
    "the probe's verdict and a crash": (run("ProbeFailure: zeros"), run(ILLEGAL)),
}


@pytest.mark.parametrize("case", SAME)
def test_one_bug_in_two_guises_matches(case):
    at_bad, elsewhere = SAME[case]
    assert learn(at_bad).matches(elsewhere)


@pytest.mark.parametrize("case", DIFFERENT)
def test_two_bugs_never_match(case):
    at_bad, elsewhere = DIFFERENT[case]
    assert learn(at_bad).matches(at_bad)
    assert not learn(at_bad).matches(elsewhere)


def test_an_error_that_passing_runs_print_is_no_cause():
    noise = "OSError: no plugin\n"
    signature = learn(run(noise + "KeyError: 'a'"), at_good=[run(noise, status=0)])
    assert signature.root.line == "KeyError: 'a'"
    assert not signature.matches(run(noise + "ImportError: no ops"))


def test_a_failure_that_the_good_end_shares_gives_way():
    flake, bug = run("OSError: port in use"), run("KeyError: 'a'")
    signature = learn(flake, flake, flake, bug, bug, at_good=[flake])
    assert signature.matches(bug)
    assert not signature.matches(flake)


def test_a_message_that_always_varies_matches_by_how_it_begins():
    signature = learn(*(run(f"RuntimeError: the model said {word}") for word in ("cat", "dog", "owl")))
    assert signature.matches(run("RuntimeError: the model said elk"))
    assert not signature.matches(run("RuntimeError: no kernel"))


def test_nothing_matches_before_the_bad_end_has_failed():
    assert not learn(run(status=0)).matches(run())
