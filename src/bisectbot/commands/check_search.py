"""`check --search`: which revisions have the failure that a search followed."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..bisect.changes import Change, change_of_pull, patched, read_change
from ..bisect.space import CommitSpace
from ..engine.linear_space import Arm
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.space import Evidence
from ..engine.trials import Trials
from ..errors import MachineFault, Mistake
from ..explaining.culprit import Culprit
from ..history.pull_requests import Revision, note_if_behind
from ..history.repository import Repository
from ..model.checked import Checked, CheckTable
from ..model.request import Workload, part_of
from ..model.results import Result
from ..model.variants import Variant
from ..store.ci_results import ci_results
from ..store.store import Store
from ..text import digest, listed
from .check import OUT_OF_BUDGET, CheckRequest, finished, is_ancestor, revisions_of, untested, with_changes
from .parts import Context, Parts, open_loop
from .reopening import reopen


def searches_in(store: Store, search_id: str) -> list[Result]:
    """The search's result or, for a `ci`, that of each of its groups. All of them have seen a failure."""
    search = store.search(search_id)
    whole = ci_results(store).get(search.id)
    results = [group.result for group in whole.groups] if whole else [search.result] if search.result else []
    if not results:
        raise Mistake(f"Search {search.id} has no result to check against. See `bisectbot status {search.id}`.")
    failed = [result for result in results if result.failure or (result.metric and result.outcome != "not_reproduced")]
    if not failed:
        raise Mistake(f"Search {search.id} saw no failure, so there is none to look for. Give `check` the probe.")
    return failed


def require_its_repository(search_id: str, repo: str | None, context: Context) -> None:
    own = searches_in(Store(context.home), search_id)[0].repository
    if repo and Repository(repo, context.home.cache).name != own:
        raise Mistake(f"Search {search_id} was made in {own}, so --repo can't name another repository.")


def check_against(
    search_id: str,
    request: CheckRequest,
    context: Context,
    test_from: str | None = None,
    revisions: Sequence[Revision] = (),
    **changes: Any,
) -> CheckTable:
    """Runs are taken from the run log where it has them, so an interrupted check goes on where it was.

    `revisions` stand in for the request's, if the caller has settled them already.
    """
    results = searches_in(Store(context.home), search_id)
    if len(results) > 1:
        choices = ", ".join(f"{result.id} ({result.label(result.culprit or result.bad)})" for result in results)
        raise Mistake(f"{search_id} followed several failures. Give the search of one: {choices}.")
    if not (request.revisions or request.releases or request.patch):
        raise Mistake("Give a revision to test, or --releases, or a --patch for the search's bad end.")
    with reopen(results[0].id, context, True, **changes) as (search, parts, space):
        result, repository = results[0], parts.repository
        if not revisions:
            revisions = revisions_of(request, repository) or [Revision("the bad end", result.bad)]
            for revision in revisions[: len(request.revisions)]:
                note_if_behind(repository, revision)
        patches = [read_change(repository, text, context.folder) for text in request.patch]
        key = digest("check", result.id, [(one.commit, one.base) for one in revisions])
        title = f"the failure of {result.id} at {listed(one.text for one in revisions)}"
        anew = not context.is_isolated  # or else only the same check has the earlier runs
        command = request.command_line(["--search", result.id])
        with open_loop(parts, key, title, command, anew, request.max_runs, request.max_time) as loop:
            loop.journal.begin(f"looking for {title}; {parts.builds.recipe.name}")
            loop.journal.follow(result.id)
            checker = _Checker(parts, space, loop, result, test_from)
            if result.metric and time.time() - search.updated > parts.scopes.max_age:
                checker.require_the_same_levels()
            rows = [checker.row(revision, patches) for revision in revisions]
            table = CheckTable(id=loop.journal.id, rows=rows, logs="", search=result, complete=checker.complete)
            return finished(loop.journal, table)


class _Checker:
    def __init__(self, parts: Parts, space: CommitSpace, loop: Loop, result: Result, test_from: str | None) -> None:
        self._parts, self._space, self._journal, self._result = parts, space, loop.journal, result
        self._test = parts.rules.criterion.follow_test
        self.complete = True
        if result.culprit:  # its pair shows best how often the failure comes
            self._trials = Culprit(loop, space, result).trials
        else:
            evidence = Evidence(space, loop.journal.entries)
            self._trials = Trials(loop, evidence, int(evidence.search.belief.culprit.argmax()), "")
        self._trials.stage = "testing {arm}"
        # A stand-in's numbers lie on a scale of their own, so a metric is measured as the search did.
        self._base = space.base if result.metric else parts.variant("")
        if test_from:
            self._base = self._with_tests_from(self._base, test_from)

    def require_the_same_levels(self) -> None:
        """A machine's speed drifts, and the search's levels would then say nothing."""
        good, bad = self._trials.space.reference()
        try:
            confidence, at_bad, at_good = self._trials.differ(
                Arm("the bad side again", bad), Arm("the good side", good)
            )
        except OutOfBudgetError:
            raise Mistake("The budget ran out while the search's two levels were measured again.") from None
        if not confidence:
            raise MachineFault(
                f"This machine no longer measures what search {self._result.id} did: its good side {at_good}, "
                f"and its bad side {at_bad}. Search again with --fresh."
            )

    def row(self, revision: Revision, patches: list[Change]) -> Checked:
        row = self._checked(revision, patches)
        if not revision.base:
            return row
        row = row.but(base=self._checked(Revision(revision.base, revision.base), []))
        result, repository = self._result, self._parts.repository
        is_older = not is_ancestor(repository, result.after or result.bad, revision.base)
        if is_older and row.base and row.base.verdict != "bad":  # then its own verdict says nothing
            change = change_of_pull(repository, revision)
            row = row.but(at_bad_end=self._checked(Revision(result.bad, result.bad), [change, *patches]))
        return row

    def _checked(self, revision: Revision, patches: list[Change]) -> Checked:
        repository = self._parts.repository
        plain = patched(repository, self._base.but(source=revision.commit), self._space.carried)
        variant = with_changes(repository, plain, patches)
        if isinstance(variant, str):
            return untested(self._journal, revision, variant)
        try:
            row = self._tested(revision, variant)
            if self._test and self._was_skipped(variant) and not variant.workload:
                # A release may be older than the test, and a pull request may only have switched it off.
                variant = self._with_tests_from(variant, self._result.bad)
                row = self._tested(revision, variant)
                row = row.but(tally=f"{row.tally} (with the bad end's test, since it lacks or skips its own)")
        except OutOfBudgetError:
            self.complete = False
            return untested(self._journal, revision, OUT_OF_BUDGET)
        if self._test and self._was_skipped(variant):
            return row.but(verdict="untestable", tally=f"the test didn't run: {self._test} was skipped")
        if self._test and row.verdict == "good" and (still := self._others_that_fail(variant)):
            return row.but(verdict="bad", tally=f"passes {self._test}", failure=f"{listed(still)} failed")
        return row

    def _tested(self, revision: Revision, variant: Variant) -> Checked:
        self._parts.builds.check(variant, [variant.commit])
        found = self._trials.state_of(Arm(revision.text, variant))
        judge = self._trials.judge()
        entries = [entry for entry in self._journal.entries if entry.variant == variant and entry.purpose.is_a_run]
        runs = list(map(judge.run, entries))
        wanted = "fail" if found.broken else "other"
        return Checked(
            rev=revision.text,
            commit=self._journal.commit(revision.commit),
            verdict="untestable" if found.broken is None else "bad" if found.broken else "good",
            tally=found.why_not if found.broken is None else found.tally,
            runs=runs,
            failure=next((run.detail for run in runs if run.verdict == wanted and run.detail), None),
            patches=[patch.name for patch in variant.patches],
            machine=found.last.machine if found.last else {},
            repairs=found.last.repairs if found.last else (),
        )

    def _with_tests_from(self, variant: Variant, revision: str) -> Variant:
        workload = variant.workload or part_of(self._space.request, Workload)
        return variant.but(workload=replace(workload, test_from=revision))

    def _was_skipped(self, variant: Variant) -> bool:
        return any(entry.observation.skips for entry in self._journal.entries if entry.variant == variant)

    def _others_that_fail(self, variant: Variant) -> list[str]:
        """Of the tests that the culprit broke along with the followed one."""
        result, log = self._result, self._parts.store.runs
        # The journal's own copies show only the followed test.
        runs = [entry for one in (result.id, self._journal.id) for entry in log.entries(one)]

        def failed_at(commit: str | None) -> list[frozenset[str]]:
            own = (entry.observation.tests for entry in runs if entry.variant.commit == commit)
            return [tests.that("failed") for tests in own if tests]

        here, at_culprit = failed_at(variant.commit), failed_at(result.culprit)
        if not here or not at_culprit:
            return []
        before = (tests for parent in result.parents for tests in failed_at(parent))
        return sorted(frozenset.intersection(*here, *at_culprit).difference(*before))
