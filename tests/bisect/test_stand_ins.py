"""Packed runs find a commit, and only exact runs name it."""

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from bisectbot.model.variants import EAGER, PACKED
from support.inside import context, in_process
from support.pretending import BUG, OTHER, PASS, SKIP, Pretend
from support.repositories import Repo, line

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


def test_only_the_bad_end_the_culprit_and_its_parent_run_exactly(search):
    assert search(from_seven) == (7, [12, 7, 6])
    assert {run.shortcuts for run in search.result.runs} == {QUICK, ()}
    assert ("as reported", "confirmed") in [(check.name, check.state) for check in search.result.checks]


def with_two_files(tmp_path, outcome):
    """Commit 2 adds the file `a`, and 5 adds `b`. `outcome` is given those that a run has, and its shortcuts."""
    repo = Repo(tmp_path / "repo")
    for number in range(8):
        repo.commit({{2: "a", 5: "b"}.get(number, f"log/{number}"): "x"}, tag={0: "good", 7: "bad"}.get(number))
    repo.save()

    def observe(commit, _):
        a, b = pretend.repository.read([(commit, "a"), (commit, "b")])
        return outcome(a, b, pretend.job.variant.shortcuts)

    pretend = Pretend(observe, [QUICK])
    request = Request(repo=str(repo.path), command=("true",), good="good", bad="bad")
    return repo, bisect(request, context(open_executor=pretend))


def test_a_failure_that_the_user_names_needs_no_exact_run_of_the_bad_end(search):
    named = Observation(commit="", status=1, probe_log="log", expected=True)
    assert search(lambda number, _: named if number >= 7 else PASS, expect="bug") == (7, [7, 6])


def test_a_newer_bug_that_only_exact_runs_show_is_not_laid_on_an_older_one(tmp_path):
    def outcome(a, b, shortcuts):
        return BUG if b and not shortcuts else OTHER if a else PASS

    repo, result = with_two_files(tmp_path, outcome)
    assert (result.culprit, result.failure) == (repo[5], "Error: bug")


def test_a_bug_that_needs_compiling_is_found_by_the_next_stand_in(search):
    assert search(lambda number, shortcuts: PASS if EAGER in shortcuts else from_seven(number, ()))[0] == 7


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
    assert search(from_seven) == (7, [12, 7, 6])


def test_no_pack_makes_exact_runs_alone(search):
    culprit, exact = search(from_seven, no_pack=True)
    assert (culprit, len(exact)) == (7, len(search.result.runs))


def test_a_packed_number_is_confirmed_by_three_exact_runs(search):
    def outcome(number, shortcuts):
        return (9.0 if number >= 7 else 8.0) + (0.1 if shortcuts else 0)

    assert search(outcome, metric="perplexity") == (7, [12, 7, 6])


def test_a_small_change_in_packed_runs_is_not_blamed_for_a_large_one_that_they_hide(search):
    def outcome(number, shortcuts):
        return 8.0 + (number >= 3) + (20 if number >= 7 and EAGER not in shortcuts else 0)

    assert search(outcome, metric="perplexity")[0] == 7
