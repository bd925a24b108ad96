"""Findings as issues.

An issue's hidden keys say which regression it is about, and which probes still suffer from it. So GitHub, and
not the store, decides whether something has been posted, and a runner that lost its store can take up the thread.
"""

import base64
from collections.abc import Iterator
from contextlib import suppress

from ..bot.follow_ups import explainable
from ..github.api import Refused
from ..github.client import Client
from ..github.models import Issue, marked, unmarked
from ..model.results import Result
from ..model.watch import Finding, Track
from ..reports import watch_phrases
from ..reports.escaping import code
from ..reports.markdown import result_markdown
from ..reports.masking import Masker
from ..reports.public import Public
from ..text import digest

_REMEMBERED = {"kind", "head", "what", "names", "tolerated", "fails", "passes", "was", "now"}
_FOOTER = (
    "The watch stays quiet while this lasts, and closes the issue when it is over. "
    "If you close it, it won't be opened again."
)


def issues_prefix(branch: str) -> str:
    return f"watch:{digest(branch)[:10]}:"


def about_commits(prefix: str, blamed: object) -> str:
    """How the keys of the issues about these commits begin."""
    return f"{prefix}about:{digest(blamed)}:"


class Issues:
    def __init__(self, client: Client, branch: str) -> None:
        self._client, self._prefix = client, issues_prefix(branch)

    def recall(self, track: Track, probe_id: str) -> None:
        """Take over what an earlier store reported, and that isn't over."""
        for issue, _, finding in self._claims(probe_id, self._all()):
            same = [own for own in track.unresolved() if _alike(own, finding)]
            # Of the closed, only one kind could come again under another key.
            if any(own.posted for own in same) or (issue.state != "open" and finding.kind != "untestable"):
                continue
            finding.seen = [finding.head, *(commit for own in same for commit in own.seen if commit != finding.head)]
            finding.issue_number, finding.issue = issue.number, issue.html_url
            track.findings = [finding, *(own for own in track.findings if own not in same)]
            track.head = track.head if same else None  # to be tested for this too
        track.recalled = True

    def open(self, track: Track, probe_id: str, finding: Finding) -> Issue:
        """The finding's issue: its own, or the one that another probe with the same culprit opened."""
        issues, about = self._all(), self._about(probe_id, finding)
        known = {other.issue_number for other in track.findings}
        for issue, _, claimed in self._claims(probe_id, issues):
            forgotten = issue.state == "open" and issue.number not in known and _alike(claimed, finding)
            if forgotten or _is_about(issue, about):
                return issue
        public = _masked(finding)
        said = self._text(watch_phrases.began(track, public, code), finding.result)
        key = self._key(probe_id, public)
        earlier = [issue for issue in issues if _is_about(issue, about)]
        if shared := next((issue for issue in earlier if self._open_keys(issue)), None):
            if shared.state == "open":
                self._client.comment_once(shared.number, f"watch-joined:{probe_id}", said)
            self._client.edit_issue(shared.number, marked(shared.body, key))
            return shared
        body = marked(f"{said}\n\n{_FOOTER}", key)
        body = explainable(body, finding.result) if finding.result else body
        return self._client.create_issue_once(f"{about}{len(earlier)}", watch_phrases.title(track, finding), body)

    def close(self, track: Track, probe_id: str, finding: Finding) -> None:
        """The key goes last, so that whatever fails before it is done again."""
        assert finding.recovery
        for issue, key, claimed in self._claims(probe_id, self._all()):
            if issue.number != finding.issue_number or claimed.kind != finding.kind:
                continue
            if issue.state == "open":
                last = self._open_keys(issue) == [key]
                said = self._text(watch_phrases.ended(track, _masked(finding), code), finding.recovery.result)
                said += "" if last else "\n\nThe issue stays open until its other probes recover too."
                self._client.comment_once(issue.number, f"watch-over:{digest(key)}", said)
                if last:
                    self._client.close_issue(issue.number)
            self._client.edit_issue(issue.number, marked(unmarked(issue.body), *(k for k in issue.keys if k != key)))

    def _all(self) -> list[Issue]:
        try:
            return self._client.find_issues(self._prefix)
        except Refused as error:
            if error.gone:
                self._client.details()  # a mistyped name is a mistake, and this says so
            raise

    def _text(self, sentences: str, result: Result | None) -> str:
        report = result_markdown(result, self._client.links(result.culprit)) if result else ""
        return f"{sentences}\n\n{report}".rstrip()

    def _about(self, probe_id: str, finding: Finding) -> str:
        """The same for every probe, and on every runner, that blames the same commits."""
        result = finding.result
        blamed = result.candidates if result and result.outcome in ("culprit", "range") else None
        whose = None if finding.kind == "untestable" else (probe_id, finding.names)
        return about_commits(self._prefix, blamed or (finding.kind, finding.head, whose))

    def _key(self, probe_id: str, finding: Finding) -> str:
        data = finding.model_dump_json(include=_REMEMBERED, exclude_defaults=True).encode()
        return f"{self._prefix}open:{probe_id}:{base64.urlsafe_b64encode(data).decode()}"

    def _open_keys(self, issue: Issue) -> list[str]:
        return [key for key in issue.keys if key.startswith(f"{self._prefix}open:")]

    def _claims(self, probe_id: str, issues: list[Issue]) -> Iterator[tuple[Issue, str, Finding]]:
        """The probe's part in each issue: its hidden key, and the finding that the key holds."""
        start = f"{self._prefix}open:{probe_id}:"
        for issue in issues:
            for key in (key for key in issue.keys if key.startswith(start)):
                with suppress(ValueError):  # somebody edited it
                    yield issue, key, Finding.model_validate_json(base64.urlsafe_b64decode(key[len(start) :]))


def _is_about(issue: Issue, about: str) -> bool:
    return any(key.startswith(about) for key in issue.keys)


def _alike(one: Finding, other: Finding) -> bool:
    """Two steps of a metric are two regressions. Two sightings of one failure are one."""
    if one.kind != other.kind or one.kind == "step":
        return False
    # One of them may have come back from an issue, masked.
    return one.names == other.names or _masked(one).names == _masked(other).names


def _masked(finding: Finding) -> Finding:
    mask = (Public(finding.result).masker if finding.result else Masker()).text
    changes: dict[str, object] = {
        "what": mask(finding.what),
        "note": mask(finding.note),
        "names": tuple(map(mask, finding.names)),
        "tolerated": tuple(map(mask, finding.tolerated)),
    }
    if finding.recovery:
        changes["recovery"] = finding.recovery.model_copy(update={"note": mask(finding.recovery.note)})
    return finding.model_copy(update=changes)
