"""vLLM's site of per-commit wheels, in each of the layouts that it has had."""

import hashlib
import itertools
import json
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from html import unescape
from pathlib import Path
from urllib.parse import quote, unquote, urldefrag, urljoin

from packaging.version import Version

from ...errors import Cancelled, MachineFault
from ...history.repository import Repository
from ...text import shorten

DEFAULT_SITE = "https://wheels.vllm.ai"
FIRST_WHEEL = datetime(2024, 7, 12, tzinfo=UTC).timestamp()
# A wheel's CUDA and an older one of torch's, which vLLM's own releases pair.
_RELEASED_TOGETHER = (("12.8", "12.6"), ("12.9", "12.8"))
_LISTING_CHUNKS = 80  # 5 MB
_WORTH_RETRYING = (429, 500, 502, 503, 504)


class Unreachable(MachineFault):
    pass


@dataclass(frozen=True)
class Commit:
    """What a commit's files say of its wheels."""

    sha: str
    version: str | None  # up to 0.6.2, its wheel is named for this
    main_cuda: str | None  # a wheel whose name has no CUDA version was built with this one


def describe(repository: Repository, sha: str) -> Commit:
    paths = ("vllm/version.py", "vllm/envs.py", "setup.py")
    text = "\n".join(filter(None, repository.read([(sha, path) for path in paths])))
    version = re.search(r'^__version__ = "(\d[^"]*)"', text, re.M)
    cuda = re.search(r'MAIN_CUDA_VERSION(?:: str)? = "(\d+\.\d+)"', text)
    return Commit(sha, version[1] if version else None, cuda[1] if cuda else None)


def download(site: str, commit: Commit, cuda: str, into: Path, cancel: threading.Event) -> str | None:
    """Save the commit's own wheel for a torch of this CUDA. Returns its address, or None if it has none."""
    import requests  # slow to import, and most commands ask no site

    try:
        for url, published in _wheels(f"{site.rstrip('/')}/{commit.sha}/", commit, cuda).items():
            try:
                found = _save(url, commit.sha, into, cancel)
            except requests.exceptions.ChunkedEncodingError:  # Retry doesn't cover a body that is cut short
                found = _save(url, commit.sha, into, cancel)
            if not found:
                continue
            if not all(_matches(into, fragment) for fragment in published):
                raise MachineFault(f"{url} doesn't match its published hash. Try again, or use --builds source.")
            return url
    except requests.RequestException as error:
        raise Unreachable(f"Can't get wheels from {site}: {shorten(str(error), 300)}.") from error
    return None


def _save(url: str, commit: str, into: Path, cancel: threading.Event) -> bool:
    with into.open("wb") as file:
        for chunk in _body(url, commit, 1 << 20):
            if cancel.is_set():
                raise Cancelled("Cancelled.")
            file.write(chunk)
        return file.tell() > 0


def _matches(path: Path, fragment: str) -> bool:
    algorithm, _, expected = fragment.partition("=")
    if algorithm not in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected.lower()


def _wheels(base: str, commit: Commit, cuda: str) -> dict[str, set[str]]:
    """Where the wheel for this machine and CUDA may be, with each hash that any listing gives for it."""
    found: dict[str, set[str]] = {}
    for link in _links(base, commit.version, cuda):
        url, fragment = urldefrag(link)
        name = unquote(url.rpartition("/")[2])
        for_this_machine = name.startswith("vllm-") and name.endswith(f"{platform.machine()}.whl")
        if for_this_machine and _fits(name, commit.main_cuda, cuda):
            found.setdefault(urljoin(url, quote(name)), set()).add(fragment)  # the site takes a bare + for a space
    return found


def _fits(name: str, main_cuda: str | None, torchs_cuda: str) -> bool:
    """A wheel for a newer CUDA than torch's may load, and then fail on a driver that suits torch."""
    if re.search(r"[+.](cpu|xpu|rocm)\d*-", name):
        return False
    label = re.search(r"[+.]cu(\d+)(\d)-", name)
    built_with = f"{label[1]}.{label[2]}" if label else main_cuda
    if built_with is None or (built_with, torchs_cuda) in _RELEASED_TOGETHER:
        return True
    wheel, torch = Version(built_with), Version(torchs_cuda)
    return wheel.major == torch.major and wheel <= torch


def _links(base: str, version: str | None, cuda: str) -> Iterator[str]:
    """Newest layout first."""
    commit, machine = base.split("/")[-2], platform.machine()
    for folder in (f"{base}cu{cuda.replace('.', '')}/vllm/", f"{base}vllm/"):
        with suppress(ValueError, KeyError, TypeError):
            wheels = json.loads(_text(f"{folder}metadata.json", commit) or "[]")
            yield from [urljoin(folder, wheel["path"]) for wheel in wheels]
        page = _text(folder, commit) or _text(f"{folder}index.html", commit)
        yield from (urljoin(folder, unescape(link)) for link in re.findall(r"""href=["']([^"']+)""", page))
    system = "manylinux1" if machine == "x86_64" else "manylinux2014"
    yield from (f"{base}vllm-{name}-cp38-abi3-{system}_{machine}.whl" for name in ("1.0.0.dev", version) if name)


def _body(url: str, commit: str, chunk_bytes: int) -> Iterator[bytes]:
    """Empty if it isn't there. A link or redirect out of the commit's folder leads to some other build."""
    import requests
    from urllib3 import Retry

    if f"/{commit}/" not in url or not url.startswith(("http://", "https://")):
        return
    retry = Retry(total=3, backoff_factor=0.25, status_forcelist=_WORTH_RETRYING, respect_retry_after_header=False)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        with session.get(url, stream=True, timeout=60) as reply:
            # S3 answers 403 for a missing file.
            if reply.status_code not in (403, 404, 410) and f"/{commit}/" in reply.url:
                reply.raise_for_status()
                yield from reply.iter_content(chunk_bytes)


def _text(url: str, commit: str) -> str:
    return b"".join(itertools.islice(_body(url, commit, 1 << 16), _LISTING_CHUNKS)).decode(errors="replace")
