"""Images' names: `REGISTRY/NAME:TAG`, and templates of them such as `REGISTRY/NAME:{commit}`."""

import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..errors import Mistake

_COMMIT = re.compile(r"\{commit(?::\.([1-9]\d?))?\}")
_HOST = r"localhost(?::\d+)?|[\w-]+(?:\.[\w-]+)+(?::\d+)?|[\w-]+:\d+"
_NAME = r"[a-z0-9]+(?:[._/-]+[a-z0-9]+)*"
_REFERENCE = re.compile(rf"({_HOST})/({_NAME}):(\w[\w.-]{{0,127}})", re.ASCII)
_LONGEST_WORD = 500


@dataclass(frozen=True)
class Reference:
    registry: str
    name: str
    tag: str

    def __str__(self) -> str:
        return f"{self.registry}/{self.name}:{self.tag}"

    def at(self, digest: str) -> str:
        return f"{self.registry}/{self.name}@{digest}"


def is_loopback(host: str) -> bool:
    """Only such a registry is spoken to without TLS. `host` may have a port."""
    name = urlsplit(f"//{host}").hostname or ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def reference_for(template: str, commit: str) -> Reference:
    """`{commit}` is the full hash, and `{commit:.9}` its first nine digits."""
    text = template.strip().removeprefix("docker://")
    if not _COMMIT.search(text):
        raise Mistake(
            f"--image '{template}' has no {{commit}}, so every commit would run the same image. "
            "Write it as REGISTRY/NAME:{commit}."
        )
    filled = _COMMIT.sub(lambda found: commit[: int(found[1] or len(commit))], text)
    parts = _REFERENCE.fullmatch(filled)
    if not parts:
        raise Mistake(
            f"--image '{template}' isn't REGISTRY/NAME:TAG, with the registry's host first and the name in lower case."
        )
    return Reference(*parts.groups())


def template_in(text: str, commit: str) -> str | None:
    """The template of the first image in a CI job's log that is tagged with this commit."""
    for word in re.split(r"[^\w./:-]+", text):
        word = word.removeprefix("docker://").rstrip(".:")
        parts = commit in word and len(word) < _LONGEST_WORD and _REFERENCE.fullmatch(word)
        if parts and commit in parts[3] and "cache" not in parts[2]:  # a build's cache is no image
            return word.replace(commit, "{commit}")
    return None
