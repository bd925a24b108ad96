"""Search a batch of failing tests together.

Each run holds all of them. One test leads an ordinary search, and those that went as it did in every
run share its result. Then the next test that is left leads, and finds those runs in the run log.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..ci.batches import Batch, Target
from ..ci.comparing import is_like, judge_for, starts_red, went_alike
from ..ci.ids import file_of, function_of, holds
from ..ci.machine_faults import asks_for_a_gpu
from ..ci.placing import workload_of
from ..engine.one_test import narrowed, outcome_of
from ..logparse.causes import failures_of
from ..model.ci import Group, SetAside
from ..model.failures import Error
from ..model.observations import JournalEntry, Observation
from ..model.request import Workload
from ..model.results import Result
from ..stats.minimise import minimise
from ..stats.model import Ending, Verdict
from ..text import listed

# The first so many runs of a workload at a commit. They are made if they haven't been.
Look = Callable[[Workload, str, int], list[Observation]]
# The search of a batch's workload that follows one test, and all of its runs.
Search = Callable[[Batch, Workload, Target], tuple[Result, list[JournalEntry]]]

_MOST_TOGETHER = 12  # beyond that, one case of each test function stands for its others
_RUNS_FOR_SIBLINGS = 3  # at the culprit, and at its parent
_MOST_MINIMISED = 500  # tests that ran before; of more, only the files are narrowed down


class BatchSearch:
    """It fills `groups` and `set_aside` step by step, so that whatever the budget allowed is kept."""

    def __init__(self, look: Look, search: Search) -> None:
        self._look = look
        self._search = search
        self.groups: list[Group] = []
        self.set_aside: list[SetAside] = []
        self.waiting: list[Target] = []  # neither of those yet

    def settle(self, batch: Batch) -> None:
        failing, passing = self._reproduce(batch)
        for tests, seen in failing:
            self._search_many(batch.of(tests), seen)
        alone = []
        for test in passing:
            if company := self._company(batch, test):
                noted = replace(test, notes=(*test.notes, _fails_after(test, company)))
                self._search_together(replace(batch.of([noted]), company=company))
            else:
                alone.append(test)
        if alone:  # they may fail now and then, which a search allows for
            self._search_together(batch.of(alone))

    def put_aside(self, tests: Sequence[Target], reason: str) -> None:
        self.set_aside += [SetAside(test=test.name, reason=reason, job=test.job) for test in tests]
        self._done(tests)

    def _done(self, tests: Sequence[Target]) -> None:
        ended = {(test.job, test.id) for test in tests}
        self.waiting = [test for test in self.waiting if (test.job, test.id) not in ended]

    def _reproduce(self, batch: Batch) -> tuple[list[tuple[list[Target], Observation]], list[Target]]:
        """Those that fail at the bad end as in CI, by the run that showed it, and those that pass."""
        failing, passing, left = [], [], list(batch.tests)
        while left:
            (seen,) = self._look(_workload(batch.of(left)), batch.bad, 1)
            tests, failed, unreached = self._expanded(left, seen), [], []
            for test in tests:
                own, outcome = narrowed(seen, test.id), outcome_of(test.id, seen)
                if outcome == "skipped":
                    self.put_aside([test], _SKIPPED if "gpu" in seen.machine else _SKIPPED_WITHOUT_A_GPU)
                elif own.passed:
                    passing.append(test)
                elif own.untestable and outcome == "not collected":
                    unreached.append(test)
                elif own.untestable:
                    self.put_aside([test], f"It can't be tested here: {own.untestable}")
                elif _asks_for_a_gpu(own.errors) and not _asks_for_a_gpu(test.errors):
                    self.put_aside([test], f"It needs a GPU that this machine lacks: {_cause(own)}")
                elif is_like(test.errors, own.errors):
                    failed.append(test)
                else:
                    self.put_aside([test], f"It fails here in another way than in CI: {_cause(own)}")
            if failed:
                failing.append((failed, seen))
            # After a test that ends pytest, the rest get a run of their own.
            if len(unreached) == len(tests):
                self.put_aside(unreached, f"It can't be tested here: {seen.untestable or _cause(seen)}")
                break
            left = unreached
        return failing, passing

    def _expanded(self, tests: Sequence[Target], seen: Observation) -> list[Target]:
        """A file, a folder or a function stands for those of its tests that fail."""
        found: dict[str, Target] = {}
        for test in tests:
            ran = [one for one in seen.tests.by_test if holds(test.id, one)] if seen.tests else []
            if test.is_exact or not ran or not seen.tests:
                found.setdefault(test.id, test)
                continue
            failed = [one for one in ran if seen.tests.outcome(one) == "failed"]
            if not failed and ran != [test.id]:
                self.put_aside([test], f"None of its {len(ran):,} tests fails here. Name the one that fails in CI.")
                continue
            start = test.name.removesuffix(test.id) if test.name.endswith(test.id) else ""
            self._done([test])
            for one in failed or ran:
                self.waiting.append(found.setdefault(one, replace(test, name=start + one, id=one, is_exact=True)))
        return list(found.values())

    def _search_many(self, batch: Batch, at_bad: Observation) -> None:
        """Hundreds of cases of one function would make every run long, and mostly have one culprit."""
        left = list(batch.tests)
        while len(left) > _MOST_TOGETHER:
            families: dict[object, list[Target]] = {}
            for test in left:
                cause = failures_of(narrowed(at_bad, test.id))[0].cause
                families.setdefault((function_of(test.id), cause.kind), []).append(test)
            before = len(self.groups)
            self._search_together(batch.of([family[0] for family in families.values()]))
            siblings = {family[0].name: family[1:] for family in families.values()}
            left = [test for family in siblings.values() for test in family]
            count = len(left)
            for group in self.groups[before:]:
                related = [test for name in group.tests for test in siblings.get(name, ())]
                confirmed = self._confirm(batch.of(related), group.result, at_bad) if related else []
                left = [test for test in left if test not in confirmed]
            if len(left) == count:
                break
        if left:
            self._search_together(batch.of(left))

    def _confirm(self, batch: Batch, result: Result, at_bad: Observation) -> list[Target]:
        """Those that always fail at the culprit as at the bad end, and never at its parent."""
        if not result.culprit or result.patches:
            return []
        tests = list(batch.tests)
        expectations = {result.culprit: Verdict.FAIL} | dict.fromkeys(result.parents, Verdict.PASS)
        for count in range(1, _RUNS_FOR_SIBLINGS + 1):
            for commit, expected in expectations.items():
                if not tests:
                    return []
                seen = self._look(_workload(batch), commit, count)[-1]
                ran = [test for test in tests if outcome_of(test.id, seen) != "skipped"]
                tests = [one for one in ran if judge_for(one.id, [at_bad]).verdict(narrowed(seen, one.id)) is expected]
        if tests:
            self._add(tests, result)
        return tests

    def _search_together(self, batch: Batch) -> None:
        workload, left = _workload(batch), list(batch.tests)
        while left:
            leader, *others = left
            result, entries = self._search(batch, workload, leader)
            comparable = [test for test in others if result.culprit or test.good == leader.good]
            tests = [leader, *(test for test in comparable if went_alike(leader.id, test.id, result, entries))]
            left = [test for test in left if test not in tests]
            was_cut_off = any(_was_cut_off(leader, entry.observation) for entry in entries)
            if not result.culprit and was_cut_off and len(tests) < len(batch.tests):
                self._search_together(batch.of(tests))
            elif starts_red(leader.id, result, entries) and not batch.test_from:
                self._look_behind(batch.of(tests), result)
            elif reason := _why_set_aside(result):
                self.put_aside(tests, reason)
            else:
                self._add(tests, result)

    def _look_behind(self, batch: Batch, result: Result) -> None:
        """The commit may only have renamed or switched on a test for a bug that came earlier."""
        culprit = str(result.culprit)
        pinned = replace(batch, bad=culprit, test_from=culprit)
        (at_culprit,) = self._look(_workload(pinned), culprit, 1)

        def verdict(test: Target, commit: str) -> Verdict:
            (seen,) = self._look(_workload(pinned), commit, 1)
            if outcome_of(test.id, seen) == "skipped":
                return Verdict.UNTESTABLE
            return judge_for(test.id, [at_culprit]).verdict(narrowed(seen, test.id))

        older = [test for test in batch.tests if verdict(test, result.parents[0]) is Verdict.FAIL]
        regressed = [test for test in older if verdict(test, result.good) is Verdict.PASS]
        if new := [test for test in batch.tests if test not in regressed]:
            self._add(new, result, f"{culprit[:9]} added the test or switched it on, and it has failed from the start.")
        if regressed:
            note = f"The test came with {culprit[:9]}, so the commits before that ran its copy."
            noted = [replace(test, good=result.good, notes=(*test.notes, note)) for test in regressed]
            self._search_together(pinned.of(noted))

    def _company(self, batch: Batch, test: Target) -> tuple[str, ...]:
        """What must run before the test for it to fail. Empty if nothing that CI ran before it has that effect."""
        file = file_of(test.id)

        def runs(others: Sequence[str], count: int = 1) -> list[Observation]:
            # With its whole file, the run serves that file's other tests too.
            selectors = others if file in others else [*others, test.selector]
            return self._look(workload_of(batch.setting, selectors), batch.bad, count)

        def fails(others: Sequence[str], count: int = 1) -> bool:
            own = narrowed(runs(others, count)[-1], test.id)
            return own.failed and is_like(test.errors, own.errors)

        def fails_with(candidates: Sequence[str], last: Sequence[str], chosen: frozenset[str]) -> bool:
            return fails([*(one for one in candidates if one in chosen), *last])

        files = list(test.files_before)
        if "::" not in test.id or not (fails([file]) or (files and fails([*files, file]))):
            return ()
        files = [*minimise([files], partial(fails_with, files, [file])), file]
        ran = runs(files)[0].tests
        others = [one for name in files for one in (ran.by_test if ran else ()) if holds(name, one) and one != test.id]
        company = files
        if 0 < len(others) <= _MOST_MINIMISED and fails(others):
            company = minimise([others], partial(fails_with, others, []))
        # A test that fails now and then would seem to depend on whatever ran with it.
        return tuple(company) if company and fails(company, 2) and not fails([], 2) else ()

    def _add(self, tests: Sequence[Target], result: Result, *notes: str) -> None:
        self.groups.append(
            Group(
                tests=tuple(test.name for test in tests),
                result=result,
                jobs=tuple(dict.fromkeys(test.job for test in tests)),
                notes=tuple(dict.fromkeys([*notes, *(note for test in tests for note in test.notes)])),
            )
        )
        self._done(tests)


_SKIPPED = "It is skipped here, or this commit has no such case."
_SKIPPED_WITHOUT_A_GPU = f"{_SKIPPED} It may need a GPU, and the run had none."


def _workload(batch: Batch) -> Workload:
    return workload_of(batch.setting, [*batch.company, *(test.selector for test in batch.tests)], batch.test_from)


def _fails_after(test: Target, company: Sequence[str]) -> str:
    others = [f"`{one}`" for one in company if one != file_of(test.id)]
    return f"`{test.name}` fails only after {listed(others) or 'the others of its file'}."


def _asks_for_a_gpu(errors: Sequence[Error]) -> bool:
    return asks_for_a_gpu("\n".join(error.line for error in errors))


def _cause(seen: Observation) -> str:
    return "`" + failures_of(seen)[0].cause.line.replace("`", "'") + "`"


def _was_cut_off(test: Target, seen: Observation) -> bool:
    """By another test, in which pytest died or hung."""
    return bool(seen.tests and seen.tests.that("failed")) and outcome_of(test.id, seen) == "not collected"


def _why_set_aside(result: Result) -> str | None:
    def verdicts(commit: str) -> list[str]:
        return [run.verdict for run in result.own_runs if run.commit == commit]

    good, bad = verdicts(result.good), verdicts(result.bad)
    at_good = f"{good.count('fail')} of {len(good)} at the good end, {result.label(result.good)}"
    at_bad = f"{bad.count('fail')} of {len(bad)} at {result.label(result.bad)}"
    if result.outcome == "not_reproduced":
        return f"Flaky, or particular to CI's machine: here it fails {at_bad}."
    if result.ending == Ending.TOO_RARE:
        return f"Flaky: here it fails {at_bad}, which is too rare to follow."
    if result.outcome == "good_fails":
        if "pass" in good:
            return f"Flaky: here it fails {at_bad}, and {at_good}."
        return f"Red before: here it also fails {at_good}."
    if result.ending == Ending.END_UNTESTABLE and good and set(good) == {"other"}:
        detail = next(run.detail for run in result.own_runs if run.commit == result.good).replace("`", "'")
        return f"Red before: at the good end, {result.label(result.good)}, it fails in another way: `{detail}`"
    return None
