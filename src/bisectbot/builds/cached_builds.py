"""Get a native build: from this machine's cache, else from the shared one, else by making it."""

from collections.abc import Callable
from pathlib import Path

from ..history.contents import blobs_at
from ..system import logs
from ..system.untrusted import emptied
from ..text import digest
from . import outputs
from .cache import Entry, Facts, Kind
from .recipe import BuildJob, Unbuildable
from .shared_cache import SharedCache


def cached_build(
    job: BuildJob,
    shared: SharedCache,
    key: str,
    build: Callable[[Path], Facts],
    compilers: str,
    misfit: Callable[[Facts], object],
    check: Callable[[Path, Facts], None] = lambda folder, facts: None,
) -> Entry:
    """The build of `job.native_of`, which is checked out only if `build` has to run.

    A key can't hold what only a build finds out, such as the tracked files that it edits. So an entry records those,
    and where they differ, the difference leads on to another key. `misfit` gives any other difference between an
    entry's facts and this run, or None. `check` raises Unbuildable if a build from elsewhere doesn't work here.

    A build made here is made again when `compilers` changes. A shared one serves with any compilers, or with none.
    """
    made_now = False

    def make(folder: Path) -> Facts:
        nonlocal made_now
        if not job.cold and (facts := _fetch(job, shared, folder, check)):
            return facts
        if job.native_of != job.commit:
            job.check_out(job.native_of)
        facts, made_now = build(folder), True
        job.check_out(job.commit)  # so the first run, like every later one, sees the outputs and no leftovers
        return facts | {"commit": job.native_of, "compilers": compilers, "tracked": _tracked(job, facts)}

    key = digest(key, job.cold) if job.cold else key
    while True:
        entry = job.use(Kind.BUILD, key, make, outputs.intact)
        tracked = _tracked(job, entry.facts)
        differences = [tracked != entry.facts["tracked"] and [tracked], misfit(entry.facts)]
        differences.append(not entry.facts.get("shared") and entry.facts["compilers"] != compilers and compilers)
        if not (job.cold or entry.facts.get("bound_to")):
            shared.publish(entry)
        if made_now or not any(differences):
            return entry
        key = digest(key, differences)


def _tracked(job: BuildJob, facts: Facts) -> dict[str, str]:
    """The files outside the key that this build replaces or reads, as the commit has them."""
    return blobs_at(job.repository, job.native_of, [*facts["files"], *facts.get("also_reads", ())])


def _fetch(job: BuildJob, shared: SharedCache, folder: Path, check: Callable[[Path, Facts], None]) -> Facts | None:
    if not (facts := shared.fetch(folder.name, folder, job.cache.entries)):
        return None
    try:
        check(folder, facts)
    except Unbuildable as error:
        logs.note(job.log, f"the shared build doesn't work on this machine: {error}")
        emptied(folder)
        return None
    return facts | {"shared": True}
