"""The second half of the migration to schema 3: give a search of release 0.1.0 or 0.2.0 today's key.

An old key is a digest, so the store alone can't say what it stood for. It is replaced when the same question is asked
again: this works out the key that those releases would have made. What they hashed is frozen here, so never edit it.
"""

import contextlib
import functools
import gzip
import hashlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ...executors.executor import Machines, MachineSpec
from ...model.request import Setup
from ...model.variants import Settings, Variant
from ...probe.probe import Probe
from ...serving.command import ServerCommand
from ...system.gpus import visible_gpus
from ...text import digest
from ..database import transaction
from ..store import Store
from .run_log import RELEASED, UNKNOWN_SETTINGS

_SHAPED_A_RUN = re.compile(r"(VLLM|TORCH|PYTORCH|TRITON|NCCL)_\w+|CUDA_LAUNCH_BLOCKING")
_SECRET = re.compile(r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|KEY|PAT|AUTH|ASKPASS)($|_(?!\d+$))", re.I)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_MOST_MIXTURES = 4096


@dataclass(frozen=True)
class ReleasedKeys:
    store: Store
    setup: Setup
    spec: MachineSpec
    machines: Machines
    repository_key: str

    def adopt(self, key: str, *question: object) -> None:
        """Give `key` to the released searches that asked this question, if there are any."""
        if self._any_left():
            self._replace(self.key(*question), key)

    def adopt_env(
        self,
        key: str,
        sides: Sequence[Variant],
        differences: Sequence[Any],
        mixture: Callable[[Iterable[Any]], tuple[str, Variant]],
    ) -> None:
        """Schema 1 stored only a name for each mixture of the differences. `mixture` gives one's name and variant."""
        if not self._any_left():
            return
        of_the_sides = [self.key(like=side) for side in sides]
        if not self._replace(self.key("env", [sides[0].source], of_the_sides, list(map(repr, differences))), key):
            return
        subsets = (some for count in itertools.count() for some in itertools.combinations(differences, count))
        tried = itertools.islice(subsets, min(_MOST_MIXTURES, 2 ** len(differences)))
        condition = f"json_extract(variant, '$.settings.env.{UNKNOWN_SETTINGS}') = ?"
        update = f"UPDATE runs SET variant = ? WHERE search = ? AND {condition}"
        search_id = self.store.latest_id(key)
        with transaction(self.store.path, write=True) as db:
            for name, variant in map(mixture, [differences, *tried]):
                db.execute(update, (variant.model_dump_json(exclude_defaults=True), search_id, name))

    def is_watch_setting(self, setting: str) -> bool:
        """Whether those releases gave today's set-up this name, under which the watch compares its numbers."""
        return setting == digest(self.key("watch"), sorted({(gpu.name, gpu.driver) for gpu in visible_gpus()}))

    def key(self, *question: object, like: Variant | None = None) -> str:
        settings = like.settings if like else Settings()
        spec, setup = self.spec.varied(settings), self.setup
        experiment = spec.experiment
        shell = {n: value for n, value in os.environ.items() if _SHAPED_A_RUN.fullmatch(n) and not _SECRET.search(n)}
        server = experiment.serve and _server_digest(experiment.serve, {**os.environ, **self.spec.config.env})
        later_options = [setup.bad_if, setup.good_if, setup.metric_regex, server]
        return digest(
            self.repository_key,
            _probe_digest(experiment.probe),
            experiment.params,
            spec.config.env,
            shell,
            (
                experiment.criterion.metric,
                setup.expect,
                setup.any_failure,
                setup.tolerate,
                setup.timeout,
                setup.sanitize,
            ),
            (
                self.machines.recipe(settings).identity(),
                like.builds if like else setup.builds,
                self.machines.hardware(),
            ),
            question,
            *([later_options] if any(later_options) else []),
        )

    def _any_left(self) -> bool:
        return bool(self.store.read("SELECT 1 FROM searches WHERE key GLOB ? LIMIT 1", f"{RELEASED}*"))

    def _replace(self, old: str, new: str) -> bool:
        with transaction(self.store.path, write=True) as db:
            return db.execute("UPDATE OR IGNORE searches SET key = ? WHERE key = ?", (new, RELEASED + old)).rowcount > 0


@functools.cache
def _released_probes() -> Any:
    """The text of 0.1.0's probekit, and the hashes of its bundled probes."""
    return json.loads(gzip.decompress(Path(__file__).with_name("released_probes.json.gz").read_bytes()))


def _probe_digest(probe: Probe) -> str:
    words = [word if isinstance(word, str) else word.path.name for word in probe.words]
    contents = [_content_hash(file.data) for file in probe.files if file.script]
    kit = _released_probes()["probekit"] if any(b"probekit" in file.data for file in probe.files) else []
    own_pytest = ["the commit's pytest"] if probe.uses_pytest and probe.pytest_id is None else []
    return digest(words, contents, probe.pytest_id, kit, *own_pytest)


def _content_hash(data: bytes) -> str:
    code = data.partition(b"\n# ---\n")[2]
    known = _released_probes()["probes"].get(hashlib.sha256(code).hexdigest()) if b"probekit" in code else None
    return str(known or hashlib.sha256(data).hexdigest())


def _server_digest(server: ServerCommand, environment: Mapping[str, str]) -> str:
    assigned: dict[str, str] = {}
    options = _options(server.text, environment, assigned)
    in_scripts: dict[str, list[str]] = {}
    for file in server.files:
        with contextlib.suppress(ValueError):
            if file.path.suffix in (".sh", ".bash", ""):
                in_scripts |= _options(file.data.decode(), environment, assigned)
    options = in_scripts | options
    with contextlib.suppress(yaml.YAMLError, OSError, AttributeError, KeyError):
        for name, value in yaml.safe_load(Path(options["config"][-1]).expanduser().read_bytes()).items():
            values = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
            options.setdefault(str(name).replace("_", "-"), list(map(str, values)))
    shown = {name: values for name, values in options.items() if not _SECRET.search(name[-3:])}
    return digest(server.text, shown, [digest(file.data.hex()) for file in server.files])


def _options(text: str, environment: Mapping[str, str], assigned: dict[str, str]) -> dict[str, list[str]]:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        known = None if name.startswith("BISECTBOT_") else assigned.get(name) or environment.get(name)
        return known or found[3] or found[0]

    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    options: dict[str, list[str]] = {}
    values: list[str] = []
    for word in (_VARIABLE.sub(value, word) for word in lexer):
        if assignment := re.fullmatch(r"([A-Z_][A-Z\d_]*)=(.*)", word, re.S):
            assigned[assignment[1]] = assignment[2]
        if word == "serve":
            values = options["model"] = []
        elif option := re.fullmatch(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", word, re.S):
            values = options[option[1].replace("_", "-")] = [] if option[2] is None else [option[2]]
        elif re.fullmatch(r"[();<>|&]+", word):
            values = []
        else:
            values.append(word)
    return {name: values for name, values in options.items() if values}
