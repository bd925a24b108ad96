"""A log says that the disk, the memory or the network failed. Is it the machine, or this commit?"""

import uuid
from collections.abc import Generator
from dataclasses import replace

from ..errors import MachineFault
from ..logparse.log_lines import masked
from ..model.observations import JournalEntry, Observation
from ..model.variants import Job, Purpose
from .journal import Journal

# It yields each job to run and is sent what that showed. In the end it returns the runs to store.
Attempts = Generator[Job, Observation, list[tuple[Job, Observation]]]
# These runs are stored, but are no evidence about any commit.
_SUSPECTED = Purpose(kind="prepare", label="suspected fault of the machine")
_CONTROL = Purpose(kind="prepare", label="checking the machine")
_SOUND = " (at this commit only: one that worked before still does)"


def with_a_check_of_the_machine(job: Job, journal: Journal) -> Attempts:
    """The job's run, after any that checked its claim. Raises unless a commit that worked before still does."""
    seen = yield job
    if not seen.blames_the_machine or job.purpose.is_a_hint:
        return [(job, seen)]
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
