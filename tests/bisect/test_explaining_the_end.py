"""A culprit must explain the bad end's failure, on a sound build. The runs are pretended."""

import shlex

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from bisectbot.reports.as_json import result_json
from bisectbot.reports.html import result_html
from bisectbot.reports.markdown import result_markdown
from support.inside import context, in_process
from support.pretending import BUG, NO_BUILD, OTHER, PASS, SKIP, Pretend
from support.repositories import Repo, git


def text(**lines):
    return "".join(f"{lines.get(f'l{number}', f'# line {number}')}\n" for number in range(12))


class Scene:
    """`outcome` is given the capital words that a commit's files hold."""

    def __init__(self, tmp_path, edits, outcome, size=20, config=None):
        self.repo, self.config, self._words = Repo(tmp_path / "repo"), config, {}
        for number in range(size + 1):
            self.repo.commit({f"log/{number}": "x"} | edits.get(number, {}), tag={0: "good", size: "bad"}.get(number))
        self.repo.save()
        self.runner = Pretend(lambda commit, _: outcome(self.words(commit)))

    def words(self, commit):
        if commit not in self._words:
            found = git(self.runner.repository.path, "grep", "-hoE", "[A-Z]{3,}|^x", commit)
            self._words[commit] = set(found.split())
        return self._words[commit]

    def find(self, **options):
        request = Request(good="good", bad="bad", command=("true",), repo=str(self.repo.path), **options)
        return bisect(request, context(self.config, open_executor=self.runner))

    def earlier(self, result):
        return [(self.repo.number(one.commit), one.kind) for one in result.earlier]


def guarded(words):
    return BUG if "BUG" in words or ("RISKY" in words and "GUARD" not in words) else PASS


# Commit 3 breaks it, 16 mends that, and 17 breaks it alike.
MENDED = {
    "in another file": {3: {"a": "RISKY\n"}, 16: {"guard": "GUARD\n"}},
    "by a guard, after a neighbouring line was edited": {
        3: {"a": text(l9="RISKY")},
        6: {"a": text(l9="RISKY", l10="# edited")},
        16: {"a": text(l3="GUARD", l9="RISKY", l10="# edited")},
    },
    "after its line was moved": {
        3: {"a": text(l7="RISKY")},
        6: {"a": text(l7="import utils"), "utils": "# utils\nRISKY\n"},
        16: {"utils": "# utils\nfine\n"},
    },
    "elsewhere, after its line was rewritten": {
        3: {"a": text(l7="RISKY")},
        6: {"a": text(l7="int(RISKY)")},
        16: {"guard": "GUARD\n"},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("how", MENDED)
def test_a_bug_that_was_mended_is_not_blamed_and_is_told(tmp_path, how):
    scene = Scene(tmp_path, {0: {"a": text()}, 17: {"b": "BUG\n"}} | MENDED[how], guarded)
    result = scene.find()
    assert (result.culprit, scene.earlier(result)) == (scene.repo[17], [(3, "broke"), (16, "fixed")])


@pytest.mark.slow
def test_with_a_build_for_each_commit_and_in_every_report(tmp_path):
    edits = MENDED["in another file"] | {17: {"b": "BUG\n"}}
    scene = Scene(tmp_path, edits, guarded, config={"build": {"command": "true"}})
    result = scene.find()
    assert result.culprit == scene.repo[17]
    assert result_json(result)["earlier"][0] == {"commit": scene.repo[3], "kind": "broke"}
    for report in (result_markdown(result), result_html(result), in_process("report", result.id).out):
        assert f"{scene.repo[16][:9]} fixed it" in report


def needed_at_once(words):
    """Commit 4 needs what 3 adds, so 3 can be undone nowhere."""
    return OTHER if "USER" in words and "RISKY" not in words else guarded(words)


def test_a_commit_that_cannot_be_undone_is_named_with_less_confidence(tmp_path):
    scene = Scene(tmp_path, {3: {"a": "RISKY\n"}, 4: {"user": "USER\n"}}, needed_at_once)
    result = scene.find()
    assert result.culprit == scene.repo[3] and 0.98 <= result.confidence < 0.99
    assert "a second cause may have been missed" in result.checks[-1].detail
    assert "no healthy gap was found" in result.checks[-1].detail


@pytest.mark.slow
def test_and_a_healthy_gap_after_it_is_found(tmp_path):
    edits = {3: {"a": "RISKY\n"}, 4: {"user": "USER\n"}, 14: {"guard": "GUARD\n"}, 18: {"b": "BUG\n"}}
    scene = Scene(tmp_path, edits, needed_at_once)
    assert scene.find().culprit == scene.repo[18]


def test_it_is_undone_before_later_code_came_to_need_it(tmp_path):
    scene = Scene(tmp_path, {3: {"a": "RISKY\n"}, 15: {"user": "USER\n"}}, needed_at_once)
    result = scene.find()
    revert = next(check for check in result.checks if check.name == "revert")
    assert (result.culprit, revert.state) == (scene.repo[3], "confirmed")
    assert f"without it, {scene.repo[11][:9]} fails 0 of" in revert.detail


@pytest.mark.slow
@pytest.mark.parametrize("hindrance", ["later code needs its helper", "its line moves and is rewritten"])
def test_a_cause_that_came_before_the_first_was_mended_is_named(tmp_path, hindrance):
    def outcome(words):
        return OTHER if "USER" in words and "HELPER" not in words else guarded(words)

    edits = {0: {"a.py": "x = 0\n"}, 3: {"a.py": "x = RISKY\n", "helper.py": "HELPER\n"}}
    edits |= {9: {"b": "BUG\n"}, 15: {"guard": "GUARD\n"}}
    if hindrance == "later code needs its helper":
        edits[5] = {"user": "USER\n"}
    else:
        edits[5] = {"a.py": "import c\n", "c.py": "y = int(RISKY)\n"}
    scene = Scene(tmp_path, edits, outcome)
    assert scene.find().culprit == scene.repo[9]


def test_a_plain_revert_takes_one_run(tmp_path):
    result = Scene(tmp_path, {9: {"b": "BUG\n"}}, guarded).find()
    assert [run.phase for run in result.runs if run.phase not in ("ends", "search", "proof")] == ["revert"]
    assert (result.confidence, result.earlier) == (0.999, ())


@pytest.mark.slow
def test_no_budget_ends_in_the_name_of_a_mended_bug(tmp_path):
    scene = Scene(tmp_path, MENDED["in another file"] | {17: {"b": "BUG\n"}}, guarded)
    named = [scene.find(max_runs=budget).culprit for budget in range(10, 19, 2)]
    assert scene.repo[3] not in named


@pytest.mark.slow
def test_a_commit_that_fails_only_under_our_revert_is_not_named(tmp_path):
    def outcome(words):
        return SKIP if "WRECK" in words else BUG if "BUG" in words or words & {"USER", "HELPER"} == {"USER"} else PASS

    edits = {0: {"imp": "sound\n", "m": text()}, 4: {"helper": "HELPER", "imp": "WRECK\n"}, 6: {"m": text(l5="USER")}}
    edits |= {9: {"b": "BUG\n"}, 11: {"imp": "WRECK still\n"}, 12: {"imp": "ok\n"}, 14: {"m": text(l5="USER", l6="#")}}
    scene = Scene(tmp_path, edits, outcome, size=15)
    assert scene.find().culprit == scene.repo[9]


@pytest.mark.slow
def test_two_stretches_that_overlap_each_get_a_patch(tmp_path):
    edits = {3: {"no": "WRECK"}, 5: {"no2": "WRECK"}, 7: {"b": "BUG\n"}, 10: {"no": None}, 12: {"no2": None}}
    scene = Scene(tmp_path, edits, lambda words: NO_BUILD if "WRECK" in words else guarded(words), size=14)
    assert scene.find().culprit == scene.repo[7]


@pytest.mark.slow
def test_a_long_stretch_takes_under_twice_the_runs_of_none(tmp_path):
    def runs(name, stretch):
        scene = Scene(
            tmp_path / name, {61: {"b": "BUG\n"}} | stretch, lambda w: OTHER if "WRECK" in w else guarded(w), 120
        )
        result = scene.find()
        assert result.culprit == scene.repo[61]
        return len(result.runs)

    plain = runs("plain", {})
    for first, end in ((40, 80), (20, 60), (62, 100)):
        assert runs(str(first), {first: {"no": "WRECK"}, end: {"no": None}}) <= 2 * plain


def test_a_good_end_that_does_not_build_gives_way_to_a_neighbour(tmp_path):
    edits = {0: {"in": "WRECK"}, 3: {"in": "sound"}, 9: {"b": "BUG\n"}}
    config = {"build": {"command": "true", "inputs": ["in"]}}
    scene = Scene(tmp_path, edits, lambda words: NO_BUILD if "WRECK" in words else guarded(words), config=config)
    result = scene.find()
    assert result.culprit == scene.repo[9]
    assert f"{scene.repo[3][:9]} took its place" in result.summary


def built(tmp_path, edits, probe, *options):
    """With real builds, whose `inputs` lack the header."""
    repo = Scene(tmp_path, {0: {"kernel": "sound\n", "header": "a\n"}} | edits, None, size=8).repo
    build = "{command: cat header kernel > out && ! grep WRECK out, inputs: [kernel], outputs: [out]}"
    (tmp_path / "bisectbot.yaml").write_text(f"build: {build}")
    words = "run", "--repo", repo.path, "--good", "good", "--bad", "bad", "--json"
    return repo, lambda *more: in_process(*words, *options, *more, "--", "sh", "-c", probe).json


@pytest.mark.slow
def test_a_commit_that_fails_only_on_a_stale_build_is_not_named(tmp_path):
    edits = {2: {"header": "a\nop\n"}, 3: {"calls": "op"}, 7: {"kernel": "BUG\n"}}
    repo, run = built(tmp_path, edits, "{ [ ! -e calls ] || grep -q op out; } && ! grep -q BUG out")
    assert run()["culprit"] == repo[7]


@pytest.mark.slow
def test_a_right_mark_leaves_the_build_checked(tmp_path):
    repo, run = built(tmp_path, {3: {"header": "BUG\n"}, 6: {"kernel": "new\n"}}, "! grep -q BUG out")
    in_process("mark", run("--max-runs", 3)["id"], repo[6], "bad")
    assert run()["culprit"] == repo[3]


@pytest.mark.slow
def test_own_builds_that_come_out_the_same_cost_no_run(tmp_path):
    repo, run = built(tmp_path, {4: {"kernel": "BUG\n"}}, "! grep -q BUG out")
    result = run()
    assert result["culprit"] == repo[4] and "own builds" in [check["name"] for check in result["checks"]]
    assert "on its own build" not in in_process("report", result["id"], "--markdown").out


@pytest.mark.slow
def test_the_advice_for_a_bad_end_that_does_not_build_finds_what_broke_it(tmp_path):
    repo, run = built(tmp_path, {5: {"kernel": "WRECK\n"}}, "true")
    _, *words = shlex.split(run()["advice"][-1].split("`")[1])
    assert in_process(words[0], "--json", *words[1:]).json["culprit"] == repo[5]
