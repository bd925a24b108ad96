"""Where GitHub is, and the names of repositories and issues as people paste them."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..errors import Mistake
from ..history.repository import without_credentials

_NAME = r"(\w[\w.-]*/(?!\.\.?(?:[/#]|$))[\w.-]+?)"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class IssueAddress:
    repository: str
    number: int


def api_url() -> str:
    url = (os.environ.get("GITHUB_API_URL", "").strip() or "https://api.github.com").rstrip("/")
    if _server(url) is None:
        raise Mistake(f"GITHUB_API_URL must be an address such as https://api.github.com, not '{url}'.")
    return url


def web_origin() -> str:
    """The web address that belongs to the API's: https://github.com for https://api.github.com."""
    parts = urlsplit(api_url())
    return f"{parts.scheme}://{parts.netloc.removeprefix('api.')}"


def parse_repository(text: str) -> str:
    if found := re.fullmatch(rf"(https?://[^/]+/)?{_NAME}(?:\.git)?/?", text.strip(), re.A):
        if found[1]:
            _require_our_server(found[1])
        return found[2]
    raise Mistake(f"'{without_credentials(text)}' isn't a repository's name. Write it as OWNER/REPO.")


def parse_issue(text: str) -> IssueAddress:
    """An issue's or a pull request's URL, or OWNER/REPO#NUMBER."""
    text = text.strip().strip("<>")
    if short := re.fullmatch(rf"{_NAME}#(\d{{1,9}})", text, re.A):
        return IssueAddress(short[1], int(short[2]))
    url = text if "://" in text else f"https://{text}"
    found = re.fullmatch(rf"https?://[^?#]+?/{_NAME}/(?:issues|pulls?)/(\d{{1,9}})(?:[/?#].*)?", url[:2000], re.A)
    if not found:
        example = "https://github.com/OWNER/REPO/issues/123"
        raise Mistake(f"'{without_credentials(text)}' isn't an issue's address, such as {example}.")
    _require_our_server(url)
    return IssueAddress(found[1], int(found[2]))


def _require_our_server(url: str) -> None:
    """Requests go only to GITHUB_API_URL, so another server's URL would reach the wrong issue."""
    theirs, ours = _server(url), _server(api_url())
    through_a_proxy = theirs == ("github.com", None) and ours and ours[0] == _LOOPBACK[0]
    if theirs != ours and not through_a_proxy:
        raise Mistake(f"{without_credentials(url)} isn't on {api_url()}. Set GITHUB_API_URL to its server's API.")


def _server(url: str) -> tuple[str, int | None] | None:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not host:
        return None
    return _LOOPBACK[0] if host in _LOOPBACK else re.sub(r"^(api|www)\.", "", host), port
