"""Requests through PyGithub: authenticated, retried, and sent only to GITHUB_API_URL."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urljoin, urlsplit

from github.Auth import AppAuth, Auth, Token
from github.GithubException import GithubException
from github.MainClass import Github
from github.Requester import HTTPRequestsConnectionClass, HTTPSRequestsConnectionClass, Requester
from jwt import PyJWTError

from ..errors import MachineFault, Mistake
from ..text import duration, shorten
from . import auth
from .urls import api_url

PAUSES = (1.0, 2.0, 4.0)  # between tries
LONGEST_WAIT = 90.0  # for a rate limit; a longer one raises Unavailable
_MOST_REDIRECTS = 5
_DEFAULT_WAIT = 60.0  # GitHub's advice for a limit that gives no time
Value = TypeVar("Value")


class Unavailable(MachineFault):
    """A temporary failure. GitHub may still have stored a write that failed this way."""


class Refused(MachineFault):
    """A permanent failure: a retry won't help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def gone(self) -> bool:
        return self.status in (404, 410)


class Locked(Refused):
    """The issue takes no comments until it is unlocked."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    data: Any


class Api:
    """PyGithub's own retries send a POST twice, and its objects follow URLs in responses. So neither is used."""

    def __init__(self, repository: str, allow_anonymous: bool = False) -> None:
        self.url, self._repository = api_url(), repository
        self._app, self._token = auth.app(), auth.token()
        if not (self._app or self._token or allow_anonymous):
            raise Mistake("Set GITHUB_TOKEN, or GITHUB_APP_ID and GITHUB_APP_KEY_FILE, to write to GitHub.")
        self._requester: Requester | None = None
        self._lock = threading.RLock()  # there is one connection
        self._connection = _connection_to(self.url)
        self._limited_until = 0.0
        self._cached_pages: dict[str, tuple[Mapping[str, str], Response]] = {}

    def retrying(self, attempt: Callable[[], Value]) -> Value:
        for pause in PAUSES:
            try:
                return attempt()
            except Unavailable:
                if (wait := self._limited_until - time.monotonic()) > LONGEST_WAIT:
                    raise
                time.sleep(max(pause, wait))
        return attempt()

    def call(self, verb: str, path: str, body: object = None) -> Any:
        """Send with retries. Only for requests that are safe to repeat."""
        return self.retrying(lambda: self.send(verb, path, body)).data

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        query, count, page = {"per_page": "100", **query}, 0, 1
        while True:
            response = self.retrying(lambda: self._page(path, query))  # noqa: B023 (called at once)
            if not isinstance(response.data, list):
                raise Unavailable(f"{self.url}{path} gave no list. Is GITHUB_API_URL right?")
            yield from response.data
            count, page = count + len(response.data), page + 1
            if following := re.search(r'<([^>]*)>; *rel="next"', response.headers.get("link", "")):
                query = dict(parse_qsl(urlsplit(following[1]).query))
            elif response.data and count < _number(response.headers.get("x-total-count")):  # Gitea's pagination
                query = {**query, "page": str(page)}
            else:
                return

    def send(
        self, verb: str, path: str, body: object = None, query: Mapping[str, str] = {}, etag: str = ""
    ) -> Response:
        """Send without retries."""
        headers = {"If-None-Match": etag} if etag else {}
        request = partial(self._exchange, self._authenticated, verb, path, body, query, headers)
        with self._lock:
            try:
                return request()
            except Refused as error:
                if error.status != 401 or not self._app:
                    raise
                self._requester = None  # PyGithub renews an App's token when it expires, but not after a 401
                return request()

    def login(self) -> str:
        if self._app:
            return f"{self.retrying(lambda: self._as_app('/app'))['slug']}[bot]"
        return str((self.call("GET", "/user") or {}).get("login", ""))

    def token(self) -> str | None:
        if not self._app:
            return self._token
        self.call("GET", f"/repos/{self._repository}")  # gets one, or renews it
        with self._lock:
            return self._requester.auth.token if self._requester and self._requester.auth else None

    def _page(self, path: str, query: Mapping[str, str]) -> Response:
        """An unchanged page doesn't count against the rate limit."""
        asked, last = self._cached_pages.pop(path, (None, None))
        etag = last.headers.get("etag", "") if last and asked == query else ""
        response = self.send("GET", path, query=query, etag=etag)
        response = last if last and response.status == 304 else response
        self._cached_pages = dict([*self._cached_pages.items(), (path, (query, response))][-8:])
        return response

    def _authenticated(self) -> Requester:
        if self._requester is None:
            method: Auth | None = Token(self._token) if self._token else None
            if self._app:
                installation = self._as_app(f"/repos/{self._repository}/installation")["id"]
                method = AppAuth(self._app.id, self._app.key).get_installation_auth(installation)
            self._requester = self._connect(method)
        return self._requester

    def _as_app(self, path: str) -> Any:
        assert self._app
        method = AppAuth(self._app.id, self._app.key)
        with self._lock:
            return self._exchange(lambda: self._connect(method), "GET", path, None, {}, {}).data

    def _connect(self, method: Auth | None) -> Requester:
        return Github(
            auth=method,
            base_url=self.url,
            user_agent="bisectbot",
            timeout=30,
            retry=0,
            seconds_between_requests=None,
            seconds_between_writes=1.0 if self.url.startswith("https:") else None,  # as GitHub asks
        ).requester

    def _exchange(
        self,
        requester: Callable[[], Requester],
        verb: str,
        path: str,
        body: object,
        query: Mapping[str, str],
        headers: Mapping[str, str],
    ) -> Response:
        """Follows redirects on this server, which is how a renamed repository or a transferred issue answers."""
        if (wait := self._limited_until - time.monotonic()) > 0:
            raise Unavailable(f"GitHub's rate limit lasts another {duration(wait)}.")
        try:
            url = path
            for _ in range(_MOST_REDIRECTS):
                status, received, text = requester().requestJson(
                    verb, url, {**query}, {**headers}, body, self._connection
                )
                url = urljoin(self.url, received.get("location", ""))
                if status not in (302, 307, 308) or not url.startswith(f"{self.url}/"):
                    break
            response = Response(status, received, _parsed(text))
        except GithubException as error:  # from getting an App's token
            response = Response(error.status, error.headers or {}, error.data)
        except PyJWTError as error:
            raise Mistake(f"The App's key, {auth.key_file()}, can't be used: {error}") from error
        except OSError as error:
            raise Unavailable(f"{self.url} can't be reached: {shorten(str(error), 300)}") from error
        if response.status < 300 or response.status == 304:
            return response
        raise self._error_for(f"{verb} {path}", response)

    def _error_for(self, what: str, response: Response) -> MachineFault:
        detail = shorten(str(response.data.get("message", "")), 200) if isinstance(response.data, dict) else ""
        message = f"GitHub answered {response.status} to {what}" + (f": {detail.rstrip('.')}." if detail else ".")
        if wait := _rate_limit(response, detail):
            self._limited_until = time.monotonic() + wait
            return Unavailable(f"{message} Its rate limit lasts {duration(wait)}.")
        if response.status == 408 or (response.status >= 500 and response.status != 501):  # 501: not implemented
            return Unavailable(message)
        if response.status == 403 and re.search(r"\blocked", detail, re.I):
            return Locked(message, 403)
        advice = {401: " The token has expired, or is wrong.", 403: " The token may lack a permission."}
        if "location" in response.headers:
            message += " Its redirect isn't followed. Is GITHUB_API_URL right?"
        return Refused(message + advice.get(response.status, ""), response.status)


def _connection_to(url: str) -> HTTPRequestsConnectionClass | HTTPSRequestsConnectionClass:
    """It hides each 301 from PyGithub, which would drop the query, or fail on Gitea's relative address."""

    def as_308(response: Any, **_: object) -> None:
        response.status_code = 308 if response.status_code == 301 else response.status_code

    parts = urlsplit(url)
    kind = HTTPSRequestsConnectionClass if parts.scheme == "https" else HTTPRequestsConnectionClass
    connection = kind(str(parts.hostname), parts.port, timeout=30, retry=0)
    connection.session.hooks["response"].append(as_308)
    return connection


def _rate_limit(response: Response, detail: str) -> float | None:
    """The seconds to wait, if this response is a rate limit."""
    if response.status in (403, 429, 503) and "retry-after" in response.headers:
        return max(0.01, _number(response.headers["retry-after"], _DEFAULT_WAIT))
    if response.status in (403, 429) and response.headers.get("x-ratelimit-remaining") == "0":
        return min(3600.0, max(1.0, _number(response.headers.get("x-ratelimit-reset")) - time.time() + 1))
    is_limited = response.status == 429 or (response.status == 403 and "rate limit" in detail.lower())
    return _DEFAULT_WAIT if is_limited else None


def _number(header: str | None, otherwise: float = 0.0) -> float:
    return float(header) if header and re.fullmatch(r"\d+(\.\d+)?", header) else otherwise


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
