"""vLLM's site of per-commit wheels, in each of the layouts that it has had."""

import hashlib
import http.client
import json
import platform
import re
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from html import unescape
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

from ...errors import Cancelled, MachineFault

DEFAULT_SITE = "https://wheels.vllm.ai"
FIRST_WHEEL = datetime(2024, 7, 12, tzinfo=UTC).timestamp()
_LISTING_BYTES = 5_000_000


class Unreachable(MachineFault):
    pass


def download(site: str, commit: str, version: str | None, cuda: str, into: Path, cancel: threading.Event) -> str | None:
    """Save the commit's own wheel and return its address, or None if it has none."""
    try:
        for url, published in _wheels(f"{site.rstrip('/')}/{commit}/", version, cuda).items():
            if (reply := _open(url, commit)) is None:
                continue
            with reply, into.open("wb") as file:
                while chunk := reply.read(1 << 20):
                    if cancel.is_set():
                        raise Cancelled("Cancelled.")
                    file.write(chunk)
                if getattr(reply, "length", None):
                    raise http.client.IncompleteRead(b"")
            if not all(_matches(into, fragment) for fragment in published):
                raise MachineFault(f"{url} doesn't match its published hash. Try again, or use --builds source.")
            return url
    except (urllib.error.URLError, http.client.HTTPException, TimeoutError, ConnectionError, ssl.SSLError) as error:
        raise Unreachable(f"Can't get wheels from {site}: {getattr(error, 'reason', repr(error))}.") from error
    return None


def _matches(path: Path, fragment: str) -> bool:
    algorithm, _, expected = fragment.partition("=")
    if algorithm not in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected.lower()


def _wheels(base: str, version: str | None, cuda: str) -> dict[str, set[str]]:
    """Where the wheel for this machine and CUDA may be, with each hash that any listing gives for it."""
    found: dict[str, set[str]] = {}
    for link in _links(base, version, cuda):
        url, fragment = urldefrag(link)
        name = unquote(url.rpartition("/")[2])
        variant = re.search(r"[+.](cpu|xpu|rocm|cu\d\d)\d*-", name)
        fits = not variant or variant[1] == f"cu{cuda.partition('.')[0]}"
        if fits and name.startswith("vllm-") and name.endswith(f"{platform.machine()}.whl"):
            found.setdefault(urljoin(url, quote(name)), set()).add(fragment)  # the site takes a bare + for a space
    return found


def _links(base: str, version: str | None, cuda: str) -> Iterator[str]:
    """Newest layout first."""
    commit, machine = base.split("/")[-2], platform.machine()
    for folder in (f"{base}cu{cuda.replace('.', '')}/vllm/", f"{base}vllm/"):
        with suppress(ValueError, KeyError, TypeError):
            wheels = json.loads(_text(f"{folder}metadata.json", commit) or "[]")
            yield from [urljoin(folder, wheel["path"]) for wheel in wheels]
        page = _text(folder, commit) or _text(f"{folder}index.html", commit) or ""
        yield from (urljoin(folder, unescape(link)) for link in re.findall(r"""href=["']([^"']+)""", page))
    system = "manylinux1" if machine == "x86_64" else "manylinux2014"
    yield from (f"{base}vllm-{name}-cp38-abi3-{system}_{machine}.whl" for name in ("1.0.0.dev", version) if name)


def _open(url: str, commit: str) -> Any:
    """None if it isn't there. A link or redirect out of the commit's folder leads to some other build."""
    if f"/{commit}/" not in url or not url.startswith(("http://", "https://")):
        return None
    try:
        reply = urllib.request.urlopen(url, timeout=60)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code in (403, 404, 410):  # S3 answers 403 for a missing file
            return None
        raise
    if f"/{commit}/" in reply.url:
        return reply
    reply.close()
    return None


def _text(url: str, commit: str) -> str | None:
    if (reply := _open(url, commit)) is None:
        return None
    with reply:
        return str(reply.read(_LISTING_BYTES).decode(errors="replace"))
