"""What testing each commit would cost now, and what the rest of the search is likely to."""

import math
from dataclasses import dataclass

import numpy as np

from ..builds.cache import Kind
from ..builds.recipe import Keys, layers_for
from ..engine.build_catalog import BuildCatalog
from ..engine.progress import Pace
from ..engine.space import Evidence
from ..history.contents import Parents
from ..model.variants import Variant
from ..stats.borrowed_choice import misleading
from ..stats.graph import Floats, Ints
from ..stats.model import Costs, Layer

DOWNLOADS = (Kind.WHEEL, Kind.IMAGE)
# A new entry takes disk too, so even a quick one isn't made to save a quick run.
_SECONDS_FOR_THE_DISK = 5.0
# A steady bug's ends and proof, as the benchmark measures them.
_RUNS_AT_THE_ENDS = 3
_RUNS_OF_THE_PROOF = 7
_RUNS_OF_THE_CHECKS = 2
_EXACT_RUNS = 3


@dataclass(frozen=True)
class Estimate:
    entries: dict[Kind, float]  # to be made
    runs: float
    seconds: float
    bytes: float


@dataclass(frozen=True)
class _Needs:
    """The entries of one layer."""

    groups: Ints  # by node
    missing: list[Kind | None]  # by group


class Prices:
    def __init__(self, builds: BuildCatalog, commits: Parents, base: Variant, jobs: int | None) -> None:
        self._builds = builds
        self._commits = commits
        self._base = base
        self._jobs = jobs or 1
        self._builds_seen = -1

    def _refresh(self, evidence: Evidence) -> None:
        """Making something changes the typical times, and may show that a wheel is missing."""
        if self._builds_seen == (builds := sum(bool(entry.observation.build_log) for entry in evidence.entries)):
            return
        self._builds_seen, keys = builds, self._builds.keys(self._commits, self._base.settings)
        numbers: dict[Keys, int] = {}
        self._keys_of_node = np.array([numbers.setdefault(keys[sha], len(numbers)) for sha in self._commits])
        self._keys = list(numbers)
        self._seconds = {
            kind: self._builds.seconds_to_make(kind) for kind in (Kind.ENVIRONMENT, Kind.BUILD, *DOWNLOADS)
        }

    def costs(self, evidence: Evidence) -> Costs:
        self._refresh(evidence)
        prices = {kind: seconds + _SECONDS_FOR_THE_DISK for kind, seconds in self._seconds.items()}
        layers = []
        for needs in self._needs():
            seconds = np.array([prices[kind] if kind else 0.0 for kind in needs.missing])
            downloads = np.array([kind in DOWNLOADS for kind in needs.missing])
            layers.append(Layer(needs.groups, seconds, downloads))
        return Costs(evidence.probe_seconds, layers)

    def estimate(self, evidence: Evidence) -> Estimate:
        self._refresh(evidence)
        search, problem = evidence.search, evidence.space.problem
        chances = search.belief.culprit / max(float(search.belief.culprit.sum()), 1e-300)
        entries = dict.fromkeys(self._seconds, 0.0)
        belief = search.belief
        borrowing = belief.borrowed is not None and not misleading(belief)
        in_the_source = float(belief.by_part[0].sum() / max(belief.culprit.sum(), 1e-300)) if borrowing else 0.0
        for needs in self._needs():
            for kind, count in _likely_made(needs, chances, (problem.old, problem.new), in_the_source).items():
                entries[kind] += count
        rate = search.belief.average(search.belief.broken_rate) if search.tally.fails.sum() > 1 else 1.0
        proved = sum(sample.step.suspect == int(chances.argmax()) for sample in search.samples)
        bits = 1.15 * float(_bits(chances).sum())
        at_the_ends = max(0, _RUNS_AT_THE_ENDS - len(search.samples))
        searching = at_the_ends + bits / rate**1.8
        proving = max(1.0, _RUNS_OF_THE_PROOF / rate**1.6 - proved) + _RUNS_OF_THE_CHECKS
        runs = searching + proving
        seconds = self._seconds_of_runs(evidence, searching, proving)
        seconds += sum(count * self._seconds[kind] for kind, count in entries.items())
        sizes = self._builds.recipe.typical_bytes
        return Estimate(entries, runs, seconds, sum(count * sizes.get(kind, 0) for kind, count in entries.items()))

    def _seconds_of_runs(self, evidence: Evidence, searching: float, proving: float) -> float:
        """A wave of n runs cuts the range into n + 1 parts, or makes n runs of a proof."""
        pace = evidence.pace or Pace(self._jobs)
        waves = math.ceil(searching / math.log2(pace.width + 1)) + math.ceil(proving / pace.width)
        seconds = waves * (evidence.probe_seconds + pace.overhead)
        if self._base.shortcuts:  # exact runs follow, which are no quicker
            exact = max(evidence.probe_seconds, evidence.space.rules.expected_seconds)
            seconds += _EXACT_RUNS * (exact + pace.overhead)
        return seconds

    def _needs(self) -> list[_Needs]:
        ready = self._builds.ready()
        used = [layers_for(keys, self._base.builds, ready) for keys in self._keys]
        layers = []
        for kinds in ((Kind.ENVIRONMENT,), (Kind.BUILD, *DOWNLOADS)):
            entries = [next((entry for entry in own if entry[0] in kinds), None) for own in used]
            numbers = {entry: number for number, entry in enumerate(dict.fromkeys(entries))}
            missing = [entry[0] if entry and entry[1] not in ready[entry[0]] else None for entry in numbers]
            layers.append(_Needs(np.array([numbers[entry] for entry in entries])[self._keys_of_node], missing))
        return layers


def _likely_made(needs: _Needs, chances: Floats, ends: tuple[int, int], in_the_source: float) -> dict[Kind, float]:
    """The ends' entries, and then one for each halving of the entries that lie between two that are there.

    Where borrowed runs can find the culprit in the source, only its own entry is made.
    """
    made = dict.fromkeys(filter(None, needs.missing), 0.0)
    missing = np.array([kind is not None for kind in needs.missing])
    for group in set(needs.groups[list(ends)].tolist()):
        if kind := needs.missing[group]:
            made[kind] += 1
            missing[group] = False
    unmade = missing[needs.groups]
    gap_of_node = np.cumsum(~unmade)
    by_group = np.bincount(needs.groups, chances * unmade, len(missing)).astype(float)
    by_gap = np.bincount(gap_of_node, chances * unmade).astype(float)
    halvings = max(float(by_group.sum()), float(_bits(by_group).sum() - _bits(by_gap).sum()))
    halvings += in_the_source * (float(by_group.sum()) - halvings)
    for group in np.flatnonzero(by_group).tolist():
        made[needs.missing[group] or Kind.BUILD] += halvings * by_group[group] / by_group.sum()
    return made


def _bits(chances: Floats) -> Floats:
    bits: Floats = -chances * np.log2(np.maximum(chances, 1e-300))
    return bits
