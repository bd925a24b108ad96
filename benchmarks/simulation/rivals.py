"""git bisect and git-bayesect themselves, against a simulated machine. Each returns the node that it names."""

import re

import numpy as np
from git_bayesect import Bisector

from bisectbot.history.git import git_or_none
from bisectbot.stats.model import Verdict

from .history import History
from .ours import MAX_RUNS
from .probes import Machine


class GitBisect:
    """Git's choice depends only on the marks so far, so it is asked once for each set of them."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._node_of = {sha: node for node, sha in enumerate(history.commits)}
        self._answers: dict[tuple[object, ...], str] = {}

    def __call__(self, machine: Machine) -> int | None:
        bad, good, skipped = self._history.problem.bad, [self._history.problem.good], []
        while True:
            answer = self._ask(bad, good, skipped)
            if not (chosen := re.search(r"^\[([0-9a-f]{40,})\]", answer, re.M)):
                return bad if answer.startswith(self._history.commits[bad]) else None
            node = self._node_of[chosen[1]]
            result = machine.run(node)
            if result is Verdict.FAIL:
                bad = node
            else:
                (good if result is Verdict.PASS else skipped).append(node)

    def _ask(self, bad: int, good: list[int], skipped: list[int]) -> str:
        marks = (bad, frozenset(good), frozenset(skipped))
        if marks not in self._answers:
            self._answers[marks] = self._git("start", [bad, *good])
            if skipped:
                self._answers[marks] = self._git("skip", skipped)
        return self._answers[marks]

    def _git(self, command: str, nodes: list[int]) -> str:
        """Empty when git gives up. The copy is bare, so nothing is checked out."""
        shas = (self._history.commits[node] for node in nodes)
        return git_or_none(self._history.repository.path, "bisect", command, *shas) or ""


def bayesect(history: History, machine: Machine) -> int | None:
    """The loop of `git bayesect run`, with its default priors and our confidence."""
    newest_first = history.main_line[::-1]
    bisector = Bisector(np.ones(len(newest_first)))
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(MAX_RUNS):
            index = bisector.select()
            bisector.record(index, machine.run(newest_first[index]) is Verdict.FAIL)
            if bisector.distribution.max() >= history.problem.confidence:
                return newest_first[int(bisector.distribution.argmax())]
    return None
