"""A run that merely doesn't fail isn't good. It must have done what the good end did.

curl exits with 0 on a 500, a benchmark of failed requests prints 0.00, and a skip is no failure.
A run holds only facts. Here they are set against those of the two ends, afresh each time.
Runs of earlier releases lack most of these facts, and a missing fact never counts against a run.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..logparse import replies
from ..logparse.causes import Failure
from ..logparse.log_lines import masked
from ..model.failures import Error, Rank
from ..model.observations import SKIP, Observation
from ..model.outcomes import Outcome
from ..model.request import Criterion
from ..text import figure, plural

Seen = Sequence[Observation]
_DEATHS = ("(signal)", "(timeout)")
_MORE_ERRORS = 0.25  # of all replies, beyond the good end's share
_TOO_GOOD = 50  # times better than the good end, where the work can't have been done
# Work takes time and memory, and gives a rate or a score. Only a count or a difference can be 0.
_MAY_BE_ZERO = re.compile(r"err|fail|diff|delta|drift|mismatch|leak|grow|lost|drop|miss|wrong|count|(?<![a-z])num")
_NEVER_ZERO = re.compile(
    r"latenc|time|duration|elapsed|second|throughput|speed|memory|accuracy|score|"
    r"(?<![a-z])(ttft|tpot|itl|e2el?|ms|[tqr]ps|rate|p\d\d)(?![a-z])"
)
_UNSEEN_REPLIES = (
    "the server's replies can't be seen, so an error could pass for health. Add --good-if with a pattern that "
    "every right answer matches, or let the server log its requests"
)


@dataclass(frozen=True)
class Baseline:
    criterion: Criterion
    good: Seen = ()  # the good end's runs, and the bad end's, as `with_hidden_failures` gives them
    bad: Seen = ()
    root: Failure | None = None  # the bad end's failure

    @classmethod
    def learn(cls, criterion: Criterion, at_bad: Seen, at_good: Seen) -> "Baseline":
        baseline = cls(criterion, bad=at_bad)
        baseline = replace(baseline, good=[baseline.with_hidden_failures(seen) for seen in at_good])
        return replace(baseline, bad=[baseline.with_hidden_failures(seen) for seen in at_bad])

    def with_hidden_failures(self, seen: Observation) -> Observation:
        """As it really went: failed if its client swallowed errors, and not for a banner's match."""
        if seen.untestable is not None:
            return seen
        if seen.matched_in and self._places_that_count.isdisjoint(seen.matched_in):
            seen = _without_the_match(seen)
        if seen.passed and (error := self._wrong_replies(seen)):
            expected = bool(self.criterion.expect and seen.matched_in)
            errors = (error, *seen.errors)
            return seen.but(status=1, errors=errors, value=None, readings=(), expected=expected)
        if seen.failed and self._failed_in_an_earlier_release:
            errors = tuple(error for error in seen.errors if error.kind != replies.REPLY)
            return seen if errors == seen.errors else seen.but(errors=errors)
        return seen

    def why_unproven(self, seen: Observation) -> str | None:
        """For a run without the failure: what shows that it didn't test what the ends tested."""
        why = self._test_not_passed(seen) or self._impossible_zero(seen) or self._impossible_number(seen)
        return why or self.why_cut_short(seen) or self._unseen_replies(seen)

    # Matches

    @cached_property
    def _places_that_count(self) -> set[str]:
        """The user wrote the pattern for what the bad end shows, and most likely for its answer."""
        shown = {place for seen in self.bad for place in seen.matched_in}
        if "answer" in shown and not self.criterion.expect:
            return {"answer"}
        return {"answer", "log"} if shown - {"start"} else {"answer", "log", "start"}

    # Replies

    @cached_property
    def _failed_in_an_earlier_release(self) -> bool:
        return any(seen.failed and seen.last_said is None for seen in self.bad)

    def _wrong_replies(self, seen: Observation) -> Error | None:
        if seen.replies is None:
            return None
        usual = [one.replies for one in self.good if one.passed and one.replies is not None]
        for kind, share in _shares_of_errors(seen.replies).items():
            if _is_too_many(kind, share, usual):
                status = next(status for status in seen.replies if replies.kind_of(status) == kind)
                line = f"the server answered with {replies.in_words(status)}"
                return Error(rank=Rank.MESSAGE, kind="(replies)", text=kind, line=line)
        always_answered = bool(usual) and all(map(replies.successes, usual))
        measures_replies = self.criterion.metric and seen.replies
        if (always_answered or measures_replies) and not replies.successes(seen.replies):
            line = "no request succeeded"
            return Error(rank=Rank.MESSAGE, kind="(replies)", text="none", line=line)
        return None

    def _unseen_replies(self, seen: Observation) -> str | None:
        """It matters only in a search: a single check names no commit."""
        return _UNSEEN_REPLIES if seen.replies_unseen and self.bad and not self.criterion.good_if else None

    # Tests

    @cached_property
    def _followed_tests(self) -> frozenset[str]:
        """Those that show the failure at the bad end."""
        follows_one = not (self.criterion.sought_output or self.criterion.any_failure)
        if follows_one and self.root and self.root.test:
            return frozenset([self.root.test])
        failed = _tests_that("failed", self.bad) - _tests_that("failed", self.good)
        if failed:
            return failed
        if follows_one and self.root and self.root.cause.kind not in _DEATHS:
            return frozenset()  # it is another command that fails
        return _tests_that("passed", self.bad) & self._passed_at_good  # any of them may be the one

    @cached_property
    def _passed_at_good(self) -> frozenset[str]:
        return _tests_that("passed", self.good)

    def passed_the_followed_test(self, seen: Observation) -> bool:
        if not (self.root and self.root.test and seen.tests):
            return False
        return seen.tests.outcome(self.root.test) == "passed"

    def died_in_another_test(self, seen: Observation) -> bool:
        """One crash or hang reads like any other, but the bad end's may always be in one test."""
        at_bad = {one.tests.that("failed") for one in self.bad if one.failed and one.tests}
        if not (self.root and seen.tests) or self.root.test or len(at_bad) != 1:
            return False
        (there,), here = at_bad, seen.tests.that("failed")
        return self.root.cause.kind in _DEATHS and bool(there and here) and there.isdisjoint(here)

    def _test_not_passed(self, seen: Observation) -> str | None:
        if seen.tests is None:
            if seen.last_said is not None and self._followed_tests & self._passed_at_good:
                return "the test didn't run: pytest wasn't started"
            return self._more_skipped(seen)
        for test in sorted(self._followed_tests - seen.tests.that("passed")):
            outcome = seen.tests.outcome(test)
            if outcome == "failed":
                return f"{test} failed, though the probe exited with 0" if seen.passed else None
            if outcome == "skipped":
                return f"the test didn't run: {test} was skipped"
            if outcome == "not collected" and self._good_end_has(test):
                return f"the test didn't run: {test} wasn't collected"
            old_names = self._gone_tests & seen.tests.that("skipped")
            if outcome == "not collected" and old_names:
                return f"{min(old_names)} was skipped, and may be an older name of {test}"
        return None

    def _good_end_has(self, test: str) -> bool:
        """If it hasn't, the commit that adds the test may be the one that breaks the run."""
        return any(seen.tests and seen.tests.outcome(test) != "not collected" for seen in self.good)

    @cached_property
    def _gone_tests(self) -> frozenset[str]:
        at_bad = {test for seen in self.bad if seen.tests for test in seen.tests.by_test}
        return self._passed_at_good - at_bad

    def _more_skipped(self, seen: Observation) -> str | None:
        """Other runners say only how many tests they skipped."""
        at_good = [one.skips for one in self.good if one.skips is not None]
        at_bad = [one.skips or 0 for one in self.bad]
        if seen.skips and at_good and at_bad and seen.skips > max(*at_good, *at_bad):
            return f"it skips {plural(seen.skips, 'test')}, which is more than either end does"
        return None

    # Numbers

    def _impossible_zero(self, seen: Observation) -> str | None:
        """Also at the good end, which has nothing else to be compared with."""
        bad = [one.value for one in self.bad if one.value is not None]
        if seen.value != 0 or not seen.readings or not bad or min(bad) <= 0 or self.criterion.good_if:
            return None
        reading = seen.readings[0]
        label = reading.label.lower()
        if _MAY_BE_ZERO.search(label) or not (_NEVER_ZERO.search(label) or reading.unit):
            return None
        return (
            f"it gave 0 for '{reading.label}', so it seems to have measured nothing. If that is a true value, "
            "print more digits, or add --good-if with a pattern that shows that the work was done"
        )

    def _impossible_number(self, seen: Observation) -> str | None:
        good = [one.value for one in self.good if one.value is not None]
        bad = [one.value for one in self.bad if one.value is not None]
        if seen.value is None or not (good and bad) or min(*good, *bad) <= 0:
            return None
        too_low = seen.value < min(*good, *bad) / _TOO_GOOD
        too_high = seen.value > max(good) * _TOO_GOOD and max(bad) < min(good)
        if too_low or too_high:
            return f"it gave {figure(seen.value)}, where the ends give {figure(good[0])} and {figure(bad[0])}"
        return None

    # Output

    def why_cut_short(self, seen: Observation) -> str | None:
        """A pipe or a later command hides the status of one that crashed."""
        has_shown_more = seen.tests is not None or self.criterion.good_if
        usual = [one for one in self.good if one.passed and one.last_said is not None]
        if not seen.passed or seen.last_said is None or has_shown_more or not usual:
            return None
        said = {one.last_said for one in usual}
        if seen.crash and not any(one.crash for one in usual) and not self._is_survived(seen.crash):
            got_as_far = bool(seen.last_said) and seen.last_said in said
            # If a probe prints nothing when all is well, its statuses say more, where they are known.
            if not got_as_far and (any(said) or self.criterion.bad_if or seen.failed_in_pipes is None):
                return f"the probe exited with 0, but ended with: {seen.crash}"
        known = [one.failed_in_pipes for one in usual if one.failed_in_pipes is not None]
        if known and (hidden := set(seen.failed_in_pipes or ()).difference(*known)):
            return f"the probe exited with 0, but in a pipe {min(hidden)}, unlike at the good end"
        if self.criterion.bad_if and not seen.last_said and all(said):
            return "the probe printed nothing in which to look for --bad-if, unlike at the good end"
        return None

    def _is_survived(self, line: str) -> bool:
        """Whether the bad end prints this error too, and goes on to show its failure."""
        caught = (error for seen in self.bad if seen.failed for error in seen.errors if error.caught)
        others = (error for error in caught if not self.root or error != self.root.cause)
        return any(masked(error.line) == masked(line) for error in others)


def _without_the_match(seen: Observation) -> Observation:
    errors = tuple(error for error in seen.errors if error.kind != "--bad-if")
    status = seen.status if seen.own_status is None else seen.own_status
    if status == SKIP:
        return seen.but(untestable="the probe skipped it")
    if status == 0 and any(error.kind == "--good-if" for error in errors):
        status = 1
    return seen.but(errors=errors, status=status, expected=False, matched_in=())


def _is_too_many(kind: str, share: float, at_good: Sequence[replies.Replies]) -> bool:
    if not at_good:  # with nothing to go by, a refusal may be what the client asked for
        return kind != "4xx" and share >= 0.5
    most = max(_shares_of_errors(counts).get(kind, 0.0) for counts in at_good)
    return not most or share > most + _MORE_ERRORS


def _shares_of_errors(counts: replies.Replies) -> dict[str, float]:
    errors: Counter[str] = Counter()
    for status, count in replies.errors_among(counts).items():
        errors[replies.kind_of(status)] += count
    total = errors.total() + replies.successes(counts)
    return {kind: count / total for kind, count in errors.items()}


def _tests_that(outcome: Outcome, runs: Seen) -> frozenset[str]:
    found = [seen.tests.that(outcome) for seen in runs if seen.tests]
    return frozenset().union(*found)
