"""Requests to GitHub: authenticated, retried, and sent only to GITHUB_API_URL.

PyGithub's objects send a POST twice after an unclear answer, and don't follow a renamed
repository's writes. So requests go through a plain session, and PyGithub only signs for an App.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urljoin, urlsplit

import requests
from requests import PreparedRequest, Response

from ..errors import MachineFault, Mistake
from ..text import duration, shorten
from . import auth
from .urls import api_url

_PAUSES = (1.0, 2.0, 4.0)  # between tries
_LONGEST_WAIT = 90.0  # for a rate limit; a longer one raises Unavailable
_DEFAULT_WAIT = 60.0  # GitHub's advice for a limit that gives no time
_ADVICE = {401: " The token has expired, or is wrong.", 403: " The token may lack a permission."}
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


class Clock:
    now = staticmethod(time.time)
    sleep = staticmethod(time.sleep)


class _Session(requests.Session):
    """It repeats a request as it was at the address of a redirect, but only on the same server."""

    def __init__(self, server: str) -> None:
        super().__init__()
        self._server = server
        self.headers["User-Agent"] = "bisectbot"
        self.auth = lambda request: request  # or ~/.netrc would replace the token

    def get_redirect_target(self, response: Response) -> str | None:
        target = urljoin(response.url, response.headers.get("location", ""))
        if not response.is_redirect or not target.startswith(f"{self._server}/"):
            return None
        return urlsplit(target)._replace(query=urlsplit(response.url).query).geturl()

    def rebuild_method(self, request: PreparedRequest, response: Response) -> None:
        response.status_code = 307  # after any other redirect, requests drops the body

    def rebuild_auth(self, request: PreparedRequest, response: Response) -> None:
        pass


class Api:
    def __init__(self, repository: str, allow_anonymous: bool, clock: Clock) -> None:
        self.url, self._repository, self._clock = api_url(), repository, clock
        self._app, self._token = auth.app(), auth.token()
        if not (self._app or self._token or allow_anonymous):
            needed = "GITHUB_TOKEN, or GITHUB_APP_ID and GITHUB_APP_KEY_FILE"
            raise Mistake(f"Set {needed}, to write to GitHub.")
        self._session = _Session(self.url)
        self._lock = threading.RLock()  # GitHub asks for one request at a time
        self._token_expires = self._limited_until = self._next_write = 0.0
        self._last_pages: dict[str, tuple[Mapping[str, str], Response]] = {}

    def retrying(self, attempt: Callable[[], Value]) -> Value:
        """Not urllib3's Retry: an attempt to post must first look whether the last one arrived."""
        for pause in _PAUSES:
            try:
                return attempt()
            except Unavailable:
                wait = self._limited_until - self._clock.now()
                if wait > _LONGEST_WAIT:
                    raise
                self._clock.sleep(max(pause, wait))
        return attempt()

    def call(self, verb: str, path: str, body: object = None) -> Any:
        """Send with retries. Only for requests that are safe to repeat."""
        return json_of(self.retrying(partial(self.send, verb, path, json=body)))

    def pages(self, path: str, **query: str) -> Iterator[Any]:
        query, count = {"per_page": "100", **query}, 0
        while True:
            response = self.retrying(partial(self._page, path, query))
            items = json_of(response)
            if not isinstance(items, list):
                raise Unavailable(f"{self.url}{path} gave no list. Is GITHUB_API_URL right?")
            yield from items
            count += len(items)
            if "next" in response.links:
                query = dict(parse_qsl(urlsplit(response.links["next"]["url"]).query))
            elif items and count < _number(response, "x-total-count"):  # Gitea may give no link
                query = {**query, "page": str(int(query.get("page", 1)) + 1)}
            else:
                return

    def send(self, verb: str, path: str, **options: Any) -> Response:
        """Send without retries. The options are those of `requests.request`."""
        with self._lock:
            try:
                return self._request(self.token(), verb, path, **options)
            except Refused as error:
                if error.status != 401 or not self._app:
                    raise
                self._token_expires = 0.0  # it was revoked
                return self._request(self.token(), verb, path, **options)

    def login(self) -> str:
        if self._app:
            return self.retrying(partial(self._as_app, "GET", "/app", "slug")) + "[bot]"
        return str((self.call("GET", "/user") or {}).get("login", ""))

    def token(self) -> str | None:
        with self._lock:
            if self._app and self._clock.now() > self._token_expires:
                installation = self._as_app("GET", f"/repos/{self._repository}/installation", "id")
                path = f"/app/installations/{installation}/access_tokens"
                self._token = self._as_app("POST", path, "token")
                self._token_expires = self._clock.now() + 50 * 60  # it lasts an hour
            return self._token

    def _as_app(self, verb: str, path: str, field: str) -> str:
        assert self._app
        with self._lock:
            data = json_of(self._request(self._app.signed_token(), verb, path))
        if not isinstance(data, dict) or field not in data:
            raise Unavailable(f"{self.url}{path} gave no {field}. Is GITHUB_API_URL right?")
        return str(data[field])

    def _page(self, path: str, query: Mapping[str, str]) -> Response:
        """An unchanged page doesn't count against the rate limit."""
        last_query, last = self._last_pages.pop(path, (None, Response()))
        etag = last.headers.get("etag") if last_query == query else None
        response = self.send("GET", path, params=query, headers={"If-None-Match": etag})
        if response.status_code == 304:
            response = last
        self._last_pages = dict([*self._last_pages.items(), (path, (query, response))][-8:])
        return response

    def _request(self, token: str | None, verb: str, path: str, **options: Any) -> Response:
        wait = self._limited_until - self._clock.now()
        if wait > 0:
            raise Unavailable(f"GitHub's rate limit lasts another {duration(wait)}.")
        if verb != "GET" and self.url.startswith("https:"):  # GitHub wants writes a second apart
            self._clock.sleep(max(0.0, self._next_write - self._clock.now()))
            self._next_write = self._clock.now() + 1
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"
        try:
            response = self._session.request(verb, self.url + path, timeout=30, **options)
        except requests.TooManyRedirects as error:
            raise Refused(f"The redirects of {verb} {path} go in a circle.", 307) from error
        except OSError as error:
            raise Unavailable(f"{self.url} can't be reached: {shorten(str(error), 300)}") from error
        if response.status_code < 300 or response.status_code == 304:
            return response
        raise self._error_for(f"{verb} {path}", response)

    def _error_for(self, what: str, response: Response) -> MachineFault:
        status, data = response.status_code, json_of(response)
        detail = shorten(str(data.get("message", "")), 200) if isinstance(data, dict) else ""
        message = f"GitHub answered {status} to {what}: {detail}".rstrip(": .") + "."
        if wait := _rate_limit(response, detail, self._clock.now()):
            self._limited_until = self._clock.now() + wait
            return Unavailable(f"{message} Its rate limit lasts {duration(wait)}.")
        if status == 408 or (status >= 500 and status != 501):  # 501: not implemented
            return Unavailable(message)
        if status == 403 and re.search(r"\blocked", detail, re.I):
            return Locked(message, status)
        if response.is_redirect:
            message += " Its redirect isn't followed. Is GITHUB_API_URL right?"
        return Refused(message + _ADVICE.get(status, ""), status)


def json_of(response: Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _rate_limit(response: Response, detail: str, now: float) -> float | None:
    """The seconds to wait, if this response is a rate limit."""
    status, headers = response.status_code, response.headers
    if status in (403, 429, 503) and "retry-after" in headers:
        return max(0.01, _number(response, "retry-after", _DEFAULT_WAIT))
    if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0":
        return min(3600.0, max(1.0, _number(response, "x-ratelimit-reset") - now + 1))
    is_limited = status == 429 or (status == 403 and "rate limit" in detail.lower())
    return _DEFAULT_WAIT if is_limited else None


def _number(response: Response, header: str, otherwise: float = 0.0) -> float:
    value = response.headers.get(header, "")
    return float(value) if re.fullmatch(r"\d+(\.\d+)?", value) else otherwise
