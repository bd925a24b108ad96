"""What bisectbot asks of a CI service, and the links to its builds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME = r"\w[\w.-]*"
_ORIGIN = r"(?P<origin>https?://[\w.:-]+)"
_BUILDKITE = re.compile(
    rf"{_ORIGIN}/(?:organizations/)?(?P<owner>{_NAME})/(?:pipelines/)?(?P<name>{_NAME})"
    r"/builds/(?P<number>\d{1,12})(?P<rest>[/?#].*)?",
    re.A,
)
_ACTIONS = re.compile(
    rf"{_ORIGIN}/(?P<owner>{_NAME})/(?P<name>{_NAME})/actions/runs/(?P<number>\d{{1,15}})(?P<rest>[/?#].*)?", re.A
)


@dataclass(frozen=True)
class Link:
    service: Literal["buildkite", "actions"]
    origin: str
    project: str  # ORGANISATION/PIPELINE or OWNER/REPO
    number: int
    part: str | None = None  # the id of one job, or of one of Buildkite's steps


@dataclass(frozen=True)
class Build:
    number: int
    url: str
    commit: str | None = None
    branch: str = ""
    is_scheduled: bool = False
    created: str = ""
    workflow: int = 0  # on GitHub


@dataclass(frozen=True)
class CiJob:
    id: str
    name: str
    state: Literal["passed", "failed", "other"]
    step_key: str | None = None
    step_id: str | None = None
    slot: str = ""  # the same for all attempts at one job
    was_retried: bool = False
    may_fail: bool = False
    lost_its_machine: bool = False


class Service(Protocol):
    def build(self, number: int) -> Build: ...

    def jobs(self, build: Build) -> list[CiJob]:
        """With every attempt."""

    def log(self, build: Build, job: CiJob) -> bytes:
        """Raises `Gone` or `TooLarge`."""

    def earlier(self, build: Build) -> Iterator[Build]:
        """The finished builds of its branch, newest first. For a nightly, only the other nightlies."""

    def latest_nightly(self, branch: str) -> Build | None: ...


def parse_link(text: str) -> Link | None:
    text = text.strip().strip("<>")[:2000]
    if text.startswith(("buildkite.com/", "github.com/")):
        text = f"https://{text}"
    if found := _ACTIONS.fullmatch(text):
        part = re.match(r"(?:/attempts/\d+)?/jobs?/(\d+)", found["rest"] or "")
        return Link("actions", found["origin"], _project(found), int(found["number"]), part[1] if part else None)
    if found := _BUILDKITE.fullmatch(text):
        rest = found["rest"] or ""
        part = re.search(rf"(?:#|jid=|/jobs/)({_UUID})", rest) or re.search(rf"sid=({_UUID})", rest)
        return Link("buildkite", found["origin"], _project(found), int(found["number"]), part[1] if part else None)
    return None


def full_hash(text: object) -> str | None:
    """Until its first job has run, a build's commit may be `HEAD`."""
    return text if isinstance(text, str) and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text) else None


def _project(found: re.Match[str]) -> str:
    return f"{found['owner']}/{found['name']}"
