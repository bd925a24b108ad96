"""A real repository's range as numbered nodes, with the builds that its commits share."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from bisectbot.errors import Mistake
from bisectbot.history.contents import fingerprints
from bisectbot.history.ranges import range_between
from bisectbot.history.repository import Repository
from bisectbot.history.revisions import releases, resolve
from bisectbot.search.graph import Graph, depth_first_order
from bisectbot.search.model import Problem

from .ours import Builds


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

    def culprits(self, trials: int, seed: object) -> list[int]:
        """One at random from each equal slice of the main line, which is all that git-bayesect can name."""
        random, choices = Random(f"{seed}/culprits"), self.main_line[1:]
        return [choices[int((trial + random.random()) / trials * len(choices))] for trial in range(trials)]
