"""The JSON that scripts are written against. Keys are only ever added."""

from typing import Any

from ..model.analyses import Analysis
from ..model.results import Result
from .public import Public, with_texts_changed
from .scrubbing import scrub

SCHEMA = 1
_AS_STORED = (
    *("id", "outcome", "kind", "culprit", "candidates", "confidence", "causes", "summary", "advice"),
    *("good", "bad", "probe", "params", "command", "failure", "metric", "checks", "pins", "machine", "logs"),
    *("repairs", "patches", "earlier", "other_failures"),
)


def result_json(result: Result) -> dict[str, Any]:
    """Secrets are masked, but for those in `command`, which has to repeat the search."""
    masker = Public(result).masker
    masked = with_texts_changed(result, masker.only_secrets)
    result = masked.but(command=result.command, good=result.good, bad=result.bad)
    stored = result.model_dump(mode="json", include=set(_AS_STORED))
    untestable = [
        {"commit": stretch.commit, "commits": stretch.last - stretch.first + 1, "reason": stretch.reason}
        for stretch in result.stretches
    ]
    counts = {"builds": result.builds, "runs": result.probe_runs, "borrowed_runs": result.borrowed_runs}
    counts["reused_runs"] = result.reused_runs
    return {"schema": SCHEMA, **{name: stored[name] for name in _AS_STORED}, "untestable": untestable, **counts}


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    inside = analysis.inside and result_json(analysis.inside)
    analysis = with_texts_changed(analysis, scrub)
    return {"schema": SCHEMA, **analysis.model_dump(mode="json", exclude={"seconds", "inside"}), "inside": inside}
