"""A commit that is slower than the limit doesn't hang. The runs are pretended, so nothing is waited for."""

import math

import pytest

from bisectbot.commands.run import bisect
from bisectbot.model.observations import Observation
from bisectbot.model.request import Request
from support.inside import context
from support.pretending import Pretend
from support.repositories import line


@pytest.fixture
def find(tmp_path):
    repo = line(tmp_path / "repo", 20)

    def find(seconds_from, **options):
        """`seconds_from` gives a run's time from each of some commits on. The usual limit is 10 s."""

        def outcome(commit, _):
            number = repo.number(runner.job.variant.source)
            seconds = [0.5, *(own for first, own in seconds_from.items() if first <= number)][-1]
            limit = runner.job.timeout
            return Observation(commit=commit, timed_out=seconds > limit, seconds=min(seconds, limit), probe_log="log")

        runner = Pretend(outcome)
        request = Request(good="good", bad="bad", command=("true",), repo=str(repo.path), **options)
        result = bisect(request, context(open_executor=runner))
        return result.culprit and repo.number(result.culprit), {check.name: check.state for check in result.checks}

    return find


def test_a_hang_is_confirmed_under_a_longer_limit(find):
    culprit, checks = find({6: math.inf})
    assert (culprit, checks["a longer limit"]) == (6, "confirmed")


@pytest.mark.slow
@pytest.mark.parametrize("timeout", [None, 10])
def test_slow_commits_before_the_hang_are_not_blamed(find, timeout):
    assert find({4: 14, 9: 45, 15: math.inf}, timeout=timeout)[0] == 15


@pytest.mark.slow
def test_a_bad_end_that_is_only_slow_names_a_commit_only_for_a_limit_that_was_asked_for(find):
    assert find({6: 14}) == (None, {"interleaved runs": "confirmed", "a longer limit": "contradicted"})
    assert find({6: 14}, timeout=10)[0] == 6
