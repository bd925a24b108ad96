"""An issue and its comments, as text."""

from collections.abc import Iterable

from .client import Client
from .models import Comment, Issue
from .urls import parse_issue


def read_thread(issue_url: str) -> list[str]:
    """The title and body, then each comment. A public issue needs no token."""
    address = parse_issue(issue_url)
    client = Client(address.repository, anonymous_will_do=True)
    return texts_of(client.issue(address.number), client.comments(address.number))


def texts_of(issue: Issue, comments: Iterable[Comment]) -> list[str]:
    """Without bisectbot's own comments, whose examples and results would read as a reporter's."""
    return [f"{issue.title}\n\n{issue.body}", *(comment.body for comment in comments if not comment.keys)]
