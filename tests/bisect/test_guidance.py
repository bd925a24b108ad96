"""Borrowed runs, the prior and builds made ahead, through real checkouts, builds and probes."""

import sys
from dataclasses import replace

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.request import Request
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support import fake_gpus
from support.command import script, search
from support.inside import context, in_process
from support.pretending import BUG, PASS, Pretend
from support.repositories import line

# The build copies a file that changes at every fourth commit. A probe reads $n, its source, and $built, its build.
CONFIG = "build: {command: cp native built, inputs: [native], outputs: [built]}"
PRELUDE = 'n=$(cat n) built=$(cat built); bug() { echo "ValueError: too few blocks"; exit 1; }'


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "bisectbot.yaml").write_text(CONFIG)
    return line(tmp_path / "repo", 40, lambda number: {"native": f"{number // 4}\n"})


def run(repo, probe, *words):
    done = in_process(*search(repo, "--probe", script(repo.path.parent / "probe", f"{PRELUDE}\n{probe}\n:"), *words))
    return done, Store(Home.default()).search(done.json["id"]).result


@pytest.mark.slow
def test_a_bug_in_the_source_builds_only_the_ends_the_culprit_and_its_parent(repo, tmp_path):
    done, result = run(repo, "[ $n -ge 14 ] && bug")
    assert (result.culprit, result.builds) == (repo[14], 4)
    assert {run.donor for run in result.runs if run.phase == "proof"} == {None}
    assert done.json["runs"] == len(result.runs) - 1 > done.json["borrowed_runs"] >= 4
    assert "The failure follows the source" in done.err
    assert f"(on the build of {repo[40][:9]})" in done.err
    in_process("report", result.id, "--html", page := tmp_path / "page.html")
    assert ">borrowed</text>" in page.read_text()


@pytest.mark.slow
def test_without_borrowing_each_commit_runs_on_its_own_build(repo):
    _, result = run(
        repo, "[ $built = $(cat native) ] || touch $BISECTBOT_HOME/mixed; [ $n -ge 14 ] && bug", "--no-borrow"
    )
    assert (result.culprit, result.borrowed_runs) == (repo[14], 0)
    assert not (repo.path.parent / "home" / "mixed").exists()


@pytest.mark.slow
def test_a_bug_in_the_build_is_followed_there(repo):
    done, result = run(repo, "[ $built -ge 6 ] && bug")
    assert result.culprit == repo[24]
    assert "The failure follows the native build." in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "mixture",
    [
        "bug",
        '{ echo "CUDA error: the provided PTX was compiled with an unsupported toolchain"; exit 1; }',
        '{ echo "ValueError: too few blocks"; exit 0; }',
        "exit 125",
    ],
)
def test_whatever_a_mixture_does_the_culprit_is_named_and_no_commit_is_untestable(repo, mixture):
    done, result = run(repo, f"[ $built != $(cat native) ] && {mixture}; [ $n -ge 14 ] && bug")
    assert (result.culprit, done.json["untestable"]) == (repo[14], [])
    assert any(run.donor for run in result.runs)


@pytest.mark.slow
@pytest.mark.parametrize(("broken", "culprit"), [("[ $n -ge 6 ]", 6), ("[ $n -ge 6 ] && [ $n != 30 ]", 31)])
def test_a_later_edit_of_the_culprits_lines_is_built_only_if_a_borrowed_run_calls_for_it(tmp_path, broken, culprit):
    def files(number):
        lines = [f"{name} = {6 <= number < until}" for name, until in zip("abcde", (18, 30, 99, 99, 99), strict=True)]
        return {"native": f"{number // 4}\n", "code": "\n".join(lines)}

    (tmp_path / "bisectbot.yaml").write_text(CONFIG)
    repo = line(tmp_path / "repo", 40, files)
    _, result = run(repo, f"{broken} && bug")
    own = {repo.number(run.commit) for run in result.runs if run.phase == "a later commit"} & {18, 30}
    assert (result.culprit, own) == (repo[culprit], {30} if culprit == 31 else set())
    assert repo[30] in [run.commit for run in result.runs if run.donor and run.is_a_hint]
    again = run(repo, f"{broken} && bug")[1]
    assert (again.culprit, again.builds) == (result.culprit, result.builds)


def test_a_build_without_inputs_is_never_borrowed(repo, tmp_path):
    (tmp_path / "bisectbot.yaml").write_text("build: {command: cp native built}")
    assert not run(repo, "[ $n -ge 14 ] && bug", "--max-runs", 6)[1].borrowed_runs


def python_project(path, raises):
    """Of 80 commits, one in eight changes a module that the probe uses. The culprit is 33."""

    def files(number):
        body = f"assert {number < 33}" if raises else f"return {number < 33}"
        used = f"def f():\n    x = {number}\n    {body}\n    return True\n"
        changes = {"pkg/used.py": used} if number % 8 == 1 or not number else {}
        return changes or {"pkg/unused.py": f"x = {number}\n"}

    (path.parent / "check.py").write_text("import sys\nfrom pkg.used import f\nsys.exit(not f())\n")
    return line(path, 80, files)


@pytest.mark.slow
@pytest.mark.parametrize(("raises", "why"), [(True, "in the traceback"), (False, "which the probe ran")])
def test_the_search_looks_first_at_the_code_that_failed_or_ran(tmp_path, raises, why):
    repo = python_project(tmp_path / "repo", raises)
    done = in_process(*search(repo, "--probe", "check.py"))
    result = Store(Home.default()).search(done.json["id"]).result
    assert result.culprit == repo[33]
    assert f"changes f in pkg/used.py, {why}" in done.err
    assert [run.phase for run in result.runs].count("trace") == 1
    assert sum(run.phase in ("ends", "search", "proof") for run in result.runs) <= 15


@pytest.mark.slow
def test_a_probe_that_passes_only_when_traced_changes_no_verdict(tmp_path):
    repo = python_project(tmp_path / "repo", raises=False)
    probe = f"case $PYTHONPATH in *tracer*) exit 0;; esac; exec {sys.executable} -S {tmp_path / 'check.py'}"
    done = in_process(*search(repo, "--probe", script(tmp_path / "probe", probe)))
    result = Store(Home.default()).search(done.json["id"]).result
    assert result.culprit == repo[33]
    assert [run.verdict for run in result.runs if run.phase == "trace"] == ["pass"]


def test_a_plan_shows_the_suspects_and_a_later_hint_keeps_the_runs(tmp_path):
    repo = line(tmp_path / "repo", 40, lambda number: {"pkg/cache.py": f"def evict():\n    {int(number >= 14)}\n"})
    (tmp_path / "report.txt").write_text('File "/site-packages/pkg/cache.py", line 2, in evict\r\n', "utf-16")
    words = search(repo, "--hint", "report.txt", "--suspect", repo[30], "--suspect", "#5", "--", "true")
    planned = in_process("plan", *words[1:])
    reasons = {repo.number(one["commit"]): one["reasons"][0] for one in planned.json["suspects"]}
    assert reasons == {14: "changes evict in pkg/cache.py, in the hint", 30: f"--suspect {repo[30]}"}
    assert "--suspect #5 names no commit in the range" in planned.err

    pretend = Pretend(lambda sha, _: BUG if "1" in pretend.repository.read([(sha, "pkg/cache.py")])[0] else PASS)
    request = Request(repo=str(repo.path), command=("true",), good="good", bad="bad")
    first = bisect(replace(request, max_runs=3), context(open_executor=pretend))
    second = bisect(replace(request, hint=("report.txt",), suspect=(repo[30],)), context(open_executor=pretend))
    assert (second.id, second.culprit) == (first.id, repo[14])
    assert len(pretend.calls) == len(second.runs) <= 14


@pytest.mark.parametrize(("flag", "complaint"), [("--hint", "Can't read the hint"), ("--suspect", "is no revision")])
def test_a_hint_or_suspect_that_does_not_exist_is_refused(repo, flag, complaint):
    done = in_process(*search(repo, flag, "nothing.txt", "--", "true"))
    assert done.status == 2
    assert complaint in done.err


@pytest.mark.slow
@pytest.mark.parametrize("timing", [False, True])
def test_with_a_gpu_the_next_build_is_made_while_a_probe_runs_unless_that_is_timed(repo, tmp_path, monkeypatch, timing):
    fake_gpus.install(tmp_path / "bin", monkeypatch, "9.0")
    # The good end passes only once the bad end's build has been made beside it.
    wait = "" if timing else f"until [ -e {tmp_path}/made-10 ]; do sleep 0.05; done"
    header = f"#!/bin/sh\n# --- probe\n# needs: {{gpus: 1}}\n# timing: {str(timing).lower()}\n# ---\n"
    probe = script(tmp_path / "probe", f"{header}{PRELUDE}\n{wait}\n[ $n -ge 14 ] && bug\n:")
    build = {"command": f"cp native built; touch {tmp_path}/made-$(cat native)", "inputs": ["native"]}
    request = Request(repo=str(repo.path), probe=str(probe), good="good", bad="bad", timeout=200)
    result = bisect(request, context({"build": build}))
    assert result.culprit == repo[14]
    # The ends, the culprit and its parent. A guess is a build too, if it ends before it is seen to be wrong.
    assert result.builds in ([4] if timing else [4, 5, 6])
    assert any(run.phase == "build ahead" and run.commit == repo[40] for run in result.runs) != timing


def test_a_reply_that_the_probe_only_prints_points_to_the_commit_that_words_it(tmp_path):
    refusal = 'reply = {"message": "the list of tools must not be empty"}\n'
    repo = line(tmp_path / "repo", 12, lambda number: {"api.py": refusal if number >= 7 else "\n"})
    probe = script(tmp_path / "probe", "cut -c9- api.py; ! grep -q reply api.py")
    done = in_process(*search(repo, "--probe", probe, "--max-runs", 3))
    assert f"Likely, but not confirmed yet: {repo[7][:9]}" in done.err
    assert "adds the error's words" in done.err
