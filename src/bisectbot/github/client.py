"""One repository's issues and comments. Each post carries a hidden key, so a retry never posts it twice."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from ..errors import MachineFault, Mistake
from ..reports.markdown import Links
from ..reports.scrubbing import scrub
from ..text import printable, shorten
from .api import Api, Clock, Refused, Unavailable, json_of
from .models import Authored, Comment, Issue, Pull, User, marked
from .urls import parse_issue, parse_repository

Posted = TypeVar("Posted", bound=Authored)


class Client:
    """Methods raise `Unavailable` or `Refused`, both a MachineFault. Bodies must be escaped already."""

    def __init__(self, repository: str, allow_anonymous: bool = False, clock: Clock | None = None) -> None:
        self.repository = parse_repository(repository)
        self.api = Api(self.repository, allow_anonymous, clock or Clock())
        self._root = f"/repos/{self.repository}"
        self._posted_as: set[str] = set()

    @cached_property
    def login(self) -> str | None:
        """Whose token this is. None if GitHub won't say, as for the token of GitHub Actions."""
        try:
            return self.api.login() or None
        except Refused as error:
            if error.status == 401:
                raise
            return None

    def is_ours(self, post: Authored) -> bool:
        """Anyone can type a hidden key, so one counts only in the bot's own posts."""
        if self.login:
            return post.user.login.lower() == self.login.lower()
        return post.user.is_bot or not post.user.type or post.user.login in self._posted_as

    def details(self) -> dict[str, Any]:
        """The repository's metadata. Fetching it checks the name and the token."""
        return dict(self._get_existing(f"repository {self.repository}", self._root) or {})

    def issue(self, number: int) -> Issue:
        return _read(Issue, self._get_existing(f"issue {self.repository}#{number}", f"{self._root}/issues/{number}"))

    def find_issues(self, key_prefix: str) -> list[Issue]:
        """The bot's own issues, open and closed, whose key has this prefix. Newest first."""
        found = (issue for issue in self._issues() if any(key.startswith(key_prefix) for key in issue.keys))
        return sorted(filter(self.is_ours, found), key=lambda issue: -issue.number)

    def create_issue_once(self, key: str, title: str, body: str) -> Issue:
        """An issue with this key is returned as it is, even if it is closed."""
        content = {"title": _title(title), "body": marked(body, key)}
        return self._post_once(Issue, key, self._issues, f"{self._root}/issues", content)

    def find_pull(self, branch: str, key: str) -> Issue | None:
        """Open or closed: one from this branch of the repository itself, or the bot's own with this key."""
        return next(iter(self._pulls(branch, key)), None)

    def create_draft_once(self, key: str, branch: str, base: str, title: str, body: str) -> Issue:
        # Gitea knows a draft only by its title.
        content = {"title": _title(f"WIP: {title}"), "body": marked(body, key), "head": branch, "base": base}
        listed = partial(self._pulls, branch, key)
        return self._post_once(Issue, key, listed, f"{self._root}/pulls", content | {"draft": True})

    def edit_issue(self, number: int, body: str) -> None:
        """Replaces the keys too: keep them with `marked(body, *issue.keys)`."""
        self.api.call("PATCH", f"{self._root}/issues/{number}", {"body": body})

    def close_issue(self, number: int) -> None:
        self.api.call("PATCH", f"{self._root}/issues/{number}", {"state": "closed", "state_reason": "completed"})

    def comments(self, issue: int) -> list[Comment]:
        return [_read(Comment, data) for data in self.api.pages(f"{self._root}/issues/{issue}/comments")]

    def comments_since(self, moment: datetime) -> list[Comment]:
        """Those made or edited since, on any issue or pull request. The oldest comes first."""
        since = f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        pages = self.api.pages(f"{self._root}/issues/comments", since=since, sort="created", direction="asc")
        return sorted((_read(Comment, data) for data in pages), key=lambda comment: comment.id)

    def own_comments(self, issue: int) -> dict[str, Comment]:
        """The bot's comments on this issue, by their hidden keys."""
        return self.by_key(self.comments(issue))

    def by_key(self, comments: Iterable[Comment]) -> dict[str, Comment]:
        return {key: comment for comment in comments for key in comment.keys if self.is_ours(comment)}

    def comment_once(self, issue: int, key: str, body: str) -> Comment:
        path = f"{self._root}/issues/{issue}/comments"
        return self._post_once(Comment, key, lambda: self.comments(issue), path, {"body": marked(body, key)})

    def edit_comment(self, comment: int, body: str) -> None:
        self.api.call("PATCH", f"{self._root}/issues/comments/{comment}", {"body": body})

    def delete_comment(self, comment: int) -> None:
        self.api.call("DELETE", f"{self._root}/issues/comments/{comment}")

    def react(self, comment: int, content: str) -> None:
        """Errors are ignored, since a reaction is optional."""
        with suppress(MachineFault):
            self.api.send("POST", f"{self._root}/issues/comments/{comment}/reactions", json={"content": content})

    def can_write(self, login: str) -> bool:
        try:
            found = self.api.call("GET", f"{self._root}/collaborators/{quote(login, safe='')}/permission")
        except Refused as error:
            if error.gone:
                return False
            raise
        return isinstance(found, dict) and found.get("permission") in ("admin", "write", "owner")  # the last is Gitea's

    def links(self, sha: str | None) -> Links | None:
        """Links to the pull request that merged this commit. None if there is none, or on any error."""
        if not sha:
            return None
        with suppress(MachineFault, LookupError, TypeError, ValueError, AttributeError):
            for pull in json_of(self.api.send("GET", f"{self._root}/commits/{sha}/pulls")):
                if pull.get("merged_at", True):
                    user = User.model_validate(pull.get("user") or {})
                    author = user.login if re.fullmatch(r"[\w-]{1,39}", user.login, re.A) and not user.is_bot else None
                    return Links(pull["html_url"].rpartition("/pull")[0], int(pull["number"]), author)
        return None

    def _get_existing(self, what: str, path: str) -> Any:
        try:
            return self.api.call("GET", path)
        except Refused as error:
            if error.gone:
                raise Mistake(f"There is no {what} at {self.api.url}, or GITHUB_TOKEN may not see it.") from error
            raise

    def _issues(self) -> list[Issue]:
        author = self.login or ("github-actions[bot]" if os.environ.get("GITHUB_ACTIONS") == "true" else None)
        only = {"creator": author, "created_by": author} if author else {}  # GitHub's name for it, and Gitea's
        issues = (_read(Issue, data) for data in self.api.pages(f"{self._root}/issues", state="all", **only))
        return [issue for issue in issues if issue.pull_request is None]

    def _pulls(self, branch: str, key: str) -> list[Issue]:
        head, found = f"{self.repository.partition('/')[0]}:{branch}", list[Issue]()
        for data in self.api.pages(f"{self._root}/pulls", state="all", head=head):  # Gitea lists them all
            pull = _read(Pull, data)
            from_the_branch = pull.head.ref == branch and pull.head.repo.id == pull.base.repo.id
            if from_the_branch or (key in pull.keys and self.is_ours(pull)):
                found.append(pull)
        return found

    def _post_once(
        self, kind: type[Posted], key: str, listed: Callable[[], list[Posted]], path: str, content: Mapping[str, object]
    ) -> Posted:
        sent = False

        def attempt() -> Posted:
            nonlocal sent
            for post in listed():
                if key in post.keys and (self.is_ours(post) or (sent and post.body == content["body"])):
                    return post
            sent = True
            return _read(kind, json_of(self.api.send("POST", path, json=content)))

        post = self.api.retrying(attempt)
        self._posted_as.add(post.user.login)
        return post


def read_thread(issue_url: str) -> list[str]:
    """The title and body, then each comment. A public issue needs no token."""
    address = parse_issue(issue_url)
    client = Client(address.repository, allow_anonymous=True)
    return thread_texts(client.issue(address.number), client.comments(address.number))


def thread_texts(issue: Issue, comments: Iterable[Comment]) -> list[str]:
    """Leaves out bisectbot's own comments, whose examples and results would be mistaken for the reporter's."""
    return [f"{issue.title}\n\n{issue.body}", *(comment.body for comment in comments if not comment.keys)]


def _title(text: str) -> str:
    return shorten(printable(" ".join(scrub(text).split())), 250)


def _read(kind: type[Posted], data: object) -> Posted:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise Unavailable(
            f"GitHub's response isn't a valid {kind.__name__.lower()}. Is GITHUB_API_URL right?"
        ) from error
