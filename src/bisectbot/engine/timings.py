"""How long builds and runs have taken on this machine, to choose the cheapest test and to estimate the rest."""

from dataclasses import dataclass

from ..builds.cache import Kind
from ..builds.recipe import RecipeInfo
from ..model.observations import JournalEntry
from ..model.variants import Settings
from ..store.store import Store
from ..text import digest


@dataclass(frozen=True)
class Timings:
    store: Store
    recipe: RecipeInfo
    repository_key: str
    experiment_digest: str

    def of_making(self, kind: Kind) -> float:
        return self.store.typical_seconds(self._scope(kind)) or self.recipe.typical_seconds.get(kind, 0.0)

    def of_a_run(self) -> float:
        return self.store.typical_seconds(self._scope("probe")) or self.recipe.project.probe_seconds

    def record(self, entry: JournalEntry) -> None:
        variant, seen = entry.variant, entry.observation
        seconds = {} if variant.cold else dict(seen.made)
        is_typical = entry.is_exact and variant.settings == Settings() and variant.workload is None
        if is_typical and seen.probe_log and not seen.timed_out:
            seconds["probe"] = seen.seconds
        for kind, taken in seconds.items():
            self.store.add_timing(self._scope(kind), taken)

    def _scope(self, kind: str) -> str:
        return digest(self.repository_key, self.experiment_digest if kind == "probe" else self.recipe.name, kind)
