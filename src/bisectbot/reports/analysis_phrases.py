"""Wording that every report of `explain` shares."""

from ..model.analyses import Analysis
from ..model.results import Result
from ..text import duration, plural


def revert(result: Result, analysis: Analysis) -> str:
    if not analysis.revert:
        return "No revert was seen to cure the bad end."
    what = "the commit" if analysis.revert_of == "commit" else "only what is guilty"
    return f"Reverting {what} was seen to cure the bad end, {result.label(result.bad)}."


def get_revert(analysis: Analysis) -> str:
    """For a patch that can't be shown whole."""
    where = f"`bisectbot explain {analysis.id} --save-revert FILE`"
    what = f"that of the whole commit, {analysis.culprit[:12]}" if analysis.revert_of == "commit" else "not shown"
    return f"The tested revert is {what}. On the machine that searched, {where} writes the patch."


def affected(analysis: Analysis) -> str:
    if analysis.first_release:
        return f"{analysis.first_release} is the first release that has it."
    return "No tagged release has it."


def effort(analysis: Analysis) -> str:
    return f"{plural(analysis.builds, 'build')}, {plural(analysis.runs, 'run')}, {duration(analysis.seconds)}"
