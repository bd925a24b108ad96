"""What a person tells a search: commits to leave alone, and verdicts that stand in for runs."""

from collections.abc import Iterable, Sequence
from typing import Literal

from ..errors import Mistake
from ..history.repository import Repository
from ..history.revisions import resolve
from ..model.observations import JournalEntry, Observation
from ..model.variants import Purpose, Variant

Mark = Literal["good", "bad", "skip"]
SKIPPED = "a person said to skip it"


def skipped_commits(repository: Repository, skips: Sequence[str]) -> frozenset[str]:
    found: set[str] = set()
    for text in skips:
        first, dots, last = text.strip().partition("..")
        if dots and (not first or not last or last.startswith(".")):
            raise Mistake(f"--skip '{text}' isn't a revision or a range A..B.")
        ends = [resolve(repository, end) for end in (first, last) if end]
        commits = repository.git("rev-list", "..".join(ends)).split() if dots else ends
        if not commits:
            raise Mistake(f"--skip '{text}' holds no commit. A..B goes from the older to the newer, and leaves out A.")
        found.update(commits)
    return frozenset(found)


def mark_entry(sha: str, mark: Mark) -> JournalEntry:
    seen = Observation(commit=sha, status=int(mark == "bad"), untestable=SKIPPED if mark == "skip" else None)
    return JournalEntry(variant=Variant(source=sha), purpose=Purpose(kind="mark"), observation=seen)


def mark_of(entry: JournalEntry) -> Mark:
    return "skip" if entry.observation.untestable else "good" if entry.observation.passed else "bad"


def marks_in(entries: Iterable[JournalEntry]) -> dict[str, Mark]:
    return {entry.variant.source: mark_of(entry) for entry in entries if entry.purpose.kind == "mark"}
