"""Sort failing tests into batches, each of which one pytest can run, and set aside those that can't be searched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ..history.repository import Repository
from ..history.trees import Tree, is_test_file
from ..model.ci import SetAside
from ..model.failures import Error
from ..text import listed, plural
from .builds import RedJob
from .ids import file_of
from .logs import RedTest, cause_among
from .placing import only_collected, place, steps_by_command, steps_named, with_its_file
from .steps import Setting, Step, read_steps

MOST_TESTS = 2000


@dataclass(frozen=True)
class Target:
    """A failing test that the repository has."""

    name: str  # as CI printed it
    id: str  # as our pytest prints it
    job: str
    good: str
    errors: tuple[Error, ...] = ()  # in CI
    is_exact: bool = True  # or else it may stand for many tests
    files_before: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def selector(self) -> str:
        """What pytest is given."""
        return only_collected(self.id) if self.is_exact and "::" not in self.id else self.id


@dataclass(frozen=True)
class Batch:
    setting: Setting
    bad: str
    tests: tuple[Target, ...] = ()
    company: tuple[str, ...] = ()  # tests that must run first for these to fail
    test_from: str | None = None

    def of(self, tests: Sequence[Target]) -> "Batch":
        return replace(self, tests=tuple(tests))


@dataclass(frozen=True)
class Gpus:
    """Those of this machine."""

    count: int
    cpu_was_asked_for: bool = False  # a step for one GPU is then tried all the same: many of its tests need none

    def are_too_few_for(self, needed: int) -> bool:
        return needed > max(self.count, int(self.cpu_was_asked_for))


def sort_into_batches(
    jobs: Sequence[RedJob], repository: Repository, gpus: Gpus | None, ends: Callable[[RedJob, str], tuple[str, str]]
) -> tuple[list[Batch], list[SetAside]]:
    """`gpus` is None where a cluster has them. `ends` gives a test's good and bad commit."""

    @cache
    def pipeline(commit: str) -> tuple[Tree, list[Step]]:
        tree = Tree(repository, commit)
        return tree, read_steps(tree)

    batches: dict[Batch, dict[str, Target]] = {}
    set_aside: list[SetAside] = []
    for job in jobs:
        tests = job.log.failed
        if not tests and job.log.stopped_at is not None:
            tests = _stand_in_for_conftest(job, *pipeline(ends(job, "")[1]))
        if not all(test.is_exact for test in tests):
            tree = pipeline(ends(job, "")[1])[0]
            tests = tuple(one for test in tests for one in with_its_file(test, tree))
        if not tests:
            set_aside.append(SetAside(test=job.name, reason=_why_no_test(job), job=job.name))
        for test in tests:
            found: str | tuple[Batch, Target]
            if test.machine_fault:
                found = f"CI's machine failed. {test.machine_fault}"
            else:
                good, bad = ends(job, test.id)
                found = _target(test, job, good, *pipeline(bad), gpus)
            if not isinstance(found, str) and sum(map(len, batches.values())) >= MOST_TESTS:
                found = f"Only the first {MOST_TESTS:,} failing tests are searched."
            if isinstance(found, str):
                set_aside.append(SetAside(test=test.id, reason=found, job=job.name))
            else:
                batches.setdefault(found[0], {}).setdefault(found[1].id, found[1])
    return [batch.of(list(tests.values())) for batch, tests in batches.items()], set_aside


def _target(
    test: RedTest, job: RedJob, good: str, tree: Tree, steps: list[Step], gpus: Gpus | None
) -> tuple[Batch, Target] | str:
    """Or why it is set aside."""
    if gpus is not None and ((job.step_key or "").startswith("amd-") or job.name.startswith("AMD:")):
        return "It needs an AMD GPU."
    placed = place(test, steps_named(steps, job.step_key, job.name), steps, tree)
    if not placed:
        return f"{tree.commit[:9]} has no such test. Are the repository and the commit right?"
    needed = placed.setting.gpus
    if gpus is not None and gpus.are_too_few_for(needed):
        return f"Its step needs {plural(needed, 'GPU')}, and this machine has {gpus.count or 'none'}."
    notes = []
    if green := job.last_green.get(test.id):
        notes += [f"It last passed in {green.url}."] if green.commit == good else []
    if placed.step and placed.step.installs:
        notes.append(f"CI's step also runs {listed(f'`{line}`' for line in placed.step.installs)}; this didn't.")
    target = Target(test.id, placed.id, job.name, good, test.errors, test.is_exact, placed.files_before, tuple(notes))
    return Batch(placed.setting, tree.commit), target


def _stand_in_for_conftest(job: RedJob, tree: Tree, steps: list[Step]) -> tuple[RedTest, ...]:
    """pytest stopped before it named any test. Loading the first of its files shows the same."""
    own = steps_named(steps, job.step_key, job.name)
    calls = [call for _, call in steps_by_command(own or steps, job.log.stopped_at or "")]
    calls += [call for step in own for call in step.calls]
    targets = [file_of(target) for call in calls[:1] for target in call.targets] or ["."]
    files = [path for target in targets for path in (target, *tree.under(target)) if is_test_file(path)]
    return tuple(RedTest(file, job.log.errors, session=(file,)) for file in files[:1])


def _why_no_test(job: RedJob) -> str:
    if job.log.machine_fault:
        return f"CI's machine failed. {job.log.machine_fault}"
    cause = cause_among(job.log.errors).replace("`", "'")
    ending = f", and ends with `{cause}`" if cause else ""
    return f"Its log names no failing pytest test{ending}. `bisectbot run` can search any command."
