"""The fields of GitHub's responses and events that bisectbot reads, and the hidden keys in what it posts.

A key is an HTML comment at the end of a body. By it, the bot recognises what it has already posted.
"""

import re
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, model_validator

_MARKER = re.compile(r"<!-- bisectbot:([\w.:/%~=-]+) -->")


class Payload(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data


class User(Payload):
    login: str = ""
    type: str = ""

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class Authored(Payload):
    """An issue or a comment."""

    body: str = ""
    user: User = User()
    html_url: str = ""

    @property
    def keys(self) -> list[str]:
        return keys_in(self.body)


class Comment(Authored):
    id: int
    issue_url: str = ""
    pull_request_url: str = ""  # Gitea gives this one instead, on a pull request
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Issue(Authored):
    number: int
    title: str = ""
    state: str = "open"
    pull_request: dict[str, Any] | None = None


class RepositoryId(Payload):
    id: int | None = None


class Branch(Payload):
    ref: str = ""
    repo: RepositoryId = RepositoryId()


class Pull(Issue):
    head: Branch = Branch()
    base: Branch = Branch()


def marked(body: str, *keys: str) -> str:
    """Append these keys to the body, keeping those that it already has."""
    keys = tuple(dict.fromkeys((*keys_in(body), *keys)))
    lines = (f"<!-- bisectbot:{quote(key, safe=':/=').replace('--', '-%2D')} -->" for key in keys)
    return unmarked(body) + "\n\n" + "\n".join(lines)


def keys_in(body: str) -> list[str]:
    """Only keys at the very end count, so that a quoted log or commit subject can't forge one."""
    return _split(body)[1]


def unmarked(body: str) -> str:
    return _split(body)[0]


def _split(body: str) -> tuple[str, list[str]]:
    lines, keys = body.rstrip().split("\n"), []
    while lines and (found := _MARKER.fullmatch(lines[-1].rstrip())):
        keys.append(unquote(found[1]))
        lines.pop()
    return "\n".join(lines).rstrip(), keys[::-1]
