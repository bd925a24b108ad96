"""What of bisectbot's own files goes into a probe's digest, so that a stopped search goes on after an upgrade.

Release 0.1.0 hashed the text of probekit and of each bundled probe into a search's key. identity.json.gz holds that
text of probekit, and each of those probes' hashes. If a change to probekit alters what a verdict means, add a
word to the list that `released_probekit` returns: every search that uses probekit then starts anew.
"""

import functools
import gzip
import hashlib
import json
from pathlib import Path
from typing import Any


@functools.cache
def _released() -> Any:
    return json.loads(gzip.decompress(Path(__file__).with_name("identity.json.gz").read_bytes()))


def released_probekit() -> list[str]:
    return list(_released()["probekit"])


def content_hash(data: bytes) -> str:
    """A bundled probe keeps its hash while only its header changes. What a header decides enters the key by itself."""
    code = data.partition(b"\n# ---\n")[2]
    known = _released()["probes"].get(hashlib.sha256(code).hexdigest()) if b"probekit" in code else None
    return str(known or hashlib.sha256(data).hexdigest())
