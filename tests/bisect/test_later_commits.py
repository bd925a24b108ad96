"""A bug that was fixed and introduced again, or that has two causes. The runs are pretended."""

import random

import pytest

from bisectbot.commands.run import bisect
from bisectbot.history.repository import Repository
from bisectbot.history.rewrites import rewrites
from bisectbot.model.request import Request
from support.inside import context
from support.pretending import BUG, PASS, SKIP, Pretend
from support.repositories import Repo, git

SOUND = "import math\nscale = 1\nlimit = 8\n\n\ndef run():\n    return scale\n"
FAULTY = SOUND.replace("scale = 1", "scale = FAULT")


def history(path, edits, size=40, subjects=None):
    repo = Repo(path)
    for number in range(size + 1):
        files = {f"log/{number}": "x"} | ({"core.py": SOUND} if not number else {}) | edits.get(number, {})
        repo.commit(files, (subjects or {}).get(number), tag={0: "good", size: "bad"}.get(number))
    return repo.save()


def find(repo, rate=1.0, fix=False, **options):
    """A commit fails if one of its files says FAULT, and can't be tested if one says WRECK."""
    dice = random.Random(3).random

    def outcome(commit, _):
        said = git(runner.repository.path, "grep", "-hoE", "FAULT|WRECK|import", commit)
        return SKIP if "WRECK" in said else BUG if ("FAULT" in said) != fix and dice() < rate else PASS

    runner, ends = Pretend(outcome), ("bad", "good") if fix else ("good", "bad")
    request = Request(good=ends[0], bad=ends[1], command=("true",), repo=str(repo.path), **options)
    return bisect(request, context(open_executor=runner))


# The second spell is short, so that a plain search ends at 7.
AGAIN = {
    "in the same line": {7: {"core.py": FAULTY}, 27: {"core.py": SOUND}, 28: {"core.py": FAULTY}},
    "in another file": {7: {"core.py": FAULTY}, 27: {"core.py": SOUND}, 28: {"other.py": "FAULT\n"}},
    "after its file was removed": {7: {"new.py": "FAULT\n"}, 27: {"new.py": None}, 28: {"other.py": "FAULT\n"}},
    "after a rename and a rewrite": {
        7: {"core.py": FAULTY},
        12: {"core.py": None, "engine.py": FAULTY},
        27: {"engine.py": SOUND.replace("= 1", "= 2")},
        28: {"other.py": "FAULT\n"},
    },
    "after a refactoring that kept it": {
        7: {"core.py": FAULTY},
        12: {"core.py": FAULTY.replace("FAULT", "float(FAULT)")},
        27: {"core.py": SOUND.replace("= 1", "= 2")},
        28: {"other.py": "FAULT\n"},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("how", AGAIN)
def test_a_bug_that_came_again_is_traced_to_its_second_cause(tmp_path, how):
    repo = history(tmp_path / "repo", AGAIN[how])
    result = find(repo)
    assert (result.culprit, result.good) == (repo[28], repo[0])
    assert repo[7][:9] in result.summary


@pytest.mark.parametrize(("rate", "fix"), [(0.6, False), (1.0, True)])
@pytest.mark.slow
def test_the_same_for_an_intermittent_bug_and_for_a_fix(tmp_path, rate, fix):
    repo = history(tmp_path / "repo", AGAIN["in another file"])
    assert find(repo, rate, fix).culprit == repo[28]


@pytest.mark.slow
def test_a_second_cause_is_named_once_the_first_was_undone_though_it_failed_all_along(tmp_path):
    repo = history(tmp_path / "repo", {7: {"core.py": FAULTY}, 15: {"other.py": "FAULT\n"}, 27: {"core.py": SOUND}})
    result = find(repo)
    assert result.culprit == repo[15] and repo[7][:9] in result.summary


@pytest.mark.slow
def test_of_two_causes_that_both_remain_the_first_is_named_and_the_second_told(tmp_path):
    repo = history(tmp_path / "repo", {7: {"core.py": FAULTY}, 15: {"other.py": "FAULT\n"}})
    result = find(repo)
    assert result.culprit == repo[7] and repo[15][:9] in result.advice[0]
    assert "contradicted" not in [check.state for check in result.checks]


@pytest.mark.slow
def test_a_contradiction_that_the_budget_leaves_open_names_nobody(tmp_path):
    repo = history(tmp_path / "repo", {7: {"core.py": FAULTY}, 15: {"other.py": "FAULT\n"}})
    last_revert = max(n for n, run in enumerate(find(repo).runs[:24]) if run.phase == "revert")
    result = find(repo, fresh=True, max_runs=last_revert + 2)
    assert (result.outcome, result.culprit, result.confidence) == ("inconclusive", None, 0)


@pytest.mark.slow
def test_a_check_that_runs_out_of_budget_names_nobody(tmp_path):
    repo = history(tmp_path / "repo", {7: {"core.py": FAULTY}})
    result = find(repo, fresh=True, max_runs=sum(run.phase != "revert" for run in find(repo).runs))
    assert (result.outcome, result.culprit, result.candidates) == ("inconclusive", None, (repo[7],))
    assert (result.checks[-1].name, result.checks[-1].state) == ("revert", "skipped")
    assert find(repo).culprit == repo[7]


def test_a_rewrite_that_keeps_the_bug_leaves_the_name_standing(tmp_path):
    repo = history(tmp_path / "repo", {7: {"core.py": FAULTY}, 27: {"core.py": FAULTY.replace("FAULT", "int(FAULT)")}})
    result = find(repo)
    assert result.culprit == repo[7]
    assert {check.name: check.state for check in result.checks}.items() >= {
        ("later commits", "confirmed"),
        ("revert", "confirmed"),
    }


@pytest.mark.slow
def test_a_gap_among_untestable_commits_is_opened_with_a_patch(tmp_path):
    edits = AGAIN["in another file"] | {26: {"w": "WRECK"}, 30: {"w": None}}
    repo = history(tmp_path / "repo", edits)
    assert find(repo).culprit == repo[28]


def test_a_line_that_was_written_again_among_untestable_commits_names_nobody(tmp_path):
    repo = history(tmp_path / "repo", AGAIN["in the same line"] | {26: {"w": "WRECK"}, 30: {"w": None}})
    result = find(repo)
    assert (result.culprit, list(map(repo.number, result.candidates))) == (None, [7, 28, 29, 30])


@pytest.mark.slow
def test_a_second_cause_that_the_undoing_overwrites_is_named(tmp_path):
    tuned = SOUND.replace("limit = 8", "limit = 9")
    faulty = tuned.replace("scale = 1", "scale = FAULT")
    edits = {
        7: {"core.py": tuned, "first.py": "FAULT\n"},
        15: {"core.py": faulty},
        20: {"core.py": faulty.replace("limit = 9", "limit = 10")},
        27: {"first.py": None},
    }
    repo = history(tmp_path / "repo", edits)
    assert find(repo).culprit == repo[15]


@pytest.mark.slow
def test_a_fix_and_a_second_cause_among_untestable_commits_leave_the_first_unnamed(tmp_path):
    edits = {7: {"core.py": FAULTY}, 26: {"w": "WRECK", "g": "GUARD"}, 28: {"other.py": "FLAW\n"}, 30: {"w": None}}
    repo = history(tmp_path / "repo", edits)

    def outcome(commit, _):
        said = git(runner.repository.path, "grep", "-hoE", "FAULT|GUARD|FLAW|WRECK|import", commit)
        if "WRECK" in said:
            return SKIP
        return BUG if "FLAW" in said or ("FAULT" in said and "GUARD" not in said) else PASS

    runner = Pretend(outcome)
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path))
    result = bisect(request, context(open_executor=runner))
    assert (result.culprit, list(map(repo.number, result.candidates))) == (None, [7, 26, 27, 28, 29, 30])


@pytest.mark.slow
def test_a_large_changes_fix_is_found_after_many_other_rewrites(tmp_path):
    edits = {2: {"core.py": FAULTY} | {f"part{n}.py": "a = 1\nb = 2\nc = 3\n" for n in range(12)}}
    edits |= {3 + n: {f"part{n}.py": "new = 1\n"} for n in range(12)}
    edits |= {30: {"core.py": SOUND}, 36: {"core.py": FAULTY}}
    repo = history(tmp_path / "repo", edits)
    assert find(repo).culprit == repo[36]


def test_rewrites_of_its_innocent_lines_cost_no_run(tmp_path):
    edits = {2: {"core.py": FAULTY} | {f"part{n}.py": "a = 1\n" for n in range(3)}}
    edits |= {at: {f"part{n}.py": "new = 1\n"} for n, at in enumerate((4, 5, 30))}
    repo = history(tmp_path / "repo", edits)
    result = find(repo)
    tested = [repo.number(run.commit) for run in result.runs if run.phase == "a later commit"]
    assert (result.culprit, tested) == (repo[2], [])


def test_which_commits_count_as_rewrites(tmp_path):
    edits = {number: {"VERSION": f"1.{number}\n"} for number in range(11)}
    edits[2] |= {"core.py": FAULTY}
    edits[4] |= {"core.py": FAULTY.replace("limit = 8", "limit = 9")}  # next to it
    edits[6] |= {"core.py": SOUND}
    subjects = {2: "Use a new scale (#81)", 8: "Revert #812", 9: "[Bugfix] Revert the new scale of #81"}
    repo = history(tmp_path / "repo", edits, 10, subjects)
    copy = Repository(str(repo.path), tmp_path / "cache")
    copy.sync()
    found = rewrites(copy, repo[1], repo[2], repo[10])
    assert [repo.number(one.sha) for one in found if one.share > 0.4] == [6, 9]
    assert repo[4] in [one.sha for one in found]


@pytest.mark.slow
def test_a_range_that_only_moved_the_bug_out_of_reach_keeps_its_author_as_a_candidate(tmp_path):
    moved = {"core.py": SOUND.replace("scale = 1\n", ""), "other.py": "factor = int(FAULT)\n"}
    edits = {7: {"core.py": FAULTY}, 26: {"w": "WRECK"}, 28: moved, 29: {"w": "WRECK again"}, 30: {"w": None}}
    repo = history(tmp_path / "repo", edits)
    result = find(repo)
    assert result.culprit is None and repo[7] in result.candidates
    assert "can't be ruled out" in result.summary
