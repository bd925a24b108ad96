"""What the watch says of a finding: the same sentences in a terminal and in an issue."""

import re
from collections.abc import Callable

from ..model.watch import Finding, Track
from ..text import figure, listed, relative_change, shorten

Quote = Callable[[str], str]  # makes users' text safe for where it goes


def title(track: Track, finding: Finding) -> str:
    result = finding.result
    if finding.kind == "untestable":
        return f"The head of {track.branch} can't be tested"
    what = {"failure": f"{track.probe} fails", "step": f"{track.metric} regressed", "drift": f"{track.metric} drifted"}
    what["worse"] = f"{listed(finding.names)} got worse"
    since = ""
    if result and result.culprit:
        since = f" since {result.culprit[:9]}: {shorten(result.commits[result.culprit].subject, 100)}"
    # A title has no code spans, so a space of no width keeps a subject from mentioning or linking.
    return re.sub("([@#])", "\\1\u200b", f"{what[finding.kind]} on {track.branch}{since}")


def began(track: Track, finding: Finding, quote: Quote) -> str:
    probe, where = quote(track.probe), f"{quote(track.branch)} at {finding.head[:9]}"
    if finding.kind == "untestable":
        return f"The probe {probe} can't be run on {where}, so a regression would go unseen: {quote(finding.what)}"
    if finding.kind != "failure":
        how = "drifted from its baseline" if finding.kind == "drift" else "regressed"
        return _then(f"The probe {probe} has {how} on {where}: {quote(finding.what)}", finding.note)
    if finding.from_start:
        note = "No good commit is known. If you know one, `bisectbot run` finds the culprit."
        return _then(f"The probe {probe} fails on {where}, the first head tested: {quote(finding.what)}", note)
    how = "fails in a new way" if finding.tolerated else "fails"
    return _then(f"The probe {probe} {how} on {where}: {quote(finding.what)}", finding.note)


def ended(track: Track, finding: Finding, quote: Quote) -> str:
    assert finding.recovery
    how = {"untestable": "can be run again", "failure": "passes again"}.get(finding.kind, "has recovered")
    how = "no longer fails in this way" if finding.tolerated else how
    said = f"The probe {quote(track.probe)} {how} on {quote(track.branch)} at {finding.recovery.head[:9]}."
    return _then(said, finding.recovery.note)


def _then(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if second else first


def went(metric: str, before: float, after: float) -> str:
    share = f" ({relative_change(before, after)})" if before else ""
    return f"{metric} went from {figure(before)} to {figure(after)}{share}"
