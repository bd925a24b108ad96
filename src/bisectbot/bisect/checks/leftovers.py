"""Did a file that another commit's run left behind set the suspect and its parent apart?

A cache in a folder that all commits share can carry the bad end's failure to an innocent commit, or the
good end's health to a guilty one. It is written once, so no order of runs shows that.
"""

from collections.abc import Iterator

from ...engine.journal import runs_of
from ...engine.linear_space import Arm
from ...probe.doings import hiding
from ...text import listed
from .suspect import CheckResult, Suspect

_ADVICE = (
    "Let the probe remove that file before it starts, or keep it in `$TMPDIR` or `~/.cache`, which no two commits "
    "share. Then search again with `--fresh`."
)


def check_leftovers(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    space = suspect.space
    for sha, paths in _read_by_one_side(suspect).items():
        files, settings = listed(paths, 3), hiding(paths, space.base.settings)
        arm = Arm(f"{sha[:9]} without what other runs left", suspect.variant(sha).but(settings=settings))
        fails = suspect.should_fail(sha)
        found = suspect.trials.state_of(arm, expected=fails)
        read = f"{sha[:9]} read {files}, which another commit's run had written"
        if found.broken is None or (found.last and set(paths).intersection(found.last.read_shared)):
            detail = f"{read}, and can't be tested without that"
            yield CheckResult(name, "contradicted", detail, acquits=True, advice=(_ADVICE,))
        elif found.broken == fails:
            yield CheckResult(name, "confirmed", f"{read}; without that it {found}")
        elif settings == space.base.settings:
            yield CheckResult(name, "contradicted", f"{read}; it then {found}", acquits=True, advice=(_ADVICE,))
        else:
            again = space.over(space.span, base=space.base.but(settings=settings))
            summary = f"Runs left {files} behind, which misled others, so each was then kept from seeing that."
            yield CheckResult(name, "noted", f"{read}; without that it {found}", summary=summary, search_again=again)


def _read_by_one_side(suspect: Suspect) -> dict[str, list[str]]:
    """If both sides read such a file, as with data that the first run fetched, the difference is their own."""
    journal = suspect.trials.journal
    read = {}
    for sha in suspect.pair_that_ran:
        runs = runs_of(suspect.variant(sha), journal.entries)
        read[sha] = {path for seen in runs for path in seen.read_shared}
    by_both = set.intersection(*read.values()) if len(read) > 1 else set()
    if all(paths == by_both for paths in read.values()):
        return {}
    writers, found = journal.store.runs.writers(), {}
    for sha, paths in read.items():
        own = {suspect.variant(sha).commit}
        if left := sorted(path for path in paths - by_both if writers.get(path, own) != own):
            found[sha] = left
    return found
