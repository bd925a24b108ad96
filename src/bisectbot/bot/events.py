"""Find the `/bisect` command in an event of GitHub Actions, or in a polled comment."""

import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import Mistake
from ..github.models import Comment, Issue, Payload, User
from ..text import digest, read_text
from .commands import command_lines

MAX_BYTES = 25_000_000  # GitHub's own limit for an event
_EDIT_SLACK = timedelta(seconds=5)  # GitHub can give a comment that was never edited a slightly later `updated_at`
_LOOKS_LIKE_A_COMMAND = re.compile(r"^[\W\d]{0,20}/bisect\b(?![-/.]\w)", re.I | re.M)


@dataclass(frozen=True)
class Trigger:
    """The comment or manual run that gave a command."""

    key: str
    issue: int
    user: str
    lines: list[str]
    comment: int | None = None  # None for a manual run, for which GitHub itself requires write permission
    report: Issue | None = None  # the issue, if the event includes its text


class _Repository(Payload):
    full_name: str = ""
    name: str = ""
    owner: User = User()
    clone_url: str | None = None


class Event(Payload):
    action: str = ""
    comment: Comment | None = None
    issue: Issue | None = None
    repository: _Repository = _Repository()
    sender: User = User()
    workflow: Any = None
    inputs: dict[str, Any] = {}

    @property
    def repository_name(self) -> str:
        named = self.repository
        parts = f"{named.owner.login}/{named.name}" if named.owner.login and named.name else ""
        if name := named.full_name or parts or os.environ.get("GITHUB_REPOSITORY"):
            return name
        raise Mistake("The event names no repository, and GITHUB_REPOSITORY isn't set.")

    def trigger(self, log: Callable[[str], None] = lambda _: None) -> Trigger | None:
        if self.comment and self.issue:
            return _trigger(self.comment, self.issue.number, self.action, log, self.issue if self.issue.body else None)
        return self._manual_run() if isinstance(self.workflow, str) else None

    def _manual_run(self) -> Trigger:
        given = {name: str(value).strip() for name, value in self.inputs.items() if value is not None}
        if not (issue := re.fullmatch(r"#?(\d{0,9})", given.get("issue", ""), re.A)):
            raise Mistake(f"The input `issue` must be an issue's number, not '{given['issue']}'.")
        words = [f"{name}={shlex.quote(given[name])}" for name in ("good", "bad", "probe") if given.get(name)]
        line = " ".join([*words, given.get("more", "")]).strip()
        key = f"run-{digest(os.environ.get('GITHUB_RUN_ID'), line, issue[1])}"
        return Trigger(key, int(issue[1] or 0), self.sender.login, [line])


def read_event(path: Path) -> Event:
    try:
        return Event.model_validate(json.loads(read_text(path, "event", MAX_BYTES)))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise Mistake(f"{path} isn't a GitHub event: {place}: {first['msg'].lower()}.") from error
    except (ValueError, RecursionError) as error:
        raise Mistake(f"The event {path} isn't JSON: {error}.") from error


def trigger_in(comment: Comment, log: Callable[[str], None]) -> Trigger | None:
    edited = comment.created_at and comment.updated_at and comment.updated_at - comment.created_at > _EDIT_SLACK
    number = re.search(r"/(\d+)(#.*)?$", comment.issue_url or comment.pull_request_url or comment.html_url)
    return _trigger(comment, int(number[1]), "edited" if edited else "created", log) if number else None


def _trigger(
    comment: Comment, issue: int, action: str, log: Callable[[str], None], report: Issue | None = None
) -> Trigger | None:
    """`log` is told why a command is ignored."""
    lines = [] if comment.keys else command_lines(comment.body)
    if comment.keys or not (lines or _LOOKS_LIKE_A_COMMAND.search(comment.body)):
        return None
    if comment.user.is_bot or not comment.user.login:
        reason = "its author is a bot" if comment.user.is_bot else "it has no author"
    elif action != "created":  # anyone with write permission can edit anyone's comment, so it may not be its author's
        reason = f"the comment was {action or 'not just created'}. Post the line in a new comment"
    elif not lines:
        reason = "it isn't on a line of its own, outside quotes and code"
    else:
        return Trigger(str(comment.id), issue, comment.user.login, lines, comment.id, report)
    log(f"Ignored the command in comment {comment.id} on issue {issue}, by {comment.user.login}: {reason}.")
    return None
