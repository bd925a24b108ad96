"""What only bisectbot attempts: no culprit, metrics, hard cases, several workers and very long ranges."""

import time
import tracemalloc
from collections import Counter
from dataclasses import dataclass
from random import Random
from statistics import fmean

import numpy as np

from bisectbot.stats.decide import Search
from bisectbot.stats.graph import Graph
from bisectbot.stats.model import Costs, Layer, Problem

from . import ours
from .hard_cases import HARD, NO_CULPRIT, SLOWDOWN, Case, play
from .probes import Machine, bug, except_at
from .report import Report

_HEADS = ["Situation", "Trials", "Right", "Wrong", "No name", "Runs, mean", "Most"]


@dataclass(frozen=True)
class Solo:
    graph: Graph
    trials: int
    seed: int
    report: Report

    def no_culprit(self) -> None:
        # With no wrong name in 300 trials, a true rate of 1% is ruled out at 95%.
        trials, rows = self.trials * 2, []
        for name, case in NO_CULPRIT.items():
            row, _, wrong = self._row(name, case, trials)
            self.report.at_most(f"named a commit, %: {name}", 100 * wrong / trials, 1)
            rows.append(row)
        self.report.section("No commit is to blame", _HEADS, rows)

    def slowdown(self) -> None:
        row, right, _ = self._row("metric: +10%, 3% noise", SLOWDOWN, self.trials)
        self.report.at_least("slowdown found, %", 100 * right / self.trials, 98)
        self.report.section("A slowdown", _HEADS, [row])

    def hard_cases(self) -> None:
        trials = max(1, self.trials // 4)
        rows, _, wrong = zip(*(self._row(name, case, trials) for name, case in HARD.items()), strict=True)
        self.report.at_most("wrong names over all hard cases, %", 100 * sum(wrong) / (trials * len(HARD)), 1)
        self.report.section("Hard cases", _HEADS, rows)

    def workers(self) -> None:
        problem = Problem(Graph.line(256), 0, 255)
        culprits = Random(self.seed).choices(range(1, 256), k=max(1, self.trials // 4))
        rows, times = [], {}
        for rate in (1.0, 0.5):
            for jobs in (1, 2, 4, 8):
                machines = (Machine(bug(problem.graph, node, rate), (self.seed, node)) for node in culprits)
                trials = [ours.search(problem, machine, jobs=jobs) for machine in machines]
                right = fmean(trial.named == culprit for trial, culprit in zip(trials, culprits, strict=True))
                times[jobs] = fmean(trial.clock for trial in trials)
                runs = fmean(len(trial.samples) for trial in trials)
                rows.append([f"{rate:g}", jobs, f"{right:.0%}", runs, times[jobs], f"{times[jobs] / times[1]:.2f}"])
            self.report.at_most(f"four jobs' share of one job's time at rate {rate:g}", times[4] / times[1], 0.55)
        heads = ["Failure rate", "Jobs", "Right", "Runs finished", "Time", "Share of one job's"]
        self.report.section("Several workers on 255 commits, ends and proof included", heads, rows)

    def speed(self) -> None:
        rows, per_commit = [], {}
        for size, limit in ((1_000, 0.2), (20_000, 2.0)):
            seconds, peak = self._hardest_choice(size)
            per_commit[size] = peak / size
            rows.append([f"{size:,}", seconds * 1000, peak / 1e6])
            self.report.at_most(f"seconds to choose at {size:,} commits", seconds, limit)
        self.report.at_most("memory per commit, 20,000 against 1,000", per_commit[20_000] / per_commit[1_000], 1.25)
        self.report.section("Choosing the next test", ["Commits", "Slowest choice, ms", "Peak memory, MB"], rows)

    def _hardest_choice(self, size: int) -> tuple[float, int]:
        """Over one search with merges, a rare bug, a broken stretch, borrowing and running tests."""
        # In each five commits, two branches of two part and are merged again.
        steps_back = {0: (3, 1), 3: (3,)}
        parents = [[], *([node - back for back in steps_back.get(node % 5, (1,))] for node in range(1, size + 1))]
        problem = Problem(Graph(parents), 0, size)
        probe = except_at(range(size // 2, size // 2 + size // 20), bug(problem.graph, size // 3, 0.3))
        groups = np.arange(size + 1) // 12
        samples = ours.search(problem, Machine(probe, self.seed), ours.Builds(groups)).samples

        def choose(done: int) -> float:
            seconds = np.full(size, ours.BUILD)
            seconds[[groups[sample.step.node] for sample in samples[:done] if not sample.step.borrowed_build]] = 0
            start = time.process_time()
            running = [sample.step for sample in samples[done : done + 3]]
            state = Search(Problem(Graph(parents), 0, size, borrowable=[groups]), samples[:done])
            state.decide(Costs(layers=[Layer(groups, seconds)]), running)
            return time.process_time() - start

        moments = range(0, len(samples), len(samples) // 8)
        seconds = max(map(choose, moments))
        tracemalloc.start()
        for done in moments:
            choose(done)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    def _row(self, name: str, case: Case, trials: int) -> tuple[list[object], int, int]:
        played = [play(case, self.graph, (self.seed, name, trial)) for trial in range(trials)]
        right = sum(trial.named in planted.guilty for planted, trial in played)
        unnamed = Counter(trial.conclusion.ending.value for _, trial in played if trial.named is None)
        wrong = trials - right - unnamed.total()
        endings = ", ".join(f"{count} {ending.replace('_', ' ')}" for ending, count in unnamed.most_common())
        runs = [len(trial.samples) for _, trial in played]
        stale = sum(trial.named == planted.since_fixed for planted, trial in played if planted.since_fixed)
        found = f"{right} ({stale} the first coming)" if stale else right
        return [name, trials, found, wrong, endings, fmean(runs), max(runs)], right, wrong
