"""A run is good only if it did what the good end did. Each story has a good end, a bad end and a third run."""

from pathlib import Path

import pytest

from bisectbot.engine.verdicts import Judge
from bisectbot.logparse.replies import STREAM_ERROR
from bisectbot.model.request import Criterion
from bisectbot.probe.experiment import Experiment, Stage, Transcript
from bisectbot.probe.outcome import observe
from bisectbot.probe.probe import Probe
from bisectbot.serving.command import read_server_command
from bisectbot.stats.metric import Scale
from bisectbot.stats.model import Verdict
from bisectbot.system.processes import Finished
from bisectbot.system.untrusted import new_folder

GOOD, BAD, NEITHER = {Verdict.PASS}, {Verdict.FAIL}, {Verdict.OTHER, Verdict.UNTESTABLE}
OK = {"200": 1}
RESULTS = {
    "passed": "",
    "skipped": "<skipped/>",
    "died": '<error type="unfinished"/>',
    "failed": "<failure>E   assert 2 == 1</failure>",
    "corrupt": "<failure>E   RuntimeError: the heap is corrupt</failure>",
}


def traceback(error):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in main\n    go()\n{error}\n'


def said(answer="", status=0, **more):
    return {"answer": answer, "status": status, **more}


def suite(status=None, **outcomes):
    fails = not {"passed", "skipped"}.issuperset(outcomes.values())
    return said("done", int(fails) if status is None else status, tests=outcomes)


def refused(message, status="400"):
    return said(f'{{"error": {{"message": "{message}"}}}}', replies={status: 1})


def benchmark(succeeded, failed, value):
    return said(f"Successful requests:  {succeeded}\nFailed requests:  {failed}\nttft: {value}")


@pytest.fixture
def seen(tmp_path):
    def seen(criterion, answer, status, log="", start="", replies=None, tests=None, ready=True):
        scratch = new_folder(tmp_path, tmp_path / "scratch")
        if tests is not None:
            cases = (f'<testcase name="t.py::{name}">{RESULTS[how]}</testcase>\n' for name, how in tests.items())
            (new_folder(scratch, scratch / "junit") / "1.xml").write_text("".join(cases))
        stage = Stage("c", tmp_path, scratch, tmp_path, Path("python"), {}, [], [], [])
        done = Finished(status, timed_out=status == -9, seconds=1, output=log + answer)
        ran = Transcript(done, answer, start + log + answer, not ready, start, log, replies)
        experiment = Experiment(Probe("client", ("client",)), criterion=criterion)
        return observe(experiment, stage, ran, scratch / "report.json", tmp_path / "probe.log")

    return seen


LYON = ({"bad_if": "Lyon"}, said("Paris", replies=OK), said("Lyon", replies=OK))
NOT_PARIS = ({"good_if": "Paris"}, said("Paris", replies=OK), said("Lyon", replies=OK))
SCRIPT = ({"bad_if": "Lyon"}, said("loading\nParis"), said("loading\nLyon"))
CURL = ({}, said("Paris", replies=OK), said("oops", log=traceback("KeyError: 'tools'"), replies={"500": 1}))
REFUSED = ({"good_if": "Paris"}, said("Paris", replies=OK), refused("no such tool"))
BANGS = ({"bad_if": "!!!"}, said("Paris", replies=OK), said("!!!", start="NEW !!!\n", replies=OK))
WARNS = ({"bad_if": "eager"}, said("Paris", replies=OK), said("Paris", start="falling back to eager\n", replies=OK))
SLOWER = ({"metric": "ttft"}, benchmark(9, 0, 100), benchmark(9, 0, 150))
FEWER = ({"metric": "rate"}, said("rate: 100"), said("rate: 50"))
PYTEST = ({}, suite(x="passed", y="passed"), suite(x="failed", y="passed"))
RENAMED = ({}, suite(old="passed", y="passed"), suite(new="failed", y="passed"))
CRASHES = ({}, suite(x="passed", y="passed"), suite(-11, x="passed", y="died"))
UNITTEST = ({}, said("Ran 2 tests in 1s\nOK"), said("FAIL: test_x (t.T)\nRan 2 tests in 1s\nFAILED (failures=1)", 1))
STORIES = {
    "another answer": (*LYON, said("Rome", replies=OK), GOOD),
    "a 500 that curl swallows": (*LYON, said("oops", replies={"200": 1, "500": 1}), NEITHER),
    "a refusal that curl swallows": (*LYON, refused("no such field"), NEITHER),
    "a stream that fails after its 200": (*LYON, said("[DONE]", replies={"200": 1, STREAM_ERROR: 1}), NEITHER),
    "a connection that is dropped": (*LYON, said("done", replies={}), NEITHER),
    "a refusal that the good end gets too": (
        {"bad_if": "Lyon"},
        said("Paris", replies={"200": 1, "400": 1}),
        said("Lyon", replies={"200": 1, "400": 1}),
        said("Paris", replies={"200": 1, "422": 1}),
        GOOD,
    ),
    "many more refusals than at the good end": (
        {"bad_if": "Lyon"},
        said("Paris", replies={"200": 9, "404": 1}),
        said("Lyon", replies={"200": 9, "404": 1}),
        said("done", replies={"200": 1, "404": 9}),
        NEITHER,
    ),
    "curl alone, and the same 500": (*CURL, CURL[2], BAD),
    "curl alone, and another 500": (*CURL, said("oops", log=traceback("KeyError: 'x'"), replies={"500": 1}), NEITHER),
    "curl alone, with --expect": ({"expect": "tools"}, *CURL[1:], CURL[2], BAD),
    "a refusal is no wrong answer": (*NOT_PARIS, refused("no such field"), NEITHER),
    "a wrong answer is no refusal": (*REFUSED, said("Lyon", replies=OK), NEITHER),
    "another refusal": (*REFUSED, refused("too long"), NEITHER),
    "the same refusal under another number": (*REFUSED, refused("no such tool", "422"), BAD),
    "a harmless traceback comes": (*NOT_PARIS, said("Lyon", log=traceback("KeyError: 'a'"), replies=OK), BAD),
    "a harmless traceback goes": (
        *NOT_PARIS[:2],
        said("Lyon", log=traceback("KeyError: 'a'"), replies=OK),
        said("Lyon", replies=OK),
        BAD,
    ),
    "one client's error for two 500s": (
        *CURL[:2],
        said(traceback("KeyError: 'choices'"), 1, log=traceback("ValueError: no room"), replies={"500": 1}),
        said(traceback("KeyError: 'choices'"), 1, replies={"500": 1}),
        NEITHER,
    ),
    "a start that hangs is no request that hangs": (*CURL[:2], said("", -9), said("", -9, ready=False), NEITHER),
    "a banner": (*BANGS, said("Paris", start="NEW !!!\n", replies=OK), GOOD),
    "a banner above a 500": (*BANGS, said("oops", start="NEW !!!\n", replies={"500": 1}), NEITHER),
    "the answer without the banner": (*BANGS, said("!!!", replies=OK), BAD),
    "a pattern that is meant for the start": (*WARNS, WARNS[2], BAD),
    "a crash behind a pipe": (*SCRIPT, said("loading\n" + traceback("OSError: no file")), NEITHER),
    "a crash that only the shell mentions": (*SCRIPT, said("loading\nSegmentation fault (core dumped)"), NEITHER),
    "a script that catches everything": (*SCRIPT, said("loading\nError: no model"), NEITHER),
    "no output at all": (*SCRIPT, said(""), NEITHER),
    "a traceback after the answer": (*SCRIPT, said("Paris\n" + traceback("OSError: closed")), GOOD),
    "a logged traceback after the answer": (*SCRIPT, said("Paris\nERROR:root:x\n" + traceback("OSError")), GOOD),
    "a last traceback that the bad end survives": (
        {},
        said("loaded"),
        said(traceback("OSError: no cache") + traceback("ValueError: no room"), 1),
        said("now loaded\n" + traceback("OSError: no cache")),
        GOOD,
    ),
    "a traceback at exit": (*SCRIPT, said("Rome\nException ignored in: x\n" + traceback("OSError: closed")), GOOD),
    "a crash before a check of the output": ({}, said("saved"), said("saved", 1), said(traceback("OSError")), NEITHER),
    "a benchmark like the good end's": (*SLOWER, benchmark(9, 0, 101), GOOD),
    "a benchmark of failures": (*SLOWER, said("ttft: 0.00"), NEITHER),
    "a benchmark in which some requests fail": (*SLOWER, benchmark(5, 4, 90), NEITHER),
    "a benchmark that dies after its first round": (*SLOWER, said("ttft: 99\nround 2\nKilled"), NEITHER),
    "a rate of zero": (*FEWER, said("rate: 0.00"), NEITHER),
    "a rate of requests that fail at once": (*FEWER, said("rate: 90000"), NEITHER),
    "a zero that the bad end has too": (*FEWER[:2], said("rate: 0"), said("rate: 0"), BAD),
    "the test passes, and another is skipped": (*PYTEST, suite(x="passed", y="skipped"), GOOD),
    "the test passes, and another fails": (*PYTEST, suite(x="passed", y="failed"), GOOD),
    "the test is skipped": (*PYTEST, suite(x="skipped", y="passed"), NEITHER),
    "the test is deleted for a while": (*PYTEST, suite(y="passed"), NEITHER),
    "the runner stops before the test": (*PYTEST, suite(y="failed"), NEITHER),
    "a later command hides the test's failure": (*PYTEST, suite(0, x="failed", y="passed"), NEITHER),
    "the test exits with 0 half-way": (*PYTEST, suite(0, y="passed", x="died"), NEITHER),
    "the script doesn't start pytest": (*PYTEST, said("no GPU, so no tests"), NEITHER),
    "the error surfaces in another test": (
        *PYTEST[:2],
        suite(x="corrupt", y="passed"),
        suite(x="passed", y="corrupt"),
        NEITHER,
    ),
    "the test is skipped, with --any-failure": (
        {"any_failure": True},
        *PYTEST[1:],
        suite(x="skipped", y="passed"),
        NEITHER,
    ),
    "the test doesn't exist yet": (*RENAMED, suite(old="passed", y="passed"), GOOD),
    "the test is skipped under its old name": (*RENAMED, suite(old="skipped", y="passed"), NEITHER),
    "a crash in the same test": (*CRASHES, suite(-11, y="died"), BAD),
    "a crash in another test": (*CRASHES, suite(-11, x="died"), NEITHER),
    "the test that crashes is skipped": (*CRASHES, suite(x="passed", y="skipped"), NEITHER),
    "a pytest that records nothing skips all": (
        {},
        said("1 passed in 1s"),
        said("", 1),
        said("2 skipped in 1s"),
        NEITHER,
    ),
    "another runner passes": (*UNITTEST, said("Ran 3 tests in 1s\nOK"), GOOD),
    "another runner skips": (*UNITTEST, said("Ran 2 tests in 1s\nOK (skipped=1)"), NEITHER),
    "another runner finds no test": (*UNITTEST, said("Ran 0 tests in 0s\nOK"), NEITHER),
}


@pytest.mark.parametrize("story", STORIES)
def test_what_a_run_counts_as(seen, story):
    options, *runs, wanted = STORIES[story]
    criterion = Criterion(**options)
    good, bad, third = (seen(criterion, **run) for run in runs)
    judge = Judge.learn(criterion, [bad, bad], [good], [good, bad, third])
    if criterion.metric:
        judge = Judge(criterion, judge.signature, judge.baseline, Scale(good.value, bad.value, 1, distinct=True))

    assert (judge.verdict(good), judge.verdict(bad)) == (Verdict.PASS, Verdict.FAIL)
    assert judge.verdict(third) in wanted
    assert judge.verdict(judge.read(third)) == judge.verdict(third)
    assert wanted is GOOD or criterion.metric or judge.detail(third)


def test_a_good_end_must_have_answered_and_run_the_test(seen):
    for options, good, bad in [
        (LYON[0], refused("oops", "500"), LYON[2]),
        ({}, suite(x="skipped", y="passed"), PYTEST[2]),
    ]:
        criterion = Criterion(**options)
        good, bad = seen(criterion, **good), seen(criterion, **bad)
        assert Judge.learn(criterion, [bad], [good], [good, bad]).verdict(good) in NEITHER


def test_a_pass_needs_other_evidence_where_replies_cannot_be_seen(tmp_path):
    def verdict(command, **options):
        criterion = Criterion(**options)
        server = read_server_command("python server.py --port 1", None, {})
        experiment = Experiment(Probe("client", command), criterion=criterion, serve=server)
        stage = Stage("c", tmp_path, tmp_path, tmp_path, Path("python"), {}, [], [], [])
        ends = (Transcript(Finished(status, False, 1, text), text, text) for status, text in ((0, "Paris"), (1, "")))
        good, bad = (observe(experiment, stage, ran, tmp_path / "report", tmp_path / "log") for ran in ends)
        assert Judge.of_single_runs(criterion).verdict(good) is Verdict.PASS
        judge = Judge.learn(criterion, [bad], [good], [good, bad])
        return judge.verdict(good), "Add --good-if" in judge.detail(good)

    assert verdict(("curl", "-s", "URL")) == (Verdict.UNTESTABLE, True)
    assert verdict(("sh", "-c", "curl -sf URL | cat")) == (Verdict.UNTESTABLE, True)
    assert verdict(("curl", "-s", "URL"), good_if="Paris") == (Verdict.PASS, False)
    assert verdict(("sh", "-c", "curl -sf URL")) == (Verdict.PASS, False)


def test_a_single_check_fails_on_a_swallowed_500_but_not_on_a_refusal(seen):
    judge = Judge.of_single_runs(Criterion())
    assert judge.detail(seen(Criterion(), **CURL[2])) == "KeyError: 'tools'"
    assert judge.verdict(seen(Criterion(), **refused("as asked"))) is Verdict.PASS


def as_an_earlier_release_stored(seen):
    new = {"tests", "replies", "matched_in", "own_status", "skips", "last_said", "crash"}
    errors = [error.but(place=None, logged=False) for error in seen.errors if error.kind != "(reply)"]
    return type(seen)(**seen.model_dump(exclude={*new, "errors"}), errors=errors)


@pytest.mark.parametrize("story", [LYON, NOT_PARIS, REFUSED, PYTEST, CRASHES, UNITTEST])
def test_runs_of_an_earlier_release_mix_with_new_ones(seen, story):
    criterion = Criterion(**story[0])
    new = [seen(criterion, **run) for run in story[1:]]
    old = list(map(as_an_earlier_release_stored, new))
    judge = Judge.learn(criterion, [old[1]], [old[0]], [*old, *new])

    assert list(map(judge.verdict, [*old, *new])) == [Verdict.PASS, Verdict.FAIL] * 2
