"""GET requests to a CI service. A token goes only to the address that it was given for."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import requests

from ..errors import MachineFault, Mistake
from ..text import duration, shorten, size
from .logs import MAX_BYTES

_PAUSES = (1.0, 2.0, 4.0, 8.0)
_LONGEST_WAIT = 90.0  # seconds, for a rate limit
_MOST_REDIRECTS = 5


class Gone(Mistake):
    """It never existed, has expired, or may not be seen."""


class TooLarge(Mistake):
    pass


@dataclass(frozen=True)
class Page:
    data: bytes
    next: str | None  # from the Link header


class Downloader:
    def __init__(self, advice: str, sleep: Callable[[float], None] = time.sleep) -> None:
        """`advice` is for a refused request."""
        self._advice = advice
        self._sleep = sleep
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "bisectbot"
        self._session.auth = lambda request: request  # or ~/.netrc would be used

    def get(self, url: str, token: str | None = None, accept: str = "application/json") -> Page:
        for pause in (*_PAUSES, None):
            try:
                with self._follow(url, token, accept) as response:
                    if response.ok:
                        return Page(_body(response), response.links.get("next", {}).get("url"))
                    problem, wait = self._why_not(url, response)
            except requests.RequestException as error:
                # Its text may hold a signed address.
                problem, wait = f"{_shown(url)} can't be reached ({type(error).__name__}).", 0.0
            if pause is None or wait > _LONGEST_WAIT:
                break
            self._sleep(max(pause, wait))
        raise MachineFault(problem)

    def _follow(self, url: str, token: str | None, accept: str) -> requests.Response:
        headers = {"Accept": accept} | ({"Authorization": f"Bearer {token}"} if token else {})
        for _ in range(_MOST_REDIRECTS):
            request = self._session.prepare_request(requests.Request("GET", url, headers))
            settings = self._session.merge_environment_settings(url, {}, True, None, None)
            response = self._session.send(request, allow_redirects=False, timeout=60, **settings)
            if not response.is_redirect:
                return response
            response.close()
            target = urljoin(url, response.headers["location"])
            if urlsplit(target).scheme not in ("https", urlsplit(url).scheme):
                raise MachineFault(f"{_shown(url)} redirects to an address that isn't secure.")
            url, headers = target, {"Accept": accept}
        raise MachineFault(f"The redirects of {_shown(url)} go in a circle.")

    def _why_not(self, url: str, response: requests.Response) -> tuple[str, float]:
        """What went wrong, and how long to wait. Raises if another try can't help."""
        status = response.status_code
        said = f"{_shown(url)} answered {status}."
        if status == 429 or (status == 403 and "retry-after" in response.headers):
            wait = _wait(response.headers)
            return f"{said} Its rate limit lasts {duration(wait)}.", wait
        if status in (404, 410):
            raise Gone(f"{said} It has expired, or the link is wrong. {self._advice}")
        if status in (401, 403):
            raise MachineFault(f"{said} {self._advice}")
        if status < 500 and status != 408:
            raise MachineFault(said)
        return said, 0.0


def _wait(headers: Mapping[str, str]) -> float:
    """Buildkite has two limits, the organisation's and the user's. The one with nothing left counts."""
    spent = [one for one in ("RateLimit", "RateLimit-User") if headers.get(f"{one}-Remaining", "0") == "0"]
    given = [headers.get(name, "") for name in ("Retry-After", *(f"{one}-Reset" for one in spent))]
    return max((float(text) for text in given if text.isdecimal()), default=60.0)


def _body(response: requests.Response) -> bytes:
    refusal = TooLarge(f"It is larger than the limit of {size(MAX_BYTES)}.")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > MAX_BYTES:
        raise refusal
    data = bytearray()
    for chunk in response.iter_content(1 << 16):
        data += chunk
        if len(data) > MAX_BYTES:
            raise refusal
    return bytes(data)


def _shown(url: str) -> str:
    parts = urlsplit(url)
    return shorten(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", 300)
