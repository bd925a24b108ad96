"""Test some revisions, each once or a few times."""

import math
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..bisect.changes import Change, patched, read_change
from ..engine.journal import Journal, runs_of
from ..engine.loop import Jobs, Loop, OutOfBudgetError
from ..engine.verdicts import Judge
from ..errors import Mistake
from ..history.git import git_or_none
from ..history.pull_requests import Revision, resolve_now
from ..history.repository import Repository
from ..history.revisions import releases
from ..model.checked import Checked, CheckTable
from ..model.observations import JournalEntry
from ..model.request import Setup
from ..model.variants import Job, Purpose, Variant
from ..probe.catalog import is_auto
from ..text import listed
from .parts import Context, Parts, open_loop, open_parts

MOST_RELEASES = 12  # each takes an environment and a build
OUT_OF_BUDGET = "the budget ran out"


@dataclass(frozen=True)
class CheckRequest:
    revisions: tuple[str, ...] = ()
    releases: bool = False
    patch: tuple[str, ...] = ()
    repeat: int = 1
    max_runs: float = math.inf
    max_time: float | None = None

    def __post_init__(self) -> None:
        for flag, value in (("--repeat", self.repeat), ("--max-runs", self.max_runs), ("--max-time", self.max_time)):
            if value is not None and not value > 0:
                raise Mistake(f"{flag} must be above 0, not {value:g}.")

    def command_line(self, flags: Sequence[str]) -> str:
        words = [*self.revisions, *(word for patch in self.patch for word in ("--patch", patch))]
        words += ["--releases"] if self.releases else []
        words += ["--repeat", str(self.repeat)] if self.repeat > 1 else []
        return shlex.join(["bisectbot", "check", *words, *flags])


def check_commit(setup: Setup, revision: str, count: int, context: Context) -> Checked:
    return check_revisions(setup, CheckRequest((revision,), repeat=count), context).rows[0]


def check_revisions(setup: Setup, request: CheckRequest, context: Context) -> CheckTable:
    """Each check makes new runs, unless the same one was interrupted."""
    if not request.revisions and not request.releases:
        raise Mistake("Give a revision to test, or --releases.")
    if is_auto(setup.probe, context.config.probe_dirs):
        raise Mistake(
            "--probe auto judges a version only against another, so it can't call one good or bad. "
            "Use `bisectbot compare`, or a probe with a test of its own, such as `--probe request --set match=TEXT`."
        )
    revisions: list[Revision] = []

    def choose(repository: Repository) -> list[str]:
        revisions.extend(revisions_of(request, repository))
        return [revision.commit for revision in revisions]

    with open_parts(setup, context, choose) as parts:
        changes = [read_change(parts.repository, text, context.folder) for text in request.patch]
        own = [with_changes(parts.repository, parts.variant(one.commit), changes) for one in revisions]
        bases = [parts.variant(one.base) for one in revisions if one.base]
        variants = list(dict.fromkeys(one for one in (*own, *bases) if isinstance(one, Variant)))
        commits = [variant.commit for variant in variants]
        if commits:
            parts.builds.check(variants[0], commits)
        key, purpose = parts.key("check", *commits), Purpose(kind="check", series=f"of {request.repeat}")
        if len(commits) == 1:
            parts.released.adopt(key, "check", *commits)
        earlier = parts.store.runs.entries(parts.store.latest_id(key) or "")
        is_same = bool(earlier) and all(entry.purpose == purpose for entry in earlier)
        resumes = is_same and any(_lacks(variant, earlier, request.repeat) for variant in variants)
        title = f"{parts.workloads.own.probe.name} at {listed(one.text for one in revisions)}"
        command = request.command_line(setup.flags())
        with open_loop(parts, key, title, command, not resumes, request.max_runs, request.max_time) as loop:
            with suppress(OutOfBudgetError):
                _run(parts, loop, variants, purpose, request.repeat)
            rows = []
            for revision, variant in zip(revisions, own, strict=True):
                row = _row(parts, loop.journal, revision, variant)
                base = revision.base and _row(parts, loop.journal, revision, parts.variant(revision.base))
                rows.append(row.but(base=base.but(rev=base.commit.sha)) if base else row)
            complete = not any(_lacks(variant, loop.journal.entries, request.repeat) for variant in variants)
            return finished(loop.journal, CheckTable(id=loop.journal.id, rows=rows, logs="", complete=complete))


def revisions_of(request: CheckRequest, repository: Repository) -> list[Revision]:
    found = [resolve_now(repository, text) for text in request.revisions]
    if not request.releases:
        return found
    repository.fetch_upstream()  # a clone's tags may be old
    tags = [tag for version, tag in releases(repository).items() if not version.is_prerelease]
    if not tags:
        raise Mistake(f"--releases: {repository.name} has no tag such as v1.2.3.")
    if len(tags) > MOST_RELEASES:
        repository.notice(f"Testing the last {MOST_RELEASES} of {len(tags)} releases. Name any older ones.")
    return [*found, *(Revision(tag, repository.tags()[tag]) for tag in tags[-MOST_RELEASES:])]


def with_changes(repository: Repository, variant: Variant, changes: Sequence[Change]) -> Variant | str:
    """Or why it can't have them. Its verdict would otherwise pass for the patch's."""
    for change in changes:
        changed = patched(repository, variant, [change])
        has_it = change.commit and is_ancestor(repository, change.commit, variant.source)
        if changed == variant and not has_it:
            return f"{change.name} doesn't apply to it, or is in it already"
        variant = changed
    return variant


def is_ancestor(repository: Repository, older: str, newer: str) -> bool:
    return git_or_none(repository.path, "merge-base", "--is-ancestor", older, newer) is not None


def untested(journal: Journal, revision: Revision, why: str) -> Checked:
    return Checked(rev=revision.text, commit=journal.commit(revision.commit), verdict="untestable", tally=why)


def finished(journal: Journal, table: CheckTable) -> CheckTable:
    rows = table.rows
    summary = rows[0].summary if len(rows) == 1 else "; ".join(f"{row.rev} is {row.verdict}" for row in rows) + "."
    journal.store.update(journal.id, summary)
    return table.but(logs=str(journal.logs))


def _lacks(variant: Variant, entries: Sequence[JournalEntry], count: int) -> int:
    """How many more runs it needs. One that didn't get as far as the probe ends them."""
    seen = runs_of(variant, entries)
    return max(0, count - len(seen)) if all(one.probe_log for one in seen) else 0


def _run(parts: Parts, loop: Loop, variants: Sequence[Variant], purpose: Purpose, count: int) -> None:
    journal = loop.journal

    def decide(running: Jobs) -> Job | bool | None:
        for variant in variants:
            started, done = sum(job.variant == variant for job in running), len(runs_of(variant, journal.entries))
            is_being_built = started and not done
            if _lacks(variant, journal.entries, count) > started and not is_being_built:
                where = f" at {variant.source[:9]}" if len(variants) > 1 else ""
                journal.tell(stage=f"run {done + started + 1} of {count}{where}")
                return Job(variant, purpose, parts.rules.time_limit([]))
        return None if running else True

    loop.run(decide, lambda: Judge.of_single_runs(parts.rules.criterion))
    seen = [entry.observation for entry in journal.entries]
    if seen and not any(one.started for one in seen):  # at some revisions only, it may be their own fault
        raise Mistake(f"At {journal.commit(seen[-1].commit).label}, {seen[-1].why_not_started}")


def _row(parts: Parts, journal: Journal, revision: Revision, variant: Variant | str) -> Checked:
    if isinstance(variant, str):
        return untested(journal, revision, variant)
    entries = [entry for entry in journal.entries if entry.variant == variant and entry.purpose.is_a_run]
    if not entries:
        return untested(journal, Revision(revision.text, variant.source), OUT_OF_BUDGET)
    runs = list(map(Judge.of_single_runs(parts.rules.criterion).run, entries))
    failures = [run.detail for run in runs if run.verdict == "fail"]
    last = entries[-1].observation
    verdict = "bad" if failures else "good" if any(run.verdict == "pass" for run in runs) else "untestable"
    verdict = verdict if last.started else "untestable"
    return Checked(
        rev=revision.text,
        commit=journal.commit(variant.source),
        verdict=verdict,
        tally=runs[-1].detail if verdict == "untestable" else f"fails {len(failures)} of {len(runs)}",
        runs=runs,
        failure=failures[0] if failures else None,
        patches=[patch.name for patch in variant.patches],
        machine=last.machine,
        repairs=last.repairs,
    )
