"""A culprit that changes the requirements moves packages too, also ones that it doesn't name. Is one to blame?"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..engine.narrowing import Narrower, OutOfBudgetError
from ..engine.trials import Arm, CulpritTrials
from ..results import Cause
from ..runners.runner import Job
from ..text import digest, listed, plural
from .checked import Checked, checked

_NAME = "its environment"
# Each torch release needs its own releases of these, and its own native build. They move with it.
_PART_OF_TORCH = re.compile(r"torch(vision|audio)?|triton|xformers|vllm-flash-attn|nvidia-.*-cu\d+|cuda-toolkit")


@dataclass(frozen=True)
class _Move:
    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.old or 'absent'} to {self.new or 'absent'}"


_Group = tuple[_Move, ...]  # moves that can't be made apart


def check_environment(trials: CulpritTrials, parents: Sequence[str]) -> Iterator[Checked]:
    case, culprit, parent = trials.evidence.case, trials.culprit, parents[0]
    keys = case.bench.recipe.keys(case.parents)
    if keys[culprit].environment == keys[parent].environment:
        return
    experiment = _Experiment(trials, parent)
    try:
        yield from experiment.run()
    except OutOfBudgetError:
        yield checked(_NAME, "skipped", "the time ran out")


class _Experiment:
    def __init__(self, trials: CulpritTrials, parent: str) -> None:
        self._trials, self._case = trials, trials.evidence.case
        self._own = Job(parent, self._case.request.builds)
        self._crossed = replace(self._own, environment_of=trials.culprit)
        self._unpinnable: _Group = ()
        self._pinnable: list[_Group] = []

    def run(self) -> Iterator[Checked]:
        if not (moves := self._list_moves()):
            return
        # No pin takes a package away, and one on torch would cost a build. These come with the culprit's requirements.
        self._unpinnable = tuple(move for move in moves if move.name == "torch" or not move.new)
        self._pinnable = [(move,) for move in moves if move not in self._unpinnable]
        crossed = self._trials.state_of(self._arm(frozenset(filter(None, [self._unpinnable, *self._pinnable]))))
        what = f"it moves {plural(len(moves), 'package')} ({listed(map(str, moves))})"
        if crossed.broken is None or crossed.last is None:
            detail = f"{what}, and its parent's code can't be tested with them: {crossed.why_not}"
            yield checked(_NAME, "skipped", detail)
            return
        detail = f"{what}; with them, its parent's code {crossed}"
        kinds = {seen.built_from for seen in self._trials.evidence.at(self._own.commit)}
        if crossed.broken == self._case.span.fix:
            yield checked(_NAME, "confirmed", f"{detail}, so they alone don't do it")
        elif crossed.last.built_from not in kinds:
            detail += ", but one ran from a wheel and one from source. `--builds source` tells which matters"
            yield checked(_NAME, "noted", detail)
        else:
            yield checked(_NAME, "noted", detail)
            yield self._blame()

    def _blame(self) -> Checked:
        narrower = Narrower(self._trials, self._arm, lambda group: _names([group]), cures=self._case.span.fix)
        found = narrower.narrow([[self._unpinnable] if self._unpinnable else [], self._pinnable])
        check = found.proof.model_copy(update={"name": "its parent's code"})
        if not found.proven:
            return Checked(check.model_copy(update={"state": "noted"}))
        order = -1 if self._case.span.fix else 1
        causes, moves = [], [move for group in found.changes for move in group]
        for move in moves:
            good, bad = (move.old, move.new)[::order]
            causes.append(Cause(kind="packages", name=move.name, good=good, bad=bad))
        advice = (
            f"To find the release that makes the difference, give `bisectbot env --rev {self._own.commit[:9]}` "
            "the two versions."
        )
        summary = f"It does so through its environment, by moving {listed(map(str, moves))}."
        return Checked(check, causes=tuple(causes), advice=(advice,), summary=summary)

    def _list_moves(self) -> list[_Move]:
        old, new = (self._packages_at(sha) for sha in (self._own.commit, self._trials.culprit))
        names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
        if "torch" in names:
            names = [name for name in names if name == "torch" or not _PART_OF_TORCH.fullmatch(name)]
        return [_Move(name, old.get(name), new.get(name)) for name in names] if old and new else []

    def _packages_at(self, sha: str) -> dict[str, str]:
        arm = Arm(f"packages of {sha[:9]}", replace(self._own, commit=sha, build_only=True, list_packages=True))
        if not (seen := next(iter(self._trials.seen(arm)), None) or self._trials.run(arm)):
            raise OutOfBudgetError
        return seen.packages

    def _arm(self, moved: frozenset[_Group]) -> Arm:
        """The parent's code, with these packages as the culprit has them and the others as they were."""
        key = digest(sorted(str(move) for group in moved for move in group))
        if not moved:
            return Arm("its parent", self._own, key=key)
        if len(moved) == len(self._pinnable) + bool(self._unpinnable):
            return Arm("its parent, in its environment", self._crossed, key=key)
        job = self._crossed if self._unpinnable in moved else self._own
        versions = {move.name: move.new if (move,) in moved else move.old for (move,) in self._pinnable}
        bench = self._case.bench
        pins = [*bench.context.config.packages, *(f"{name}=={own}" for name, own in versions.items() if own)]
        varied = functools.partial(bench.varied, bench.context.config.model_copy(update={"packages": pins}))
        name = f"its parent, with its {_names(moved)}"
        return Arm(name, job, functools.cache(varied), key, improvised=True)


def _names(groups: Iterable[_Group]) -> str:
    return listed(sorted(move.name for group in groups for move in group))
