"""Wording that every kind of report shares."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from ..model.results import Cause, CommitInfo, Earlier, Measure, Reproduction, Result, Run, Stretch
from ..text import duration, figure, listed, plural, relative_change
from .scrubbing import MASK

VERDICTS = {"pass": "passes", "fail": "fails", "other": "fails otherwise", "untestable": "untestable", "built": "built"}
MARKS = {"confirmed": "✓", "contradicted": "✗", "skipped": "–", "noted": "·"}
_ON_GITHUB = re.compile(r"(?:https://|ssh://git@|git@)github\.com[/:]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def github_page(result: Result) -> str | None:
    found = _ON_GITHUB.fullmatch(result.repository)
    return f"https://github.com/{found[1]}" if found else None


def percent(confidence: float) -> str:
    """Rounded down, so that it never claims more."""
    digits = 1 if confidence <= 0.999 else 4
    return f"{math.floor(confidence * 10 ** (digits + 2) + 1e-6) / 10**digits:g}%"


def byline(commit: CommitInfo) -> str:
    return f"{commit.author}, {date(commit)}"


def date(commit: CommitInfo) -> str:
    return f"{datetime.fromtimestamp(min(commit.time, 2**37), UTC):%Y-%m-%d}"


def repository(result: Result) -> str:
    """A local path means nothing to the reader."""
    return result.repository.rpartition("/")[2] if result.repository.startswith("/") else result.repository


def how_to_repeat(recipe: Reproduction) -> str:
    steps = []
    if recipe.in_a_clone:
        steps.append("in a clone of the repository")
    if recipe.files:
        steps.append(f"with {_file_names(recipe.files)} saved from below")
    sentences = [f"Run this {', '.join(steps)}." if steps else "Run this."]
    if recipe.missing:
        verb = "isn't" if len(recipe.missing) == 1 else "aren't"
        sentences.append(f"It also needs {_file_names(recipe.missing)}, which {verb} shown here.")
    if any(MASK in text for text in (lines_to_repeat(recipe), *recipe.files.values())):
        sentences.append(f"Each `{MASK}` stands for a value that may be secret.")
    return " ".join(sentences)


def _file_names(names: Iterable[str]) -> str:
    return listed((f"`{name}`" for name in names), most=8)


def lines_to_repeat(recipe: Reproduction) -> str:
    """With `check` lines, the search is left as a comment, so that all can be pasted without starting it."""
    search = ["", "# The whole search:", *(f"# {line}" for line in recipe.search.split("\n"))]
    return "\n".join([*recipe.exports, *recipe.checks, *(search if recipe.checks else [recipe.search])])


def hardware(machine: Mapping[str, str]) -> str:
    labels = {
        "driver": "driver ",
        "cuda": "CUDA ",
        "torch": "torch ",
        "nvcc": "nvcc ",
        "architectures": "built for ",
        "wheel": "wheel ",
        "image": "image ",
        "libraries": "libraries: ",
    }
    first = machine.get("gpu") or machine.get("system", "")
    return ", ".join([first, *(label + machine[name] for name, label in labels.items() if name in machine)])


def runs(count: int, borrowed: int) -> str:
    return plural(count, "run") + (f" ({borrowed:,} borrowed)" if borrowed else "")


def as_a_hint(run: Run) -> str:
    """What sets the run apart from the commit's own, if anything."""
    how = f"on the build of {run.donor[:9]}" if run.donor else "traced" if run.is_a_hint else ""
    return ", ".join(filter(None, [how, *run.shortcuts]))


def effort(result: Result) -> str:
    made = runs(result.probe_runs, result.borrowed_runs)
    reused = f" and {result.reused_runs:,} of earlier commands" if result.reused_runs else ""
    seconds = result.elapsed or sum(result.seconds.values())
    return f"{plural(result.builds, 'build')}, {made}{reused}, {duration(seconds)}"


def change(metric: Measure) -> str:
    share = f"{relative_change(metric.good, metric.bad)}, " if metric.good else ""
    return (
        f"{metric.name} is {figure(metric.good)} at the good end and {figure(metric.bad)} at the bad "
        f"({share}noise {metric.noise:.2g})"
    )


def cause(found: Cause) -> str:
    good, bad = ("unset" if value is None else value or "empty" for value in (found.good, found.bad))
    return f"{found.kind} {found.name}: good with {good}, bad with {bad}"


def earlier(result: Result, change: Earlier) -> str:
    commit = result.commits.get(change.commit)
    return f"{result.label(change.commit)} {change.kind} it" + (f": {commit.subject}" if commit else "")


def stretch(found: Stretch) -> str:
    others = found.last - found.first
    return found.commit[:9] + (f" and {plural(others, 'neighbour')}" if others else "") + f": {found.reason}"


def hiding(result: Result) -> list[Stretch]:
    """The untestable stretches that lie among the candidates, or just before them."""
    if result.outcome != "range" or not result.belief:
        return []
    top = max(result.belief.values())
    held = [position for position, chance in result.belief.items() if chance > top / 100]
    return [found for found in result.stretches if found.last >= min(held) - 1 and found.first <= max(held)]


def outcome_of(run: Run) -> str:
    return VERDICTS[run.verdict] if run.value is None else figure(run.value)
