"""A log blames the disk, the memory or the network, or run after run fails in a new way.

Is it the machine, or these commits? A commit that worked before is run again to find out.
"""

import uuid
from collections.abc import Generator
from dataclasses import replace
from itertools import takewhile

from ..errors import MachineFault
from ..logparse.causes import failures_of
from ..logparse.log_lines import masked
from ..model.observations import JournalEntry, Observation
from ..model.variants import Job, Purpose
from .journal import Journal

# It yields each job to run and is sent what that showed. In the end it returns the runs to store.
Attempts = Generator[Job, Observation, list[tuple[Job, Observation]]]
# These runs are stored, but are no evidence about any commit.
_SUSPECTED = Purpose(kind="prepare", label="suspected fault of the machine")
_CONTROL = Purpose(kind="prepare", label="checking the machine")
_IN_A_ROW = 6  # runs with one new failure, which is all the tries of two commits
_SOUND = " (at this commit only: one that worked before still does)"


def with_a_check_of_the_machine(job: Job, journal: Journal) -> Attempts:
    """The job's run, after any that checked its claim. Raises unless a commit that worked before still does."""
    seen = yield job
    if job.purpose.is_a_hint:
        return [(job, seen)]
    if not seen.blames_the_machine:
        return (yield from _with_a_check_for_an_outage(job, seen, journal))
    entries = list(journal.entries)
    if seen.broken_entry and any(_same_claim(entry, seen) for entry in entries):  # a check would cost two builds
        return [(job, _blaming_the_commit(seen))]
    control = _control(job, seen, entries)
    if control is None:
        raise _fault(seen, journal)
    checked = yield control
    if checked.blames_the_machine or not checked.probe_log:
        raise _fault(checked if checked.blames_the_machine else seen, journal)
    again = yield job  # the fault may have passed
    return [(replace(job, purpose=_SUSPECTED), seen), (control, checked), (job, _blaming_the_commit(again))]


def _with_a_check_for_an_outage(job: Job, seen: Observation, journal: Journal) -> Attempts:
    """A service that is down, or a licence that has run out, looks like a stretch of broken commits."""
    entries = list(journal.entries)
    streak = _unchecked_streak(job, seen, entries)
    passed = [entry for entry in entries if entry.observation.passed]
    control = _control(job, seen, passed) if streak else None
    if control is None:
        return [(job, seen)]
    checked = yield control
    if _identity(checked) != _identity(seen):
        return [(job, seen), (control, checked)]
    numbers = {entry.number for entry in streak}
    journal.forget(lambda entry: entry.number in numbers)  # they say nothing of their commits
    line = failures_of(checked)[0].line
    claim = f"Every run now fails, even at a commit that worked before, so the cause is no commit: {line}"
    raise _fault(checked.but(untestable=claim), journal)


def _unchecked_streak(job: Job, seen: Observation, entries: list[JournalEntry]) -> list[JournalEntry]:
    """The last runs, if they all failed as this one did, in a way that is new since the ends and unchecked."""
    failure = _identity(seen)
    if failure is None or not job.purpose.is_search:
        return []
    runs = (entry for entry in reversed(entries) if entry.purpose.is_a_run and not entry.reused)
    streak = list(takewhile(lambda entry: _identity(entry.observation) == failure, runs))
    if len(streak) + 1 < _IN_A_ROW or all(entry.variant == job.variant for entry in streak):
        return []
    first = next(index for index, entry in enumerate(entries) if _identity(entry.observation) == failure)
    settled = any(entry.purpose.kind == "ends" or entry.purpose == _CONTROL for entry in entries[first:])
    return [] if settled else streak


def _identity(seen: Observation) -> tuple[str, str, str] | None:
    return failures_of(seen)[0].identity if seen.failed and not seen.expected else None


def _control(job: Job, seen: Observation, entries: list[JournalEntry]) -> Job | None:
    """A commit that has worked, to run again. If a build made the claim, it is built anew too."""
    worked = [
        entry
        for entry in entries
        if entry.observation.probe_log
        and entry.observation.untestable is None
        and not entry.observation.timed_out
        and (entry.observation.built_from == "source" or not seen.broken_entry)
        and entry.variant != job.variant
        and not entry.purpose.is_a_hint
        and not entry.reused
    ]
    if not worked:
        return None
    variant = max(worked, key=lambda entry: entry.observation.passed).variant
    return Job(variant.but(cold=uuid.uuid4().hex) if seen.broken_entry else variant, _CONTROL, job.timeout)


def _same_claim(entry: JournalEntry, seen: Observation) -> bool:
    return masked(entry.observation.untestable or "") == masked(_blaming_the_commit(seen).untestable or "")


def _blaming_the_commit(seen: Observation) -> Observation:
    if not seen.blames_the_machine:
        return seen
    line = (seen.untestable or "").partition(": ")[2]
    return seen.but(untestable=line + _SOUND, blames_the_machine=False)


def _fault(seen: Observation, journal: Journal) -> MachineFault:
    log = seen.probe_log or seen.build_log
    return MachineFault(f"{seen.untestable}" + (f"\nThe log: {journal.logs / log}" if log else ""))
