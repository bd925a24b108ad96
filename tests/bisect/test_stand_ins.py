"""Packed runs find a commit, and only exact runs name it."""

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from bisectbot.model.variants import EAGER, PACKED
from support.inside import context, in_process
from support.pretending import BUG, OTHER, PASS, SKIP, Pretend
from support.repositories import line

QUICK, COMPILED = (PACKED, EAGER), (PACKED,)


@pytest.fixture
def search(tmp_path):
    """`outcome(number, shortcuts)` says how a run goes. Gives the culprit's number, and the exact runs' commits."""
    repo = line(tmp_path / "repo", 12)
    numbers = {repo[number]: number for number in range(13)}

    def run(outcome, **options):
        def observe(commit, _):
            (number,) = pretend.repository.read([(commit, "n")])
            return outcome(int(number), pretend.job.variant.shortcuts)

        pretend = Pretend(observe, [QUICK, COMPILED])
        request = Request(repo=str(repo.path), command=("true",), good="good", bad="bad", **options)
        run.result = result = bisect(request, context(open_executor=pretend))
        return numbers.get(result.culprit), [numbers[one.commit] for one in result.runs if not one.shortcuts]

    return run


def from_seven(number, _):
    return BUG if number >= 7 else PASS


def test_only_the_culprit_and_its_parent_run_exactly(search):
    assert search(from_seven) == (7, [7, 6])
    assert {run.shortcuts for run in search.result.runs} == {QUICK, COMPILED, ()}
    assert ("as reported", "confirmed") in [(check.name, check.state) for check in search.result.checks]


def test_a_bug_that_needs_compiling_is_found_by_the_next_stand_in(search):
    assert search(lambda number, shortcuts: PASS if EAGER in shortcuts else from_seven(number, ())) == (7, [7, 6])


@pytest.mark.slow
@pytest.mark.parametrize(
    "packed",
    [
        pytest.param(lambda number: PASS, id="hides the bug"),
        pytest.param(lambda number: SKIP, id="lacks memory"),
        pytest.param(lambda number: BUG, id="always fails"),
        pytest.param(lambda number: BUG if number >= 3 else PASS, id="fails alike from an earlier commit"),
        pytest.param(lambda number: BUG if number >= 10 else PASS, id="shows the bug only later"),
        pytest.param(lambda number: OTHER if number >= 3 else PASS, id="has a bug of its own"),
    ],
)
def test_whatever_packing_does_the_exact_culprit_is_named(search, packed):
    culprit, _ = search(lambda number, shortcuts: packed(number) if shortcuts else from_seven(number, ()))
    assert culprit == 7


@pytest.mark.slow
@pytest.mark.parametrize("reported", ["a crash in compiling", "a lack of memory"])
def test_a_shortcut_past_the_reported_failure_blames_no_older_bug(search, reported):
    def outcome(number, shortcuts):
        if number >= 7 and EAGER not in shortcuts:
            return SKIP if shortcuts and reported == "a lack of memory" else BUG
        return OTHER if number >= 3 else PASS

    assert search(outcome)[0] != 3


@pytest.mark.slow
def test_a_budget_that_ends_before_the_exact_runs_names_nothing(search):
    search(from_seven)
    needed = search.result.probe_runs

    assert search(from_seven, fresh=True, max_runs=needed - 1)[0] is None
    assert in_process("report", search.result.id, "--json").json["outcome"] == "inconclusive"
    assert search(from_seven) == (7, [7, 6])


def test_no_pack_makes_exact_runs_alone(search):
    culprit, exact = search(from_seven, no_pack=True)
    assert (culprit, len(exact)) == (7, len(search.result.runs))
