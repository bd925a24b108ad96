"""`explain` on real git and a real store, with a probe that is a function of the files."""

import random
import sys

import pytest

from bisectbot.commands.explain import explain
from bisectbot.commands.run import bisect
from bisectbot.errors import Mistake
from bisectbot.history.patches import applied
from bisectbot.model.request import Request
from support.inside import context, in_process
from support.pretending import BUG, NO_BUILD, OTHER, PASS, Pretend
from support.repositories import Repo

FILES, HUNKS = ("a.txt", "b.txt", "csrc/c.txt"), range(30)
SECOND_CAUSE = 99


def files(on, later=()):
    """Hunk N turns line N on. Later commits may rewrite it."""
    state = {**dict.fromkeys(HUNKS, "off"), **dict.fromkeys(on, "on"), **dict.fromkeys(later, "rewritten")}
    return {
        name: "".join(f"{hunk} {state[hunk]}\n" + "filler\n" * 7 for hunk in HUNKS[10 * number : 10 * number + 10])
        for number, name in enumerate(FILES)
    }


class Planted:
    """`outcome` is given the hunks that a commit has."""

    def __init__(self, tmp_path, outcome, later=(), second_cause=False, config=None, ends=("good", "bad"), **flags):
        self.repo = repo = Repo(tmp_path / "repo")
        repo.commit(files([]), tag="good")
        repo.commit(files(HUNKS))
        repo.commit({**files(HUNKS, later), "later": f"{SECOND_CAUSE} on\n" * second_cause}, tag="bad")
        self.seen = []
        self.runner = Pretend(lambda commit, _: self.seen.append(on := self.on(commit)) or outcome(on))
        self.context = context(config, open_executor=self.runner)
        request = Request(repo=str(repo.save().path), good=ends[0], bad=ends[1], command=("true",), **flags)
        self.result = bisect(request, self.context)
        assert self.result.culprit == repo[1]
        self.seen.clear()

    def on(self, commit):
        lines = "".join(
            filter(None, self.runner.repository.read([(commit, name) for name in (*FILES, "later")]))
        ).splitlines()
        return {int(line.split()[0]) for line in lines if line.endswith((" on", " rewritten"))}

    def explain(self, **options):
        return explain(self.result.id, self.context, **options)[1]

    def after(self, patch, onto):
        return self.on(applied(self.runner.repository, patch.encode(), onto, "patch", merge=False))

    def guilty(self, analysis):
        return {number for hunk in analysis.hunks for number in self.after(hunk.diff, self.repo[0])}


@pytest.mark.slow
@pytest.mark.parametrize(("guilty", "most_runs"), [({17}, 25), ({3, 29}, 45)])
def test_among_30_hunks_the_guilty_are_found_in_few_runs(tmp_path, guilty, most_runs):
    planted = Planted(tmp_path, lambda on: BUG if guilty <= on else PASS)

    found = planted.explain()

    assert planted.guilty(found) == guilty and found.hunks_in_all == 30
    assert found.runs == len(planted.seen) <= most_runs
    assert planted.repo[0] not in planted.runner.calls[-found.runs :]  # the parent has had its proof
    assert (found.revert_of, planted.after(found.revert, "bad")) == ("commit", set())


@pytest.mark.slow
def test_a_subset_that_fails_in_another_way_is_untestable_and_only_what_later_code_allows_is_reverted(tmp_path):
    def outcome(on):
        if 2 not in on and on & {11, 25}:
            return OTHER
        return BUG if 11 in on else PASS

    planted = Planted(tmp_path, outcome, later=[25])

    found = planted.explain()

    assert planted.guilty(found) == {2, 11} and [hunk.tied for hunk in found.hunks] == [True, False]
    assert (found.revert_of, planted.after(found.revert, "bad")) == ("hunks", set(HUNKS) - {11})
    assert [check.state for check in found.checks] == ["confirmed", "skipped", "skipped", "skipped", "confirmed"]


@pytest.mark.slow
def test_hunks_that_cannot_be_tested_apart_get_no_tick(tmp_path):
    planted = Planted(tmp_path, lambda on: PASS if not on else BUG if len(on) == len(HUNKS) else NO_BUILD)

    found = planted.explain(max_runs=1000)

    assert found.checks[0].state == "noted" and "smaller sets can't be tested" in found.summary


@pytest.mark.slow
def test_it_goes_on_where_its_budget_ended_and_leaves_the_search_alone(tmp_path):
    planted = Planted(tmp_path, lambda on: BUG if 8 in on else PASS, later=[8])
    before = in_process("status", planted.result.id, "--json").json

    stopped = planted.explain(max_runs=3)
    assert (stopped.complete, stopped.runs) == (False, 3) and 8 in planted.guilty(stopped)
    assert "seem enough" in stopped.summary and "The budget ran out" in stopped.summary
    found = planted.explain()

    assert (planted.guilty(found), found.runs) == ({8}, len(planted.seen))
    assert planted.after(found.revert, "bad") == set(HUNKS) - {8}
    assert "with the later edits of those lines" in found.checks[-1].name
    assert planted.explain() == found and found.runs == len(planted.seen)
    assert in_process("status", planted.result.id, "--json").json == before


@pytest.mark.slow
def test_a_revert_that_applies_and_does_not_cure_is_not_offered(tmp_path):
    planted = Planted(tmp_path, lambda on: BUG if on & {4, SECOND_CAUSE} else PASS, second_cause=True)

    found = planted.explain()

    assert (planted.guilty(found), found.revert) == ({4}, None)
    assert [check.state for check in found.checks] == ["confirmed", "contradicted", "contradicted"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_flaky_failure_and_stray_ones_blame_no_other_hunk(tmp_path, seed):
    rng = random.Random(seed)
    planted = Planted(
        tmp_path, lambda on: OTHER if rng.random() < 0.05 else BUG if 21 in on and rng.random() < 0.6 else PASS
    )

    assert planted.guilty(planted.explain()) == {21}


@pytest.mark.slow
def test_a_fix_and_a_number_are_explained_too(tmp_path):
    fix = Planted(tmp_path / "fix", lambda on: PASS if 5 in on else BUG, ends=("bad", "good"))
    slower = Planted(tmp_path / "number", lambda on: 120.0 if 26 in on else 100.0, metric="ms")

    assert (fix.guilty(found := fix.explain()), found.revert) == ({5}, None)
    assert slower.guilty(found := slower.explain()) == {26} and found.revert


@pytest.mark.slow
def test_hunks_that_need_a_build_stay_out_while_the_others_suffice(tmp_path):
    config = {"build": {"command": "true", "inputs": ["csrc"]}}
    planted = Planted(tmp_path, lambda on: BUG if 13 in on else PASS, config=config)

    assert planted.guilty(planted.explain()) == {13}
    assert max(hunk for on in planted.seen for hunk in on) < 20


def test_a_search_that_named_no_commit_has_nothing_to_explain(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"n": "0"}, tag="good")
    repo.commit({"n": "1"}, tag="bad")
    here = context(open_executor=Pretend(lambda *_: BUG))
    result = bisect(Request(repo=str(repo.save().path), good="good", bad="bad", command=("true",), max_runs=1), here)

    with pytest.raises(Mistake, match="named no commit"):
        explain(result.id, here)


@pytest.mark.slow
def test_hunks_in_functions_that_ran_are_tried_first(tmp_path):
    """With the real tracer. The other functions never run, so no set needs to hold them."""
    repo = Repo(tmp_path / "repo")
    for value, tag in enumerate(("good", "bad")):
        functions = (f"def f{number}():\n    return {value}\n" + "\n" * 8 for number in range(16))
        repo.commit({"code_under_test.py": "".join(functions)}, tag=tag)
    command = (sys.executable, "-B", "-c", "import code_under_test as c; assert not getattr(c, 'f%d' % 11)()")
    here = context()
    result = bisect(Request(repo=str(repo.save().path), good="good", bad="bad", command=command, confidence=0.9), here)

    _, found = explain(result.id, here, max_runs=2)

    assert ["def f11" in hunk.diff for hunk in found.hunks] == [True]
