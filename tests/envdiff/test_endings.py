"""Every way that a comparison can end. The runs are pretended, so that there can be many."""

import json
import random
import sys
from pathlib import Path

import pytest

from bisectbot.commands.env import find_cause
from bisectbot.errors import Mistake
from bisectbot.model.request import EnvRequest
from support.inside import context
from support.pretending import BUG, OTHER, PASS, SKIP, Pretend
from support.repositories import line

NAMES = "ABCDEFGH"


@pytest.fixture
def ask(tmp_path):
    repo = line(tmp_path / "repo", 1)

    def ask(outcome, good=None, bad=None, config=None, **options):
        """`outcome` gets the variables that are set."""
        Path("good").write_text(json.dumps(good or {}))
        Path("bad").write_text(json.dumps(bad or {"env": dict.fromkeys(NAMES, "1")}))
        runner = Pretend(lambda _, own: outcome(own.config.env | own.experiment.params))
        ask.calls = runner.calls
        options = {"command": ("true",)} | options
        request = EnvRequest(rev="HEAD", good="good", bad="bad", repo=str(repo.path), **options)
        return find_cause(request, context(config, open_executor=runner))

    return ask


def named(result):
    assert (result.outcome == "environment") == bool(result.causes)
    return "".join(cause.name for cause in result.causes)


def when(*names):
    return lambda on: BUG if any(on.keys() >= set(own) for own in names) else PASS


@pytest.mark.slow
def test_an_intermittent_pair_among_unrelated_failures(ask):
    dice = random.Random(1).random
    result = ask(lambda on: OTHER if dice() < 0.1 else when("CF")(on) if dice() < 0.5 else PASS)
    assert named(result) == "CF"
    assert result.failure == "Error: bug"


def test_a_difference_that_fails_otherwise_is_not_blamed(ask):
    assert named(ask(lambda on: BUG if "G" in on else OTHER if "B" in on else PASS)) == "G"


def test_of_two_causes_the_smaller_is_named_and_the_other_told(ask):
    result = ask(when("AB", "H"))
    assert named(result) == "H"
    assert result.advice == ("The bad side has another cause of the same failure: A=1 and B=1.",)


def test_differences_in_lockstep_are_named_together(ask):
    result = ask(lambda on: SKIP if ("B" in on) != ("G" in on) else when("G")(on))
    assert named(result) == "BG"
    assert "lockstep" in [check.name for check in result.checks]


def test_a_setting_that_the_bad_side_lacks(ask):
    result = ask(lambda on: PASS if "fix" in on else BUG, {"params": {"fix": "yes"}}, {"env": {"A": ""}})
    assert [cause.model_dump() for cause in result.causes] == [
        {"kind": "params", "name": "fix", "good": "yes", "bad": None}
    ]


def test_the_sides_lie_over_the_configuration(ask):
    config = {"env": {"A": "1", "Z": "1"}}
    assert named(ask(when("ACZ"), config=config)) == "C"


def test_a_number(ask):
    noise = random.Random(0)
    result = ask(lambda on: noise.gauss(70 if "E" in on else 100, 2), metric="speed")
    assert named(result) == "E"
    assert result.metric.bad == pytest.approx(70, abs=3)


@pytest.mark.parametrize(
    ("outcome", "ending", "words"),
    [
        (lambda on: PASS, "not_reproduced", "fails 0 of 17"),
        (lambda on: BUG, "good_fails", "fails in the same way"),
        (lambda on: BUG if on else OTHER, "inconclusive", "The good side can't be tested"),
        (lambda on: SKIP if on else PASS, "inconclusive", "The bad side can't be tested"),
    ],
)
def test_sides_that_do_not_differ_as_said(ask, outcome, ending, words):
    result = ask(outcome)
    assert (result.outcome, result.causes) == (ending, ())
    assert words in result.summary


@pytest.mark.parametrize("seed", range(2))
def test_a_probe_that_is_flaky_everywhere_gets_nothing_blamed(ask, seed):
    dice = random.Random(seed).random
    assert named(ask(lambda on: BUG if dice() < 0.5 else PASS)) == ""


def test_a_machine_that_breaks_midway_gets_nothing_blamed(ask):
    result = ask(lambda on: BUG if len(ask.calls) > 12 else when("H")(on))
    assert (result.outcome, result.causes) == ("inconclusive", ())


@pytest.mark.slow
def test_it_resumes_without_repeating_a_run(ask):
    whole = len(ask(when("CF")).runs)
    stopped = ask(when("CF"), fresh=True, max_runs=20)
    assert (stopped.outcome, stopped.causes, len(stopped.runs)) == ("inconclusive", (), 20)
    resumed = ask(when("CF"))
    assert (named(resumed), resumed.id, len(ask.calls)) == ("CF", stopped.id, whole - 20)
    assert (named(ask(when("CF"))), ask.calls) == ("CF", [])


def test_a_side_that_was_mended_is_tried_again(ask):
    assert ask(lambda on: SKIP).outcome == "inconclusive"
    assert named(ask(when("D"))) == "D"


def test_mistakes_run_nothing(ask):
    same = {"env": {"A": "1"}}
    with pytest.raises(Mistake, match="don't differ"):
        ask(when("A"), same, same)
    with pytest.raises(Mistake, match="bad lists packages, but the configuration has `python`"):
        ask(when("A"), bad={"packages": ["x==1"]}, config={"python": sys.executable})
    Path("probe.py").write_text("# --- probe\n# params: {batch: 1}\n# ---\n")
    with pytest.raises(Mistake, match=r"no parameter 'bach'\. Did you mean 'batch'"):
        ask(when("A"), bad={"params": {"bach": 2}}, probe="probe.py", command=())
    assert ask.calls == []
