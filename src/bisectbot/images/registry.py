"""Ask a registry about images, by the OCI distribution protocol. Nothing here downloads a layer."""

import hashlib
import os
import platform
import re
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from ..errors import MachineFault
from ..text import shorten
from .logins import login_for
from .templates import Reference, is_loopback

# Without these a registry may deny having an image that it has.
_ACCEPT = ", ".join(
    [
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    ]
)
_DIGEST = re.compile(r"sha(256|512):[0-9a-f]{64,128}")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_AT_ONCE = 4
_SECONDS = 30
# Some registries allow a stranger one request a second.
_RETRY = Retry(
    total=8,
    connect=1,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)


class Registry:
    def __init__(self, shell: Mapping[str, str] = os.environ) -> None:
        self._shell = shell
        self._authorization: dict[tuple[str, str], str] = {}  # by registry and name
        self._own = threading.local()

    def digests(self, references: Iterable[Reference]) -> list[str | None]:
        """None for each that the registry lacks."""
        wanted = list(references)
        # The first goes alone, so that a refusal comes once and the rest share its token.
        found = [self.digest(first) for first in wanted[:1]]
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return [*found, *pool.map(self.digest, wanted[1:])]
        finally:
            pool.shutdown(cancel_futures=True)

    def digest(self, reference: Reference, version: str | None = None) -> str | None:
        """`version` is a digest to ask for, in place of the tag."""
        answer = self._manifest("HEAD", reference, version or reference.tag)
        if answer is None:
            return None
        digest = answer.headers.get("Docker-Content-Digest", "")
        if _DIGEST.fullmatch(digest):
            return digest
        answer = self._manifest("GET", reference, version or reference.tag)
        return None if answer is None else "sha256:" + hashlib.sha256(answer.content).hexdigest()

    def layers(self, reference: Reference, digest: str) -> dict[str, int]:
        """The bytes to download for each layer of this machine's architecture, by its digest."""
        wanted = _ARCHITECTURES.get(platform.machine(), platform.machine())
        try:
            answer = self._manifest("GET", reference, digest)
            manifest = answer.json() if answer is not None else {}
            for one in manifest.get("manifests", ()):
                if one.get("platform", {}).get("architecture") == wanted and _DIGEST.fullmatch(one["digest"]):
                    answer = self._manifest("GET", reference, one["digest"])
                    manifest = answer.json() if answer is not None else {}
                    break
            return {layer["digest"]: int(layer["size"]) for layer in manifest.get("layers", ())}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise MachineFault(f"The registry's manifest of {reference} can't be read.") from error

    def _manifest(self, method: str, reference: Reference, version: str) -> requests.Response | None:
        scheme = "http" if is_loopback(reference.registry) else "https"
        url = f"{scheme}://{reference.registry}/v2/{reference.name}/manifests/{version}"
        key = reference.registry, reference.name
        answer = self._ask(method, url, self._authorization.get(key))
        if answer.status_code == 401:
            self._authorization[key] = self._log_in(reference, answer.headers.get("WWW-Authenticate", ""))
            answer = self._ask(method, url, self._authorization[key])
        if answer.status_code == 404:
            return None
        if answer.status_code in (401, 403):
            raise _refusal(reference)
        if answer.status_code != 200:
            raise MachineFault(f"The registry {reference.registry} answers {answer.status_code} for {reference}.")
        if "html" in answer.headers.get("Content-Type", ""):
            raise MachineFault(f"{reference.registry} is a web site. Name the host that serves the registry's /v2/.")
        return answer

    def _log_in(self, reference: Reference, challenge: str) -> str:
        login = login_for(reference.registry, self._shell)
        basic = requests.Request("GET", "http://login", auth=login).prepare().headers.get("Authorization")
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer"):
            return str(basic or "")
        realm = urlsplit(terms.get("realm", ""))
        if realm.scheme != "https" and not (is_loopback(realm.netloc) and is_loopback(reference.registry)):
            raise MachineFault(f"The registry {reference.registry} wants a login without TLS, which is refused.")
        query = {"service": terms.get("service", ""), "scope": f"repository:{reference.name}:pull"}
        answer = self._ask("GET", realm.geturl(), basic and str(basic), query)
        try:
            tokens = answer.json()
            return f"Bearer {tokens.get('token') or tokens['access_token']}"
        except (ValueError, KeyError, AttributeError):
            raise _refusal(reference) from None

    def _ask(
        self,
        method: str,
        url: str,
        authorization: str | None,
        query: Mapping[str, str] | None = None,
    ) -> requests.Response:
        if not hasattr(self._own, "session"):
            self._own.session = requests.Session()
            for scheme in ("http://", "https://"):
                self._own.session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        session: requests.Session = self._own.session
        host = urlsplit(url).netloc
        session.trust_env = not is_loopback(host)  # no proxy can reach it

        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if authorization:
                request.headers["Authorization"] = authorization
            return request

        try:  # with `auth` given, no entry of ~/.netrc takes its place
            return session.request(
                method,
                url,
                params=query,
                headers={"Accept": _ACCEPT},
                auth=authorize,
                timeout=_SECONDS,
            )
        except requests.RequestException as error:
            raise MachineFault(f"The registry {host} can't be reached: {shorten(str(error), 300)}") from error


def _refusal(reference: Reference) -> MachineFault:
    return MachineFault(
        f"The registry refuses to show {reference.registry}/{reference.name}. Check the name, "
        "or log in with `docker login`, `podman login` or `apptainer registry login`."
    )
