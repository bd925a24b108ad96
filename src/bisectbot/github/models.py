"""The few fields of GitHub's replies and events that the bot reads."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from .markers import keys_in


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


class Post(Payload):
    body: str = ""
    user: User = User()
    html_url: str = ""

    @property
    def keys(self) -> list[str]:
        return keys_in(self.body)


class Comment(Post):
    id: int
    issue_url: str = ""
    pull_request_url: str = ""  # Gitea gives this one instead, on a pull request
    created_at: datetime | None = None
    updated_at: datetime | None = None


class Issue(Post):
    number: int
    title: str = ""
    state: str = "open"
    pull_request: dict[str, Any] | None = None
