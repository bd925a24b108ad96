"""A good end that doesn't build: a neighbour that does can take its place."""

from collections.abc import Iterator

from ..engine.loop import Loop, OutOfBudgetError
from ..engine.space import Evidence
from ..engine.trials import repeat
from ..history.lines import line_between
from ..history.ranges import range_between
from ..stats.model import Conclusion, Ending, Phase, Step
from .space import CommitSpace

_DISTANCES = (1, 4, 16, 64)  # the longest broken stretch that we know of in vLLM has 47 commits


def good_end_does_not_build(evidence: Evidence, conclusion: Conclusion) -> bool:
    good = evidence.space.problem.good
    if (conclusion.ending, conclusion.nodes) != (Ending.END_UNTESTABLE, (good,)):
        return False
    return all(seen.started and not seen.probe_log for seen in evidence.at(good))


def with_other_good_ends(space: CommitSpace, evidence: Evidence, loop: Loop) -> Iterator[CommitSpace]:
    """Ever further away, on both sides. Commits that need a build which has failed are passed over."""
    if space.span.fix or not _bad_end_builds(space, evidence, loop):
        return
    repository, good, bad = space.repository, space.span.good, space.span.bad
    newer = line_between(repository, next(iter(space.span.merge_bases), good), bad)[:-1]
    older = repository.git("rev-list", "--first-parent", f"--max-count={_DISTANCES[-1] + 1}", good).split()
    tried = {space.builds.keys_of(space.variant(space.problem.good))}
    for distance in _DISTANCES:
        for line in (older, newer):
            for sha in line[1:][min(distance, len(line) - 1) - 1 :][: 3 * distance]:
                if (keys := space.builds.keys_of(space.base.but(source=sha))) not in tried:
                    tried.add(keys)
                    yield space.over(range_between(repository, sha, bad))
                    break


def _bad_end_builds(space: CommitSpace, evidence: Evidence, loop: Loop) -> bool:
    """If it doesn't either, the set-up is at fault, and more builds would be wasted."""
    job = evidence.job(*space.run_for(Step(space.problem.bad, Phase.ENDS)))
    try:
        return any(seen.probe_log for seen in repeat(loop, job, 1, evidence.judge))
    except OutOfBudgetError:
        return False
