"""What else fails at the bad end, and failures that belong to no commit."""

import pytest

from bisectbot.commands.run import bisect
from bisectbot.errors import MachineFault
from bisectbot.logparse.junit import Case, outcomes_of
from bisectbot.logparse.output import errors_in
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from bisectbot.reports.as_json import result_json
from bisectbot.reports.html import result_html
from bisectbot.reports.markdown import result_markdown
from support.inside import context
from support.pretending import BUG, OTHER, PASS, Pretend
from support.repositories import line

SECRET = "hf_" + "a1B2" * 9


def search(repo, runner, **options):
    request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), **options)
    return bisect(request, context(open_executor=runner))


def test_only_the_tests_that_another_commit_broke_are_listed(tmp_path):
    breaks = {"a": 3, "b": 3, "c": 6}
    repo = line(tmp_path / "repo", 8, lambda number: {name: "x" for name, at in breaks.items() if number >= at})

    def outcome(commit, _):
        files = runner.repository.git("ls-tree", "--name-only", commit).split()
        error = f"E   KeyError: {SECRET}"
        cases = [Case(f"t.py::{name}", "failed" if name in files else "passed", output=error) for name in breaks]
        errors = errors_in("", cases)
        facts = {"status": int(bool(errors)), "errors": errors, "tests": outcomes_of(cases)}
        return Observation(commit=commit, probe_log="probe.log", **facts)

    runner = Pretend(outcome)
    result = search(repo, runner)

    assert result.culprit == repo[3]
    assert result.other_failures == (f"t.py::c: KeyError: {SECRET}",)
    for shown in (str(result_json(result)["other_failures"]), result_markdown(result), result_html(result)):
        assert "t.py::c: KeyError" in shown
        assert SECRET not in shown


def test_a_bad_end_that_dies_under_a_metric_is_told_of_no_metric(tmp_path):
    repo = line(tmp_path / "repo", 2)
    result = search(repo, Pretend(lambda commit, _: BUG if commit == repo[2] else 1.0), metric="latency")

    assert "--no-metric" in result.advice[0]


def test_an_outage_in_any_words_stops_the_search_and_leaves_no_trace(tmp_path):
    repo = line(tmp_path / "repo", 30)
    broken = {repo[number] for number in range(17, 31)}

    def as_it_is(commit, _):
        return BUG if commit in broken else PASS

    down = Pretend(lambda commit, spec: OTHER if len(down.calls) > 4 else as_it_is(commit, spec))
    with pytest.raises(MachineFault, match="even at a commit that worked before"):
        search(repo, down)
    assert len(down.calls) <= 12

    result = search(repo, Pretend(as_it_is))
    assert (result.culprit, result.stretches) == (repo[17], ())
