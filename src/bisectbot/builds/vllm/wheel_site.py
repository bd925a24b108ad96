"""vLLM's site of per-commit wheels, in each of the layouts that it has had."""

import hashlib
import http.client
import json
import platform
import re
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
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
        for link in _links(f"{site.rstrip('/')}/{commit}/", version, cuda):
            url, fragment = urldefrag(link)
            if (reply := _open(url, commit)) is None:
                continue
            hashed = hashlib.sha256()
            with reply, into.open("wb") as file:
                while chunk := reply.read(1 << 20):
                    if cancel.is_set():
                        raise Cancelled("Cancelled.")
                    hashed.update(chunk)
                    file.write(chunk)
                if getattr(reply, "length", None):
                    raise http.client.IncompleteRead(b"")
            if fragment.startswith("sha256=") and fragment != f"sha256={hashed.hexdigest()}":
                raise MachineFault(f"{url} doesn't match its published hash. Try again, or use --builds source.")
            return url
    except (urllib.error.URLError, http.client.HTTPException, TimeoutError, ConnectionError) as error:
        raise Unreachable(f"Can't get wheels from {site}: {getattr(error, 'reason', repr(error))}.") from error
    return None


def _links(base: str, version: str | None, cuda: str) -> Iterator[str]:
    """Newest layout first."""
    commit, machine = base.split("/")[-2], platform.machine()
    for folder in (f"{base}cu{cuda.replace('.', '')}/vllm/", f"{base}vllm/"):
        try:
            wheels = json.loads(_text(f"{folder}metadata.json", commit) or "[]")
            yield from [
                urljoin(folder, quote(wheel["path"], safe="/%:"))
                + (f"#sha256={wheel['sha256']}" if "sha256" in wheel else "")
                for wheel in wheels
                if wheel["package_name"] == "vllm" and machine in wheel["platform_tag"]
            ]
        except (ValueError, KeyError, TypeError):
            continue
    for page in (f"{base}vllm/", f"{base}vllm/index.html"):
        links = (unescape(link) for link in re.findall(r"""href=["']([^"']+)""", _text(page, commit) or ""))
        yield from (urljoin(page, link) for link in links if f"{machine}.whl" in link and "+cpu" not in unquote(link))
    yield from (f"{base}vllm-{name}-cp38-abi3-manylinux1_{machine}.whl" for name in ("1.0.0.dev", version) if name)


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
