"""What every command gets from the one loop: several jobs at once, stored runs, and a runner that is closed."""

import json
import threading
from pathlib import Path

import pytest

from bisectbot.commands.check import check_commit
from bisectbot.commands.env import find_cause
from bisectbot.commands.parts import open_loop, open_parts
from bisectbot.commands.run import bisect
from bisectbot.engine.linear_space import Arm, LinearSpace
from bisectbot.engine.searching import search
from bisectbot.errors import Cancelled
from bisectbot.model.request import EnvRequest, Request, Setup
from bisectbot.model.variants import Settings
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.inside import context
from support.pretending import BUG, PASS, Pretend
from support.repositories import line
from support.watching import Branch


@pytest.fixture
def repo(tmp_path):
    return line(tmp_path / "repo", 8)


def meeting(outcome, from_call):
    """Two of the calls return only once both are under way."""
    both, calls = threading.Barrier(2), iter(range(1, 1000))

    def meet(commit, assignment):
        if next(calls) in (from_call, from_call + 1):
            both.wait(60)
        return outcome(commit, assignment)

    return Pretend(meet)


def test_check_runs_side_by_side_once_its_build_is_there(repo):
    runner, setup = meeting(lambda *_: BUG, 2), Setup(command=("true",), repo=str(repo.path), jobs=2)
    assert check_commit(setup, "bad", 3, context(open_executor=runner)).count("fail") == 3 == len(runner.calls)


def test_an_interrupted_check_goes_on_and_a_finished_one_starts_anew(repo):
    setup = Setup(command=("true",), repo=str(repo.path))
    stopped = context(open_executor=Pretend(lambda *_: stopped.cancel.set() or PASS))
    with pytest.raises(Cancelled):
        check_commit(setup, "bad", 3, stopped)
    for new_runs in (2, 3):
        runner = Pretend(lambda *_: PASS)
        assert (len(check_commit(setup, "bad", 3, context(open_executor=runner)).runs), len(runner.calls)) == (
            3,
            new_runs,
        )


def test_env_runs_side_by_side_and_stores_what_each_run_had(repo):
    Path("good").write_text("{}")
    Path("bad").write_text(json.dumps({"env": dict.fromkeys("ABC", "1")}))
    runner = meeting(lambda _, own: BUG if "B" in own.config.env else PASS, 6)
    request = EnvRequest(rev="bad", good="good", bad="bad", command=("true",), repo=str(repo.path), jobs=2)

    result = find_cause(request, context(open_executor=runner))

    assert [cause.name for cause in result.causes] == ["B"] and 0.99 < result.confidence < 1
    runs = [entry for entry in Store(Home.default()).runs.entries(result.id) if entry.purpose.is_a_run]
    assert {"B" in entry.variant.settings.env for entry in runs if entry.observation.failed} == {True}
    assert runner.closed == 1


def test_a_search_closes_its_runner_also_when_it_is_stopped(repo):
    runner = Pretend(lambda *_: stopped.cancel.set() or PASS)
    stopped = context(open_executor=runner)
    with pytest.raises(Cancelled):
        bisect(Request(good="good", bad="bad", command=("true",), repo=str(repo.path)), stopped)
    assert runner.closed == 1


def test_an_interrupted_tick_of_the_watch_goes_on_from_its_stored_runs(tmp_path):
    branch = Branch(tmp_path)
    branch.without_processes()
    observe = branch.runner.outcome

    def stops_at_the_third(commit, assignment):
        if len(branch.runs) == 2:
            branch.runner.outcome = observe
            raise KeyboardInterrupt
        return observe(commit, assignment)

    branch.runner.outcome = stops_at_the_third
    assert branch.command().status == 130
    assert (branch.tick(), len(branch.runs)) == ([("good", None)], 3)


def test_a_space_of_values_needs_nothing_but_its_variants(repo):
    """As docs/architecture.md shows it."""
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path))
    runner = Pretend(lambda _, own: BUG if int(own.config.env["N"]) >= 41 else PASS)
    with (
        open_parts(request, context(open_executor=runner), ["bad"]) as parts,
        open_loop(parts, "N", "N", "") as loop,
    ):
        plain = parts.variant(repo[8])
        arms = [Arm(f"N={n}", plain.but(settings=Settings(env={"N": str(n)}))) for n in range(64)]
        _, conclusion = search(LinearSpace(parts.rules, arms, series="values of N", stage="searching N"), loop)
    assert conclusion.nodes == (41,)
