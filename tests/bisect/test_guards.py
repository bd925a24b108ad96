"""Undoing the first bad commit cures the bad end, which yet owes its failure to a later one. The runs are pretended."""

import re
from collections import Counter

import pytest

from bisectbot.bisect.undoing import undoings
from bisectbot.commands.run import bisect
from bisectbot.history.repository import Repository
from bisectbot.history.withdrawals import ledger_of
from bisectbot.model.failures import Error, Rank
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from bisectbot.model.variants import Variant
from support.inside import context
from support.pretending import BUG, PASS, SKIP, Pretend
from support.repositories import Repo, git


def history(path, edits, size):
    repo = Repo(path / "repo")
    for number in range(size + 1):
        repo.commit({f"log/{number}": "x"} | edits.get(number, {}), tag={0: "good", size: "bad"}.get(number))
    return repo.save()


def find(tmp_path, edits, outcome=None, size=12):
    """Gives the numbers of the culprit and the candidates, and the phases of the checks' runs."""
    repo = history(tmp_path, edits, size)

    def observe(commit, _):
        words = set(re.findall("[A-Z]{4,}", git(runner.repository.path, "grep", "-h", "", commit)))
        return (outcome or guarded)(words)

    runner = Pretend(observe)
    # The first bad commit is suspected, so that the search itself meets no gap.
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), suspect=(repo[2],))
    result = bisect(request, context(open_executor=runner))
    checks = [run.phase for run in result.runs if run.phase not in ("ends", "search", "proof")]
    return result.culprit and repo.number(result.culprit), list(map(repo.number, result.candidates)), checks


def guarded(words):
    if "WRECK" in words:
        return SKIP
    return BUG if "FLAW" in words or ("RISKY" in words and "GUARD" not in words) else PASS


def in_a_large_project(edits):
    """Commit 4 edits many files, so only a change with a tie to the failure counts."""
    before, after = ({f"part{n}.py": f"size = {size}\n" for n in range(25)} for size in (1, 2))
    return edits | {0: before | edits.get(0, {}), 4: after}


RISK = {2: {"a.py": "block_size = RISKY\n"}}
GUARDS = {
    "a file of its own": RISK | {9: {"g.py": "GUARD\n"}, 10: {"g.py": None}},
    "a default that was changed back": RISK
    | {0: {"g.py": "mode = fast\n"}, 9: {"g.py": "mode = GUARD\n"}, 10: {"g.py": "mode = fast\n"}},
    "lines in the culprit's file": in_a_large_project(
        RISK | {9: {"a.py": "block_size = RISKY\n\nGUARD\n"}, 10: RISK[2]}
    ),
    "lines that use the culprit's name": in_a_large_project(
        RISK | {0: {"g.py": "run()\n"}, 9: {"g.py": "GUARD(block_size)\nrun()\n"}, 10: {"g.py": "run()\n"}}
    ),
}


@pytest.mark.parametrize(
    "guard", [pytest.param(name, marks=[pytest.mark.slow] if number else []) for number, name in enumerate(GUARDS)]
)
def test_the_commit_that_took_a_guard_away_is_named(tmp_path, guard):
    culprit, _, checks = find(tmp_path, GUARDS[guard])
    assert (culprit, checks[:2]) == (10, ["revert", "a later commit"])


def test_a_change_that_came_and_went_with_no_tie_to_the_failure_costs_no_run(tmp_path):
    edits = in_a_large_project(RISK | {9: {"g.py": "other_thing = 1\n"}, 10: {"g.py": None}})
    assert find(tmp_path, edits) == (2, [2], ["revert"])


@pytest.mark.slow
@pytest.mark.parametrize(("first", "end"), [(8, 11), (8, 10), (9, 10)])
def test_a_guard_among_untestable_commits_leaves_two_candidates(tmp_path, first, end):
    edits = dict(GUARDS["a file of its own"])
    edits[first] = edits.get(first, {}) | {"w": "WRECK"}
    edits[end] = edits.get(end, {}) | {"w": None}
    assert find(tmp_path, edits)[:2] == (None, [2, 10])


def test_which_changes_count_as_taken_back(tmp_path):
    guard = "if not blocks_are_free(request):\n"
    edits = {
        0: {"a.py": "def run():\n    go()\n", "b.py": "size = 1\n"},
        1: {"a.py": f"def run():\n    {guard}        go()\n", "b.py": "size = 2\n"},
        2: {"a.py": None, "c.py": f"def run():\n    {guard}        go()\n"},  # only moved
        3: {"b.py": "size = 3\n"},  # only rewritten
        4: {"c.py": "def run():\n    go()\n"},
        5: {"b.py": "size = 2\n"},
    }
    repo = history(tmp_path, edits, 5)
    found = ledger_of(repo.path, repo[0], repo[5]).withdrawals.values()
    told = [(repo.number(one.made), repo.number(one.taken_back), one.paths) for one in found]
    assert told == [(1, 4, {"c.py"}), (3, 5, {"b.py"})]


def scale(*lines):
    return {"a.py": "".join(f"{line}\n" for line in ("# top", *lines, "# bottom"))}


def test_lines_that_were_replaced_whole_and_fail_alike_leave_their_writers_as_candidates(tmp_path):
    edits = {0: scale("x = 1"), 2: scale("x = RISKY"), 6: scale("x = RISKY + FLAW"), 9: scale("x = FLAW")}
    assert find(tmp_path, edits)[:2] == (None, [2, 6, 9])


@pytest.mark.slow
def test_a_second_cause_and_the_fix_that_are_both_overwritten_leave_the_first_unnamed(tmp_path):
    edits = {
        0: scale("x = 1"),
        2: scale("x = RISKY", "y = kept", "z = kept"),
        6: scale("x = RISKY", "y = kept", "z = FLAW"),
        9: scale("x = sound", "y = kept", "z = FLAW"),
    }
    assert find(tmp_path, edits)[:2] == (None, [2, 6])


@pytest.mark.slow
def test_overwritten_edits_that_cannot_be_tested_alone_are_candidates(tmp_path):
    def outcome(words):
        return SKIP if {"OLDER", "MENDED"} <= words else BUG if words & {"RISKY", "FLAW"} else PASS

    edits = {
        0: scale("x = 1"),
        2: scale("x = kept(OLDER)") | {"b.py": "RISKY\n"},
        6: scale("x = kept(FLAW)"),
        9: {"b.py": None, "c.py": "MENDED\n"},
    }
    assert find(tmp_path, edits, outcome)[:2] == (None, [2, 6])


@pytest.mark.slow
def test_lines_that_only_moved_into_a_helper_are_still_the_culprit_s(tmp_path):
    edits = {0: scale("x = 1"), 2: scale("x = RISKY"), 6: scale("x = helper()") | {"b.py": "return RISKY\n"}}

    def outcome(words):
        return BUG if "RISKY" in words and "SOUND" not in words else PASS

    assert find(tmp_path, edits | {0: scale("x = SOUND")}, outcome)[0] == 2


@pytest.mark.parametrize("other_files", [0, 60])
def test_a_line_that_was_moved_and_then_rewritten_is_undone_at_the_bad_end(tmp_path, other_files):
    others = [f"other_{number}.py" for number in range(other_files)]
    home = {"a.py": "# a\nif start:\n    go()\nstop = 2\n", "b.py": "# b\n"}
    edits = {
        0: home | dict.fromkeys(others, "old()\n"),
        2: {"a.py": "# a\nif start:\n    go()\n    scale(RISKY)\nstop = 2\n"} | dict.fromkeys(others, "new()\n"),
        5: {"a.py": "# a\n", "b.py": "# b\nif start:\n    go()\n    scale(RISKY)\nstop = 2\n"},
        8: {"b.py": "# b\nif start:\n    go()\n    scale(int(RISKY))\nstop = 2\n"},
    }
    repo = history(tmp_path, edits, 10)
    copy = Repository(str(repo.path), tmp_path / "cache")
    copy.sync()
    found = undoings(copy, repo[2], repo[1], Variant(source=repo[10]), ["a.py", *others], likely=["a.py"])
    stepwise = next(one.variant.commit for one in found if one.way.in_steps)
    assert copy.read([(stepwise, "b.py")]) == ["# b\nif start:\n    go()\nstop = 2\n"]
    assert copy.changed_files(repo[10], stepwise) == ["b.py"]  # of a wide commit, only the likely files


def test_a_few_lucky_passes_are_no_cure_of_a_bug_that_comes_and_goes(tmp_path):
    runs = Counter()

    def outcome(words):
        key = frozenset(words)
        runs[key] += 1
        if "GUARD" in words and "RISKY" not in words:  # the bad end, with commit 2 undone
            return PASS if runs[key] <= 6 else guarded(words)
        return guarded(words) if runs[key] % 2 else PASS

    edits = RISK | {10: {"g.py": "GUARD\n"}, 11: {"b.py": "FLAW\n"}}
    assert find(tmp_path, edits, outcome)[0] == 11


def test_a_large_commit_that_mostly_stands_is_named_though_its_overwritten_edits_cannot_be_tested(tmp_path):
    def outcome(words):
        return SKIP if {"OLDER", "LATER"} <= words else BUG if "RISKY" in words else PASS

    others = {f"part{n}.py": f"size = {n}\n" for n in range(6)}
    edits = {
        0: scale("x = 1"),
        2: scale("x = RISKY(OLDER)") | others,
        6: scale("x = RISKY(2)"),
        9: {"c.py": "LATER\n"},
    }
    assert find(tmp_path, edits, outcome)[0] == 2


def test_an_undoing_that_lacks_a_name_is_not_run_again(tmp_path):
    missing = Error(rank=Rank.EXCEPTION, kind="NameError", text="x", line="NameError: name 'x' is not defined")

    def outcome(words):
        if "NEEDS" in words and "RISKY" not in words:
            return Observation(commit="", status=1, probe_log="log", errors=(missing,))
        return guarded(words)

    culprit, _, checks = find(tmp_path, RISK | {12: {"b.py": "NEEDS\n"}}, outcome)
    assert (culprit, checks.count("revert")) == (2, 2)
