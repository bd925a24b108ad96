"""Who the bot is to GitHub: a token, or an App."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import Mistake
from ..text import read_text


@dataclass(frozen=True)
class AppCredentials:
    id: str
    key: str = field(repr=False)

    def signed_token(self) -> str:
        """Proves that a request is the App's own, for a few minutes."""
        from github.Auth import AppAuth  # slow to import
        from jwt import PyJWTError

        try:
            return AppAuth(self.id, self.key).token
        except PyJWTError as error:
            raise Mistake(f"The App's key, {key_file()}, can't be used: {error}") from error


def key_file() -> Path | None:
    name = os.environ.get("GITHUB_APP_KEY_FILE")
    return Path(name).expanduser() if name else None


def token() -> str | None:
    found = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if found and not (found.isascii() and found.isprintable()):
        raise Mistake("GITHUB_TOKEN holds characters that no token has. Copy it again.")
    return found or None


def app() -> AppCredentials | None:
    app_id, path = os.environ.get("GITHUB_APP_ID", "").strip(), key_file()
    if not app_id and not path:
        return None
    if not app_id or not path:
        raise Mistake("A GitHub App needs both GITHUB_APP_ID and GITHUB_APP_KEY_FILE.")
    key = read_text(path, "App's key", 100_000)
    if "PRIVATE KEY-----" not in key:
        raise Mistake(f"{path} isn't a private key. Give the .pem file from the App's settings.")
    return AppCredentials(app_id, key)
