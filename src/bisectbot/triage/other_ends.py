"""Ends that are no version: dates, "since #123", and main. They count only where no version was found."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..ci.issues import CiReport
from .claims import blames_an_unnumbered_version
from .cues import HEDGE, Stance, stance_of
from .findings import ReportFinding, quote
from .posts import Post, sentences_of
from .versions import Versions

_DATE = re.compile(r"(?<![\w/.-])20[23]\d-[01]\d-[0-3]\d(?![\w/-]| \d\d:)")
_SINCE = re.compile(r"\b(?:since|after|starting (?:with|from)) (?:pr ?)?(#\d{3,6})\b")
_MOST_LINES = 500


def with_other_ends(versions: Versions, report: Post, ci: CiReport) -> Versions:
    ends: dict[Stance, list[str]] = {"good": versions.good, "bad": versions.bad}
    findings, warnings = list(versions.findings), list(versions.warnings)
    if ci.is_about_ci and ci.good and ci.bad and not _DATE.match(ci.good[:10]):
        ends = {"good": [ci.good], "bad": [ci.bad]}
    for end, revision, sentence in _stated(report):
        if not ends[end] and [revision] not in ends.values():
            ends[end] = [revision]
            findings.append(ReportFinding(end, revision, quote(sentence), 0))
    if not ends["bad"] and (ends["good"] or blames_an_unnumbered_version(report)):
        ends["bad"] = ["main"]
        warnings.append(
            "The report gives no number for the version that fails, so main stands for it. "
            "If the report is old, give its date as `--bad`."
        )
    return replace(versions, good=ends["good"], bad=ends["bad"], findings=findings, warnings=warnings)


def _stated(report: Post) -> Iterator[tuple[Stance, str, str]]:
    sentences = (sentence for line in report.prose[:_MOST_LINES] for sentence in sentences_of(line))
    for sentence in sentences:
        for clause in re.split(r"[,;]| but | and (?=[a-z])", sentence.lower()):
            dates, stance = sorted(_DATE.findall(clause)), stance_of(clause)
            if HEDGE.search(clause):
                continue
            if len(dates) == 2 and stance != "good":  # "between ... and ..."
                yield "good", dates[0], sentence
                yield "bad", dates[1], sentence
            elif dates and stance:
                yield stance, dates[0], sentence
            elif stance != "good" and (since := _SINCE.search(clause)):
                yield "bad", since[1], sentence
