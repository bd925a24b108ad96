"""Choose the nodes whose results can be compared, and send each job to the one that has its build."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import TypeVar

import ray

from ...builds.cache import Kind
from ...builds.recipe import Keys, layers_for
from ...errors import BisectbotError, MachineFault
from ...history.contents import Parents
from ...history.repository import Repository
from ...model.observations import Observation
from ...model.variants import Job, Settings
from ...system import logs
from ...system.cancelling import Cancel
from ...system.shell_variables import shaping_variables
from ...text import plural
from ..executor import JobHandle, MachineSpec, Submission
from .link import NodeLink
from .node import JobUpdate, Profile
from .shipping import Manifest

T = TypeVar("T")
# A machine that shuts down may stop the probe a moment before it stops answering.
_STOPPED_FROM_OUTSIDE = (-9, -15, 137, 143)
_SECONDS_TO_GO_DOWN = 3


class _NodesRecipe:
    """Stands in for the nodes' recipe, since only they know their compilers and GPUs."""

    def __init__(self, profile: Profile, ask_for_keys: Callable[[Parents], dict[str, Keys]]) -> None:
        self.name, self.project = profile.name, profile.project
        self.typical_seconds, self.typical_bytes = profile.typical_seconds, profile.typical_bytes
        self._kind = profile.kind
        self._ask_for_keys = ask_for_keys
        self.known: dict[str, Keys] = {}

    def identity(self) -> object:
        return self._kind

    def keys(self, commits: Parents) -> dict[str, Keys]:
        found = self._ask_for_keys(commits)
        self.known |= found
        return found


class Cluster:
    def __init__(
        self,
        spec: MachineSpec,
        repository: Repository,
        commits: Sequence[str],
        notice: Callable[[str], None],
        cancel: threading.Event,
    ) -> None:
        self._repository, self._notice, self._cancel = repository, notice, cancel
        self._lock = threading.RLock()
        self._said: set[str] = set()
        self._faults: list[str] = []
        self._places: dict[str, str] = {}  # each suspect's node
        records = sorted((record for record in ray.nodes() if record["Alive"]), key=lambda record: record["NodeID"])
        self._links = [NodeLink(record, spec.jobs, self._say_once) for record in records]
        manifest = Manifest.of(repository)

        def prepare(link: NodeLink, cancel: threading.Event) -> Profile:
            link.call(
                "open",
                version("bisectbot"),
                manifest,
                shaping_variables(os.environ, spec.experiment.text),
                cancel=cancel,
            )
            link.call("examine", spec, link.gpus_in_ray, cancel=cancel)
            link.send(repository, [*manifest.tags.values(), *commits], cancel)
            link.call("git", "take_tags", cancel=cancel)
            link.call("equip", commits[-1], cancel=cancel)
            profile: Profile = link.call("profile", Settings(), cancel=cancel)
            link.ready, link.probes_at_once = profile.ready, profile.probes_at_once
            return profile

        self._profile = self._keep_one_kind(self._on_each(prepare))
        self._recipes = {Settings(): _NodesRecipe(self._profile, partial(self._keys, Settings()))}
        notice(f"Using {plural(len(self._links), 'Ray node')}: {', '.join(link.name for link in self._links)}.")

    def recipe(self, settings: Settings) -> _NodesRecipe:
        if settings not in self._recipes:
            profile, *_ = self._on_each(lambda link, stop: link.call("profile", settings, cancel=stop)).values()
            self._recipes[settings] = _NodesRecipe(profile, partial(self._keys, settings))
        return self._recipes[settings]

    def close(self) -> None:
        while self._links:
            self._links.pop().close()

    def hardware(self) -> dict[str, str]:
        return self._profile.hardware

    def _keys(self, settings: Settings, commits: Parents) -> dict[str, Keys]:
        def ask(link: NodeLink, cancel: threading.Event) -> dict[str, Keys]:
            link.send(self._repository, commits, cancel)
            return dict(link.call("keys", settings, dict(commits), cancel=cancel))

        first, *others = self._on_each(ask).values()
        for sha, keys in first.items():
            if keys.wheel and not all(theirs[sha].wheel for theirs in others):  # one has found it missing
                first[sha] = replace(keys, wheel=None)
        return first

    def ready(self) -> Mapping[Kind, set[str]]:
        links = list(self._links)
        return {kind: set().union(*(link.ready[kind] for link in links)) for kind in self._profile.ready}

    def check(self, settings: Settings, ends: Sequence[str], needed: Mapping[Kind, Sequence[str]]) -> None:
        self._on_each(lambda link, cancel: link.call("check", settings, ends, needed, cancel=cancel))

    def run(self, submission: Submission, handle: JobHandle) -> Observation:
        job = submission.job
        recipe, commit = self.recipe(job.variant.settings), job.variant.native or job.variant.commit
        keys = recipe.known.get(commit) or recipe.keys({commit: ()})[commit]
        while True:
            with self._lock:
                layers = layers_for(keys, job.variant.builds, self.ready())
                link = self._place(job, layers)
                link.running.append(layers)
            try:
                return self._run_on(link, submission, handle)
            except MachineFault as fault:
                self._drop(link, str(fault))
                self._require_a_node()
                for log in map(submission.log, ("build", "probe")):
                    if log.exists():
                        logs.note(log, f"{link.name} failed, so the job starts again on another node")
            finally:
                with self._lock:
                    link.running.remove(layers)

    def _place(self, job: Job, layers: list[tuple[Kind, str]]) -> NodeLink:
        def burden(link: NodeLink) -> tuple[float, ...]:
            coming = {layer for own in link.running for layer in own if layer[1] not in link.ready[layer[0]]}
            lacks = {kind for kind, key in layers if key not in link.ready[kind] and (kind, key) not in coming}
            must_build = bool(lacks - {Kind.ENVIRONMENT})
            # A node compiles one build at a time.
            return must_build, must_build and len(coming), len(link.running) / max(1, link.probes_at_once), len(lacks)

        self._require_a_node()
        suspect = job.purpose.suspect
        link = min(self._links, key=lambda link: (link.name != self._places.get(suspect or ""), burden(link)))
        if suspect:
            self._places[suspect] = link.name
        return link

    def _run_on(self, link: NodeLink, submission: Submission, handle: JobHandle) -> Observation:
        variant = submission.job.variant
        link.send(self._repository, filter(None, (variant.commit, variant.environment, variant.native)), handle.cancel)
        ticket, doing = uuid.uuid4().hex, None
        link.call("start", ticket, submission)
        submission.logs.parent.mkdir(parents=True, exist_ok=True)
        while True:
            news: JobUpdate = link.call("news", ticket, handle.cancel.is_set())
            for name, data in news.logs.items():
                with submission.logs.with_name(name).open("ab") as log:
                    log.write(data)
            if news.doing not in (None, doing):
                handle.activity(f"{(doing := news.doing)} on {link.name}")
            if news.outcome is not None:
                break
        link.ready = news.ready or link.ready
        if isinstance(seen := news.outcome, BisectbotError):
            raise seen
        if seen.status in _STOPPED_FROM_OUTSIDE:
            time.sleep(_SECONDS_TO_GO_DOWN)
            link.call("ping")
        return seen.but(machine=seen.machine and seen.machine | {"node": link.name})

    def _on_each(self, work: Callable[[NodeLink, threading.Event], T]) -> dict[NodeLink, T]:
        """On all nodes at once. Those that fail are dropped."""
        answers, cancel = {}, Cancel(self._cancel)
        with ThreadPoolExecutor(16) as pool:
            try:
                for link, future in {link: pool.submit(work, link, cancel) for link in list(self._links)}.items():
                    try:
                        answers[link] = future.result()
                    except MachineFault as fault:
                        self._drop(link, str(fault))
            finally:
                cancel.set()
        self._require_a_node()
        return answers

    def _keep_one_kind(self, profiles: Mapping[NodeLink, Profile]) -> Profile:
        """The kind with the most GPUs, or else the most nodes."""

        def strength(profile: Profile) -> tuple[int, int, str]:
            alike = [one for one in profiles.values() if one.kind == profile.kind]
            return sum(one.probes_at_once for one in alike), len(alike), profile.kind

        best = max(profiles.values(), key=strength)
        for link, profile in profiles.items():
            if profile.hardware != best.hardware:
                ours, theirs = (", ".join(one.hardware.values()) for one in (best, profile))
                self._drop(link, f"Its results couldn't be compared: it has {theirs}, and the others have {ours}.")
            elif profile.kind != best.kind:
                self._drop(link, "Its results couldn't be compared: its compilers, Python, CPU or settings differ.")
        self._faults.clear()
        return best

    def _drop(self, link: NodeLink, why: str) -> None:
        with self._lock:
            if link not in self._links:
                return
            self._links.remove(link)
            self._faults.append(f"{link.name}: {why}")
            if self._links:
                self._notice(f"Going on without the node {link.name}. {why}")
        link.close()

    def _require_a_node(self) -> None:
        if not self._links:
            raise MachineFault("\n".join(["No Ray node can do the work.", *self._faults]))

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._notice(text)
