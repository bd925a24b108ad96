"""Patches, given or found, that make a stretch of untestable commits testable. The runs are pretended."""

from pathlib import Path

import pytest

from bisectbot.commands.run import bisect
from bisectbot.errors import Mistake
from bisectbot.model.request import Request
from support.inside import context
from support.pretending import BUG, NO_BUILD, PASS, Pretend
from support.repositories import Repo, git

BEGINS, ENDS, FAULT = {"setup": "WRECK\n"}, {"setup": "mended\n"}, {"kernel": "FAULT\n"}
FIX = "diff --git a/setup b/setup\n--- a/setup\n+++ b/setup\n@@ -1 +1 @@\n-WRECK\n+mended\n"


def history(path, *edits, size=16):
    repo = Repo(path)
    for number in range(size + 1):
        files = {f"log/{number}": "x"} | ({} if number else {"setup": "sound\n"})
        for own in edits:
            files |= own.get(number, {})
        repo.commit(files, tag={0: "good", size: "bad"}.get(number))
    return repo.save()


def find(repo, **options):
    def outcome(commit, _):
        said = git(runner.repository.path, "grep", "-h", "", commit)
        return NO_BUILD if "WRECK" in said else BUG if "FAULT" in said else PASS

    runner = Pretend(outcome)
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), **options)
    return bisect(request, context(open_executor=runner))


def test_the_commit_that_ended_a_stretch_is_carried_into_it(tmp_path):
    repo = history(tmp_path / "repo", {4: BEGINS, 12: ENDS, 7: FAULT})
    result = find(repo)
    assert (result.culprit, result.patches) == (repo[7], (repo[12],))


def test_or_else_the_one_that_began_it_is_reverted(tmp_path):
    rewritten = {n: {"log/1": f"{n}\n"} for n in range(2, 13)}  # so the fix applies nowhere else
    repo = history(tmp_path / "repo", {4: BEGINS, 12: ENDS, 7: FAULT}, rewritten | {4: {}})
    result = find(repo)
    assert (result.culprit, result.patches) == (repo[7], (f"revert of {repo[4]}",))


@pytest.mark.slow
@pytest.mark.parametrize("culprit", [4, 12])
def test_a_bug_that_comes_with_the_breakage_or_its_fix_blames_nobody_else(tmp_path, culprit):
    repo = history(tmp_path / "repo", {4: BEGINS, 12: ENDS}, {culprit: FAULT})
    result = find(repo)
    assert (result.outcome, list(map(repo.number, result.candidates))) == ("range", list(range(4, 13)))


@pytest.mark.slow
def test_two_stretches_that_overlap(tmp_path):
    repo = history(tmp_path / "repo", {3: BEGINS, 13: ENDS, 7: FAULT}, {5: {"more": "WRECK\n"}, 10: {"more": None}})
    assert find(repo).culprit == repo[7]


def test_release_branches_that_both_have_a_fix_which_main_lacks(tmp_path):
    repo = Repo(tmp_path / "repo")
    for number in range(10):
        repo.commit({f"log/{number}": "x"} | {0: BEGINS, 6: FAULT}.get(number, {}))
    for tag, base in (("good", 1), ("bad", 9)):
        repo.commit(ENDS, branch=f"release-{tag}", parents=[base], tag=tag)
    assert find(repo.save()).culprit == repo[6]


@pytest.mark.parametrize(
    "saved", [FIX.encode(), FIX.replace("\n", "\r\n").encode("utf-16"), FIX.strip().encode("utf-8-sig")]
)
def test_a_patch_file_as_people_save_it(tmp_path, saved):
    repo = history(tmp_path / "repo", {0: BEGINS, 5: FAULT}, size=8)
    Path("fix.patch").write_bytes(saved)
    result = find(repo, patch=("fix.patch",))
    assert (result.culprit, result.patches) == (repo[5], ("fix.patch",))


def test_a_given_fix_that_brings_the_bug_names_nobody(tmp_path):
    repo = history(tmp_path / "repo", {4: BEGINS, 12: ENDS | FAULT})
    result = find(repo, patch=(repo[12],))
    assert (result.culprit, set(result.candidates)) == (None, {repo[4], repo[12]})


def test_a_patch_that_the_culprit_overlaps_is_dropped_for_the_proof(tmp_path):
    repo = history(tmp_path / "repo", {6: {"setup": "FAULT\n"}}, size=8)
    Path("fix.patch").write_text(FIX.replace("WRECK", "sound"))
    result = find(repo, patch=("fix.patch",))
    assert (result.culprit, result.patches) == (repo[6], ())


def test_what_is_no_patch_is_a_mistake(tmp_path):
    repo = history(tmp_path / "repo", size=1)
    Path("notes.txt").write_text("Just words.\n")
    for patch, words in (("notes.txt", "isn't a patch"), ("gone.patch", "Can't read"), ("good", "no parent")):
        with pytest.raises(Mistake, match=words):
            find(repo, patch=(patch,))
