"""Skips, marks, logs and shells, and a search that is looked at half-way."""

import pytest

from support.command import bisectbot, finish, script, search, start, wait_until
from support.inside import in_process
from support.repositories import line

PROBE = 'echo "at $(cat n)"; cat n >> {runs}\n[ $(cat n) -lt 7 ] || {{ echo "ValueError: too large"; exit 1; }}\n'
CRASH = r"""printf 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n%s\n' "KeyError: 'k'" """


class Scene:
    def __init__(self, folder):
        self.repo, self._runs = line(folder / "repo", 12), folder / "runs"
        self.probe = script(folder / "probe.sh", PROBE.format(runs=self._runs))

    def run(self, *flags):
        self._runs.write_text("")
        self.done = in_process(*search(self.repo, "--probe", self.probe, *flags))
        self.ran = list(map(int, self._runs.read_text().split()))
        return self.done.json

    def numbers(self, shas):
        return sorted(map(self.repo.number, shas))


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.mark.slow
def test_skips_keep_the_runs_and_are_never_tested(scene):
    first = scene.run("--max-runs", 3)
    result = scene.run("--skip", f"{scene.repo[5]}..{scene.repo[7]}", "--skip", scene.repo[9])
    assert (result["id"], result["outcome"], scene.numbers(result["candidates"])) == (first["id"], "range", [6, 7, 8])
    assert not {6, 7, 9} & set(scene.ran) and result["runs"] == 3 + len(scene.ran)


@pytest.mark.parametrize(("skip", "words"), [("bad", "an end"), ("bad..good", "no commit"), ("good...bad", "A..B")])
def test_a_mistaken_skip(scene, skip, words):
    assert words in scene.run("--skip", skip)["error"]


@pytest.mark.slow
def test_a_mark_stands_in_for_runs_and_the_result_says_so(scene):
    search_id = scene.run("--max-runs", 3)["id"]
    for number, verdict in ((7, "bad"), (9, "skip"), (4, "good")):
        assert in_process("mark", search_id[:5], scene.repo[number][:9], verdict).status == 0
    assert scene.numbers(in_process("status", search_id, "--json").json["candidates"]) == [5, 6, 7]

    result = scene.run()

    assert result["culprit"] == scene.repo[7] and not {4, 7, 9} & set(scene.ran)
    details = {check["name"]: check["detail"] for check in result["checks"]}
    assert details["interleaved runs"].startswith("marked bad by a person")
    assert f"{scene.repo[4][:9]} good" in details["marks"]


@pytest.mark.slow
def test_marks_that_leave_no_candidate_are_refused_and_one_can_be_taken_back(scene):
    search_id = scene.run("--max-runs", 1)["id"]

    def mark(revision, verdict):
        return in_process("mark", search_id, revision, verdict)

    assert mark(scene.repo[3], "bad").status == 0
    assert "no commit could be the cause" in mark(scene.repo[5], "good").err
    assert [mark(*words).status for words in (("bad", "good"), ("good", "bad"), ("bad~1", "fine"))] == [2, 2, 2]
    assert mark(scene.repo[3], "none").status == 0
    assert scene.run()["culprit"] == scene.repo[7]


@pytest.mark.slow
def test_a_running_search_shows_its_candidates_and_takes_up_a_mark(scene, tmp_path):
    pause = f"touch {tmp_path}/waits; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    waits = f"[ $(cat n) = 0 ] || [ $(cat n) = 12 ] || {{ {pause}; }}"
    probe = script(tmp_path / "slow.sh", f"{waits}\n[ $(cat n) != 7 ] || exit 125\n[ $(cat n) -lt 7 ]")
    running = start(*search(scene.repo, "--probe", probe, "--timeout", 500))
    try:
        wait_until((tmp_path / "waits").exists)
        search_id = in_process("status", "--json").json["searches"][0]["id"]
        status = in_process("status", search_id, "--json").json
        assert (status["state"], status["outcome"], len(status["candidates"])) == ("running", None, 12)
        assert status["seconds_to_go"] >= 0 and "to go" in in_process("report", search_id, "--markdown").out
        assert in_process("report", search_id, "--html", "page.html").status == 0
        assert "after its present run" in in_process("mark", search_id, scene.repo[7], "bad").out
    finally:
        (tmp_path / "go").touch()
    assert finish(running).json["culprit"] == scene.repo[7]


@pytest.mark.slow
def test_after_an_edit_of_the_probe_the_old_runs_are_set_aside_and_can_be_kept(scene):
    old = scene.run("--max-runs", 6)["id"]
    scene.probe.write_text(scene.probe.read_text() + "# tidied\n")
    assert scene.run("--max-runs", 1)["id"] != old
    assert f"--keep-runs {old}" in scene.done.err

    result = scene.run("--keep-runs", old)

    assert (result["culprit"], result["runs"], result["reused_runs"]) == (scene.repo[7], 1 + len(scene.ran), 6)
    assert (scene.run("--keep-runs", old)["runs"], scene.ran) == (result["runs"] + 2, [6, 7])
    assert "isn't this search" in scene.run("--keep-runs", old, "--any-failure")["error"]


def test_logs_are_listed_and_printed(scene):
    search_id = scene.run("--max-runs", 2)["id"]
    assert "ValueError: too large" in in_process("logs", search_id).out
    printed = in_process("logs", search_id, "bad").out
    assert "at 12" in printed and "at 0" not in printed
    assert "at 0" in in_process("logs", search_id, scene.repo[0][:7]).out
    assert "hasn't tested" in in_process("logs", search_id, "bad~1").err


@pytest.mark.parametrize(
    ("middle", "flags", "outcome"),
    [
        (f"{CRASH}; exit 0", [], "the probe exited with 0, but ended with: KeyError: 'k'"),
        ("echo 'KeyError: old'; exit 1", ["--tolerate", "KeyError"], "passes"),
    ],
)
def test_logs_agree_with_the_result_and_not_with_the_exit_status(scene, middle, flags, outcome):
    ends = "0) echo done;; 12) echo 'ValueError: x'; exit 1;;"
    script(scene.probe, f"case $(cat n) in {ends} *) {middle};; esac")
    search_id = scene.run("--max-runs", 4, *flags)["id"]

    rows = in_process("logs", search_id, "--json").json["logs"]

    found = {scene.repo.number(row["commit"]): row["outcome"] for row in rows}
    assert (found.pop(0), found.pop(12)) == ("passes", "ValueError: x")
    assert set(found.values()) == {outcome}


@pytest.mark.slow
def test_a_shell_has_the_commits_files_and_build_and_exits_as_its_command_does(scene, tmp_path):
    (tmp_path / "bisectbot.yaml").write_text("build: {command: '[ $(cat n) != 4 ] && cp n out'}\nenv: {WHO: me}")

    def shell(revision, *words):
        return bisectbot("shell", revision, "--repo", scene.repo.path, *words, cwd=tmp_path)

    done = shell("good", "--", "sh", "-c", "echo $(cat out) $WHO $BISECTBOT_COMMIT; exit 7")
    assert (done.status, done.out) == (7, f"0 me {scene.repo[0]}\n")
    interrupted = shell("good", "--", "sh", "-c", "exit 130")
    assert (interrupted.status, interrupted.err) == (130, "")
    unbuilt = shell(scene.repo[4], "--", "true")
    assert unbuilt.status == 125 and "the build failed" in unbuilt.err
