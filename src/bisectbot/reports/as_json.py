"""The JSON that scripts are written against. Keys are only ever added."""

from typing import Any

from ..model.analyses import Analysis
from ..model.comparisons import Comparison
from ..model.results import Result
from .comparison import comparison_json
from .public import Public, masker_of, with_texts_changed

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
    masked = masked.but(comparison=_with_its_commands(masked, result))
    result = masked.but(command=result.command, good=result.good, bad=result.bad)
    stored = result.model_dump(mode="json", include=set(_AS_STORED))
    untestable = [
        {"commit": stretch.commit, "commits": stretch.last - stretch.first + 1, "reason": stretch.reason}
        for stretch in result.stretches
    ]
    counts = {"builds": result.builds, "runs": result.probe_runs, "borrowed_runs": result.borrowed_runs}
    counts["reused_runs"] = result.reused_runs
    if result.comparison:
        counts |= comparison_json(result.comparison)
    return {
        "schema": SCHEMA,
        **{name: stored[name] for name in _AS_STORED},
        "untestable": untestable,
        **counts,
    }


def _with_its_commands(masked: Result, result: Result) -> Comparison | None:
    if not (masked.comparison and result.comparison):
        return None
    pairs = zip(masked.comparison.rows, result.comparison.rows, strict=True)
    return masked.comparison.but(rows=tuple(row.but(command=typed.command) for row, typed in pairs))


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    inside = analysis.inside and result_json(analysis.inside)
    analysis = with_texts_changed(analysis, masker_of(analysis.id).only_secrets)
    return {"schema": SCHEMA, **analysis.model_dump(mode="json", exclude={"seconds", "inside"}), "inside": inside}
