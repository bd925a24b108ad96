"""One tick: find the branch's head, apply the policy to each probe, store what changed, and then post it."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ..commands.parts import Context, Parts, choose_repository, open_parts
from ..config.watch import Watch, Watched
from ..errors import BisectbotError, Cancelled, MachineFault, Mistake
from ..history.repository import Repository
from ..history.revisions import resolve
from ..model.observations import Observation
from ..model.request import Setup
from ..model.watch import ProbeTick, Tick, Track
from ..probe.catalog import is_auto
from ..probe.loading import is_for_vllm
from ..store.store import Store
from ..store.tracks import tracks_in
from ..system import locks
from ..text import digest
from .backend import leads_to
from .engine_backend import EngineBackend, setting_of, watch_loop
from .policy import Policy

if TYPE_CHECKING:
    from .issues import Issues


@dataclass(kw_only=True)
class _Check(ProbeTick):
    watched: Watched
    probe_id: str  # the same on every runner
    key: str  # of its track in the store


class Watcher:
    def __init__(self, watch: Watch, setup: Setup, context: Context, issues: "Issues | None" = None) -> None:
        """`setup` holds what all probes share."""
        self._watch, self._setup, self._context, self._issues = watch, setup, context, issues
        self._branch, self._tracks = watch.branch, tracks_in(Store(context.home))
        self._unreachable: MachineFault | None = None
        for label, count in Counter(watched.label for watched in watch.probes).items():
            if count > 1:
                raise Mistake(f"The probe '{label}' is watched twice. Give each entry a `name` of its own.")

    def tick(self, fresh: bool = False) -> Tick:
        context, self._unreachable = self._context, None
        for_vllm = [
            is_for_vllm(self._setup_of(watched), context.config, context.folder) for watched in self._watch.probes
        ]
        repository = choose_repository(self._watch.repo, any(for_vllm), context)

        def waiting() -> None:
            context.listener.notice(f"Another tick is watching {self._branch}. Waiting for it.")

        lock = context.home.search_lock(f"watch-{digest(repository.key, self._branch)}")
        with locks.exclusive(lock, context.cancel, waiting), ExitStack() as opened:
            repository.sync()
            head = resolve(repository, self._branch)
            checks = [self._check_of(watched, repository, fresh) for watched in self._watch.probes]
            # All of them first, so that a mistake in the last stops the tick before anything is run.
            all_parts = [self._open(check, repository, head, opened) for check in checks]
            unbuilt: dict[str, Observation] = {}
            for check, parts in zip(checks, all_parts, strict=True):
                if parts:
                    self._test(check, parts, head, unbuilt, fresh)
            self._unless_unreachable(partial(self._post, checks))
        errors = [check.error for check in checks if check.error]
        if self._unreachable:
            errors.append(MachineFault(f"{self._unreachable}\nNothing is lost: the next tick posts what is due."))
        return Tick(self._branch, head, checks, errors)

    def _setup_of(self, watched: Watched) -> Setup:
        own = watched.model_dump(include={"params", "timeout", "metric", *watched.set_options})
        if not self._compares(watched):
            return replace(self._setup, probe=watched.probe or None, **own)
        if not watched.serve:
            raise Mistake("The probe `auto` compares servers, so it needs one to `serve`.")
        # A head's own runs only start the server. The battery runs in the comparisons.
        return replace(self._setup, probe=None, **{**own, "params": {}})

    def _compares(self, watched: Watched) -> bool:
        return is_auto(watched.probe, self._context.config.probe_dirs)

    def _check_of(self, watched: Watched, repository: Repository, fresh: bool) -> _Check:
        identity = os.path.normpath(watched.label), watched.params, watched.metric, *watched.set_options.items()
        probe_id = digest(*identity)[:10]
        key = digest(repository.key, self._branch, probe_id)
        track = None if fresh else self._tracks.get(key)
        new = Track(repository=repository.name, branch=self._branch, probe=watched.label, recalled=fresh)
        return _Check(label=watched.label, track=track or new, watched=watched, probe_id=probe_id, key=key)

    def _open(self, check: _Check, repository: Repository, head: str, opened: ExitStack) -> Parts | None:
        repo = self._watch.repo or str(repository.local or repository.name)
        setup = replace(self._setup_of(check.watched), repo=repo)
        try:
            return opened.enter_context(open_parts(setup, self._context, [head]))
        except MachineFault as error:  # it may lack a GPU that the other probes don't need
            check.error = error
            return None

    def _test(self, check: _Check, parts: Parts, head: str, unbuilt: dict[str, Observation], fresh: bool) -> None:
        track = check.track
        if self._issues and not track.recalled:
            self._unless_unreachable(partial(self._issues.recall, track, check.probe_id))
        if parts.repository.is_shallow and track.head not in (None, head):
            parts.repository.fetch_upstream()
        setting = setting_of(parts)
        if track.setting != setting and parts.released.is_watch_setting(track.setting):
            track.setting = setting
        changed = track.model_copy(deep=True, update={"metric": parts.rules.criterion.metric, "unfinished": None})
        try:
            with watch_loop(parts, changed, fresh) as loop:
                changed.logs = str(loop.journal.logs)
                backend = EngineBackend(parts, loop, changed, check.watched, self._watch.confidence, unbuilt)
                # A search can outlast a job's time limit. It resumes only if its ends stay the same.
                heads = [track.unfinished] if track.unfinished and leads_to(backend, track.unfinished, head) else []
                policy = Policy(
                    backend, check.watched, setting, self._watch.untestable_ticks, self._compares(check.watched)
                )
                if head != track.head:
                    self._tracks.put(check.key, track.model_copy(update={"unfinished": [*heads, head][0]}))
                check.outcome, check.track = policy.tick(changed, [*heads, head], time.time()), changed
        except Cancelled:
            raise
        except BisectbotError as error:
            check.error, track.unfinished = error, None
        self._tracks.change(check.key, lambda _: check.track if check.track.status or check.track.findings else None)

    def _post(self, checks: list[_Check]) -> None:
        """All that began, and then all that ended, so that probes with one culprit meet in one issue."""
        issues, findings = self._issues, [(check, finding) for check in checks for finding in check.track.findings]
        for check, finding in findings:
            if issues and not finding.posted and not finding.from_start:
                issue = issues.open(check.track, check.probe_id, finding)
                finding.issue_number, finding.issue = issue.number, issue.html_url
                self._tracks.put(check.key, check.track)
        for check, finding in findings:
            if finding.recovery and (issues or not finding.posted):
                if issues and finding.posted:
                    issues.close(check.track, check.probe_id, finding)
                check.track.findings.remove(finding)
                self._tracks.put(check.key, check.track)

    def _unless_unreachable(self, action: Callable[[], None]) -> None:
        """If GitHub is down, the tests go on, and it isn't waited for again in this tick."""
        try:
            if not self._unreachable:
                action()
        except MachineFault as error:
            self._unreachable = error
