"""A real repository's range as numbered nodes, with the builds that its commits share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np

from bisectbot.errors import Mistake
from bisectbot.history.contents import fingerprints
from bisectbot.history.ranges import range_between
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import releases, resolve
from bisectbot.stats.graph import Graph, depth_first_order
from bisectbot.stats.model import Problem

from .ours import Builds

# Of 206 culprits that vLLM's own commits revert or name, this share changes native code.
NATIVE_SHARE = 0.15


@dataclass(frozen=True)
class Culprit:
    node: int
    native: bool  # the bug is in its native code


@dataclass(frozen=True)
class History:
    repository: Repository
    commits: list[str]  # by node
    problem: Problem
    main_line: list[int]  # first parents, from the good end to the bad
    source: Builds
    with_wheels: Builds

    @classmethod
    def read(cls, repository: Repository, good: str, bad: str, inputs: Sequence[str]) -> "History":
        span = range_between(repository, resolve(repository, good), resolve(repository, bad))
        if span.fix:
            raise Mistake("The simulation plants regressions, so --good must be the older end.")
        commits = depth_first_order(span.parents, [span.good, span.bad])
        node_of = {sha: node for node, sha in enumerate(commits)}
        graph = Graph([[node_of[parent] for parent in span.parents[sha]] for sha in commits])
        bases, merge_bases = ([node_of[sha] for sha in shas] for shas in (span.bases, span.merge_bases))
        problem = Problem(graph, 0, node_of[span.bad], bases=frozenset(bases), merge_bases=tuple(merge_bases))
        main_line = [problem.bad]
        while parents := graph.parents[main_line[-1]]:
            main_line.append(parents[0])

        keys = fingerprints(repository, {sha: span.parents[sha] for sha in commits}, inputs)
        groups = np.unique([keys[sha] for sha in commits], return_inverse=True)[1]
        tags = repository.tags()
        wheels = {int(groups[node_of[tags[tag]]]) for tag in releases(repository).values() if tags[tag] in node_of}
        return cls(repository, commits, problem, main_line[::-1], Builds(groups), Builds(groups, wheels))

    @cached_property
    def native(self) -> list[int]:
        """The commits of the main line that need another build than their parent."""
        groups = self.source.groups
        return [node for parent, node in itertools.pairwise(self.main_line) if groups[node] != groups[parent]]

    def culprits(self, trials: int, seed: object) -> list[int]:
        """They lie on the main line, which is all that git-bayesect can name."""
        return _one_from_each_slice(self.main_line[1:], trials, seed)

    def planted(self, trials: int, seed: object) -> list[Culprit]:
        """Culprits of which `NATIVE_SHARE` are in native code."""
        others = sorted(set(self.main_line[1:]) - set(self.native))
        count = round(NATIVE_SHARE * trials) if self.native and others else trials * bool(self.native)
        return [
            *(Culprit(node, True) for node in _one_from_each_slice(self.native, count, seed)),
            *(Culprit(node, False) for node in _one_from_each_slice(others, trials - count, seed)),
        ]


def _one_from_each_slice(choices: Sequence[int], slices: int, seed: object) -> list[int]:
    random = Random(f"{seed}/culprits")
    return [choices[int((number + random.random()) / slices * len(choices))] for number in range(slices)]
