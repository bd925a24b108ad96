"""A run is made once, and every search that can use it does."""

import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from bisectbot.commands.check import CheckRequest, check_revisions
from bisectbot.commands.run import bisect
from bisectbot.errors import Cancelled
from bisectbot.executors.executor import Executor, JobState
from bisectbot.executors.machine import Machine
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request, Setup
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.inside import context, in_process
from support.pretending import BUG, PASS, SKIP, Pretend
from support.repositories import line

PROBE = ("true",)


class Scene:
    def __init__(self, folder, size, culprit):
        self.repo = line(folder / "repo", size)
        self.culprit = self.repo[culprit]
        self.failing = {self.repo[number] for number in range(culprit, size + 1)}
        self.pretend = Pretend(lambda commit, _: BUG if commit in self.failing else PASS)

    def request(self, **options):
        return Request(**{"repo": str(self.repo.path), "command": PROBE, "good": "good", "bad": "bad", **options})

    def search(self, **options):
        self.pretend.calls.clear()
        result = bisect(self.request(**options), context(open_executor=self.pretend))
        assert result.probe_runs >= len(self.pretend.calls)
        return result

    def check(self, revision):
        setup = Setup(repo=str(self.repo.path), command=PROBE)
        return check_revisions(setup, CheckRequest((revision,)), context(open_executor=self.pretend))


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, 12, 7)


@pytest.mark.slow
def test_moving_the_bad_end_repeats_little_but_the_proof(tmp_path):
    scene = Scene(tmp_path, 400, 137)
    first, second = scene.search(), scene.search(bad="bad~1")

    assert first.culprit == second.culprit == scene.culprit and first.id != second.id
    assert second.probe_runs <= 0.6 * first.probe_runs
    proof = [run for run in second.runs if run.phase == "proof"]
    assert len(proof) >= 4 and not any(run.reused for run in proof)


def test_a_search_uses_what_check_has_run(scene):
    checked = [scene.check("good"), scene.check("bad")]

    result = scene.search()

    assert (result.culprit, result.reused_runs) == (scene.culprit, 2)
    assert scene.repo[0] not in scene.pretend.calls
    logs = [run.probe_log for run in result.runs if run.reused]
    assert logs == [f"../{one.id}/probe.log" for one in checked]


@pytest.mark.parametrize("change", [{"fresh": True}, {"timeout": 5.0}, {"params": {"a": "b"}}, {"bad_if": "Error"}])
def test_no_run_is_used_that_could_have_gone_otherwise(scene, change):
    scene.check("good")
    assert scene.search(**change, max_runs=1).reused_runs == 0


def test_fresh_also_keeps_later_searches_from_the_old_runs(scene):
    scene.check("bad~1")
    scene.search(fresh=True, max_runs=1)
    assert [run.commit for run in scene.search(bad="bad~1", max_runs=1).runs if run.reused] == [scene.repo[0]]


def test_an_old_run_and_one_without_a_verdict_are_made_again(scene):
    scene.check("good")
    with closing(sqlite3.connect(Store(Home.default()).path)) as db, db:
        db.execute("UPDATE runs SET ended = ended - 8 * 86400")
    outcome, scene.pretend.outcome = scene.pretend.outcome, lambda *_: SKIP
    scene.check("bad")
    scene.pretend.outcome = outcome

    assert scene.search().reused_runs == 0


@pytest.mark.slow
def test_a_probe_that_keeps_state_shares_no_runs(scene):
    command = ("sh", "-c", 'cmp out "$BISECTBOT_PROBE_STATE/first"')
    scene.search(command=command)
    assert scene.search(command=command, bad="bad~1").reused_runs == 0


def test_an_exported_variable_starts_a_new_search_and_another_terminal_does_not(scene, monkeypatch):
    first = scene.search(max_runs=3)
    for name in ("SSH_CONNECTION", "TMUX_PANE", "SHLVL", "OLDPWD", "HF_TOKEN"):
        monkeypatch.setenv(name, "another")
    assert scene.search(max_runs=3).id == first.id

    monkeypatch.setenv("MODEL", "another")
    here = context(open_executor=scene.pretend)
    second = bisect(scene.request(max_runs=3), here)

    assert (second.id != first.id, second.reused_runs) == (True, 0)
    assert any(f"The shell's MODEL has changed since search {first.id}" in text for text in here.listener.heard)


def test_an_option_that_says_what_to_test_is_given_once(scene):
    done = in_process("run", "--good", "a", "--bad", "b", "--probe", "one", "--probe", "two")
    assert (done.status, "--probe is given twice" in done.err) == (2, True)


class Killed(BaseException):
    pass


class Queue(Executor):
    """Its jobs outlive the driver, as a batch system's do."""

    def __init__(self, failing):
        self.failing, self.jobs_by_ticket, self.dead = failing, {}, False
        self.dies_at = 4

    def __call__(self, spec, repository, commits, cache, notice, cancel):
        super().__init__(Machine(spec, repository, commits[-1], cache, notice), spec.jobs)
        return self

    def submit(self, submission):
        ticket = str(len(self.jobs_by_ticket))
        self.jobs_by_ticket[ticket] = submission.job
        return ticket

    def poll(self, ticket):
        if len(self.jobs_by_ticket) == self.dies_at:
            raise Killed
        if ticket not in self.jobs_by_ticket:
            raise Cancelled("lost")
        commit = self.jobs_by_ticket[ticket].variant.commit
        return JobState(observation=Observation(commit=commit, status=int(commit in self.failing), probe_log="log"))

    def cancel(self, ticket):
        pass


def test_a_later_process_finds_the_jobs_of_a_killed_one(scene):
    queue = Queue(scene.failing)
    with pytest.raises(Killed):
        bisect(scene.request(), context(open_executor=queue))
    queue.dies_at = None

    result = bisect(scene.request(), context(open_executor=queue))

    assert (result.culprit, result.probe_runs) == (scene.culprit, len(queue.jobs_by_ticket))
    assert not Store(Home.default()).read("SELECT 1 FROM records WHERE topic LIKE 'tickets-%'")


def test_the_time_taken_includes_a_start_that_was_interrupted(scene):
    stop = threading.Event()

    def slow_and_stopped(*_):
        stop.wait(0.3)
        stop.set()
        raise Cancelled("Cancelled.")

    with pytest.raises(Cancelled):
        bisect(scene.request(), replace(context(open_executor=Pretend(slow_and_stopped)), cancel=stop))
    (interrupted,) = Store(Home.default()).searches()

    assert scene.search().elapsed > interrupted.seconds >= 0.3
