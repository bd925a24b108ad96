"""A tick, and the stored tracks, for a terminal and as JSON."""

import time
from statistics import median
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..model.watch import Finding, Tick, Track
from ..text import figure, shorten
from . import watch_phrases
from .as_json import result_json
from .terminal import plain, print_result, sentence, table

_STYLES = {"good": "green", "fixed": "bold green", "regressed": "bold red", "untestable": "yellow"}


def tick_json(tick: Tick) -> dict[str, Any]:
    checks = [
        {
            "probe": check.label,
            "status": check.outcome.status,
            "result": check.outcome.result and result_json(check.outcome.result),
            "detail": str(check.error) if check.error else detail(check.track),
            "findings": list(map(_finding_json, check.track.unresolved())),
            "logs": check.track.logs,
        }
        for check in tick.checks
    ]
    failed = {"error": "\n".join(map(str, tick.errors)), "exit_status": tick.exit_status} if tick.errors else {}
    return {"branch": tick.branch, "head": tick.head, "checks": checks, **failed}


def print_tick(console: Console, tick: Tick) -> None:
    for check in tick.checks:
        news = [(watch_phrases.began(check.track, one, str), one.result, one.issue) for one in check.outcome.found]
        for one in check.outcome.ended:
            fix = one.recovery.result if one.recovery else None
            news.append((watch_phrases.ended(check.track, one, str), fix, one.issue))
        for sentences, result, issue in news:
            console.print(sentence(sentences.replace("\n\n", "\n"), "bold"), soft_wrap=True)
            if result:
                print_result(console, result)
            else:
                console.print(plain(f"Logs: {check.track.logs}"), soft_wrap=True)
            console.print(plain(f"Issue: {issue}\n" if issue else ""), soft_wrap=True)
    rows = table("Probe", "Status", f"On {shorten(tick.branch, 60)} at {tick.head[:9]}")
    for check in tick.checks:
        said = str(check.error).partition("\n")[0] if check.error else detail(check.track)
        rows.add_row(plain(check.label), _status(check.outcome.status), plain(shorten(said, 160)))
    console.print(rows)


def track_json(track: Track) -> dict[str, Any]:
    history = [point.model_dump(include={"commit", "time", "fails", "passes", "values"}) for point in track.history]
    return {
        **track.model_dump(
            include={"repository", "branch", "probe", "status", "head", "checked", "metric", "baseline"}
        ),
        "detail": detail(track),
        "findings": list(map(_finding_json, track.unresolved())),
        "logs": track.logs,
        "history": history,
    }


def tracks_table(tracks: list[Track]) -> Table:
    rows = table("Watched", "Branch", "Head", "When", "Status", "")
    for track in tracks:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(track.checked)) if track.checked else ""
        head, said = plain((track.head or "")[:9], "cyan"), plain(shorten(detail(track), 160))
        rows.add_row(plain(track.probe), plain(track.branch), head, when, _status(track.status or "started"), said)
    return rows


def detail(track: Track) -> str:
    """One line on where the probe stands."""
    if track.why_untestable:
        return track.why_untestable
    if findings := track.unresolved():
        return "; ".join(map(_briefly, findings))
    values = track.history[-1].values if track.history else ()
    if not (track.baseline and values):
        return ""
    return f"{track.metric} {figure(median(values))} (baseline {figure(track.baseline.value)})"


def _briefly(finding: Finding) -> str:
    culprit = finding.result and finding.result.culprit
    since = f"since {culprit[:9]}" if culprit else f"first seen at {finding.head[:9]}"
    return f"{since}: {finding.what}"


def _finding_json(finding: Finding) -> dict[str, Any]:
    result = finding.result
    searched = {"search": result and result.id, "culprit": result and result.culprit}
    return {"kind": finding.kind, "head": finding.head, "what": finding.what, **searched, "issue": finding.issue}


def _status(status: str) -> Text:
    return Text(status, _STYLES.get(status, "red"))
