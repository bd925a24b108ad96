"""The second half of the migration to schema 3: give a search of 0.1.0 or 0.2.0 today's key.

An old key is a digest, so the store alone can't say what it stood for. It is replaced when the same
question is asked again: this works out the key that those releases would have made.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...executors.executor import Machines, MachineSpec
from ...history.repository import Repository
from ...model.request import Setup
from ...model.variants import Settings, Variant
from ...probe.probe import Probe
from ...system.gpus import visible_gpus
from ...text import digest
from ..database import transaction
from ..store import Store
from . import released_workloads as old
from .run_log import RELEASED, UNKNOWN_SETTINGS

_SHAPED_A_RUN = re.compile(r"(VLLM|TORCH|PYTORCH|TRITON|NCCL)_\w+|CUDA_LAUNCH_BLOCKING")
_MOST_MIXTURES = 4096
# These bundled probes may answer otherwise than they did, so old runs can't stand beside new ones.
# A search that has named its culprit keeps them, since `explain` starts from those.
_ANSWER_OTHERWISE = ("memory.py", "marlin_concurrent.py")
_SET_ASIDE = {"kind": "trial", "label": "the probe of an older bisectbot", "series": RELEASED}


@dataclass(frozen=True)
class ReleasedKeys:
    store: Store
    setup: Setup
    spec: MachineSpec
    machines: Machines
    repository: Repository
    folder: Path  # where the command was typed
    stored_probe: Probe | None  # of a search that is reopened

    def adopt(self, key: str, *question: object) -> None:
        """Give `key` to the released searches that asked this question, if there are any."""
        if self._any_left():
            self._replace(self._key(*question), key)

    def adopt_env(
        self,
        key: str,
        sides: Sequence[Variant],
        differences: Sequence[Any],
        name_of: Callable[[Iterable[Any]], str],
        variant_of: Callable[[Iterable[Any]], Variant],
    ) -> None:
        """Schema 1 stored only a name for each mixture of the differences."""
        if not self._any_left():
            return
        of_the_sides = [self._key(like=side) for side in sides]
        listed = [
            f"Difference(kind={one.kind!r}, name={one.name!r}, good={one.good!r}, bad={one.bad!r})"
            for one in differences
        ]
        if not self._replace(self._key("env", [sides[0].source], of_the_sides, listed), key):
            return
        sizes = range(len(differences))
        subsets = (some for size in sizes for some in itertools.combinations(differences, size))
        name = f"json_extract(variant, '$.settings.env.{UNKNOWN_SETTINGS}')"
        update = f"UPDATE runs SET variant = ? WHERE search = ? AND {name} = ?"
        search_id = self.store.latest_id(key)
        with transaction(self.store.path, write=True) as db:
            for some in [differences, *itertools.islice(subsets, _MOST_MIXTURES)]:
                variant = variant_of(some).model_dump_json(exclude_defaults=True)
                db.execute(update, (variant, search_id, name_of(some)))

    def is_watch_setting(self, setting: str) -> bool:
        """Whether they gave today's set-up this name, under which the watch compares its numbers."""
        if old.bundled_name(self.spec.experiment.probe) in _ANSWER_OTHERWISE:
            return False
        gpus = sorted({(gpu.name, gpu.driver) for gpu in visible_gpus()})
        return setting == digest(self._key("watch"), gpus)

    def is_experiment(self, stored: str) -> bool:
        """Whether 0.2.0 stored this digest for today's probe and server."""
        return stored == RELEASED + digest(self._probe_digest(), *self._later_options())

    def _key(self, *question: object, like: Variant | None = None) -> str:
        settings = like.settings if like else Settings()
        spec, setup = self.spec.varied(settings), self.setup
        experiment = spec.experiment
        judging = [experiment.criterion.metric, setup.expect, setup.any_failure, setup.tolerate]
        recipe = self.machines.recipe(settings).identity()
        return digest(
            self.repository.key,
            self._probe_digest(),
            old.released_params(experiment.probe, experiment.params),
            spec.config.env,
            _shell_settings(spec.sandbox.offered),
            (*judging, setup.timeout, setup.sanitize),
            (recipe, like.builds if like else setup.builds, self.machines.hardware()),
            question,
            *self._later_options(),
        )

    def _probe_digest(self) -> str:
        probe = self.spec.experiment.probe
        if self.setup.command and not self.stored_probe:
            probe = old.command_probe(self.setup.command, self.repository.local, self.folder)
        return old.probe_digest(probe)

    def _later_options(self) -> list[object]:
        """Those that came with 0.2.0 entered a key only if one of them was used."""
        setup, serve, server = self.setup, self.spec.experiment.serve, None
        if serve:
            variables = {**self.spec.sandbox.offered, **self.spec.config.env}
            server = old.server_digest(serve.text, self.repository.local, self.folder, variables)
        options = [setup.bad_if, setup.good_if, setup.metric_regex, server]
        return [options] if serve or any(options) else []

    def _any_left(self) -> bool:
        query = "SELECT 1 FROM searches WHERE key GLOB ? LIMIT 1"
        return bool(self.store.read(query, f"{RELEASED}*"))

    def _replace(self, old_key: str, key: str) -> bool:
        with transaction(self.store.path, write=True) as db:
            if old.bundled_name(self.spec.experiment.probe) in _ANSWER_OTHERWISE:
                db.execute(
                    "UPDATE search_runs SET purpose = ? "
                    "WHERE search IN (SELECT id FROM searches WHERE key = ? "
                    "AND json_extract(result, '$.culprit') IS NULL) "
                    "AND json_extract(purpose, '$.kind') NOT IN ('mark', 'prepare')",
                    (json.dumps(_SET_ASIDE), RELEASED + old_key),
                )
            update = "UPDATE OR IGNORE searches SET key = ? WHERE key = ?"
            return db.execute(update, (key, RELEASED + old_key)).rowcount > 0


def _shell_settings(shell: Mapping[str, str]) -> dict[str, str]:
    names = filter(_SHAPED_A_RUN.fullmatch, shell)
    return {name: shell[name] for name in names if not old.SECRET.search(name)}
