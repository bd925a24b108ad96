"""Buildkite: its REST API with a token, and without one the routes that its public pages use."""

import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal
from urllib.parse import urlencode, urlsplit

from ..errors import MachineFault, Mistake
from ..reports.scrubbing import remember_secrets
from .download import Downloader
from .services import Build, CiJob, Service, full_hash

_MOST_PAGES = 20  # of 100 builds or jobs
_STATES: dict[str, Literal["passed", "failed"]] = {"passed": "passed", "failed": "failed", "timed_out": "failed"}
Sleep = Callable[[float], None]


def api_url() -> str:
    return (os.environ.get("BUILDKITE_API_URL", "").strip() or "https://api.buildkite.com").rstrip("/")


def web_origin() -> str:
    parts = urlsplit(api_url())
    return f"{parts.scheme}://{parts.netloc.removeprefix('api.')}"


def open_buildkite(origin: str, pipeline: str, sleep: Sleep = time.sleep) -> Service:
    token = os.environ.get("BUILDKITE_API_TOKEN", "").strip()
    if not token or origin != web_origin():
        return PublicPages(origin, pipeline, sleep)
    if not (token.isascii() and token.isprintable()):
        raise Mistake("BUILDKITE_API_TOKEN holds characters that no token has. Copy it again.")
    remember_secrets({"TOKEN": token})
    return RestApi(pipeline, token, sleep)


class RestApi:
    def __init__(self, pipeline: str, token: str, sleep: Sleep) -> None:
        organisation, name = pipeline.split("/")
        self._builds = f"{api_url().removesuffix('/v2')}/v2/organizations/{organisation}/pipelines/{name}/builds"
        self._page = f"{web_origin()}/{pipeline}/builds"
        self._token = token
        self._web = Downloader("BUILDKITE_API_TOKEN needs the scopes read_builds and read_build_logs.", sleep)

    def build(self, number: int) -> Build:
        url = f"{self._builds}/{number}?exclude_jobs=true&exclude_pipeline=true"
        return self._build(_parsed(self._web.get(url, self._token).data, dict))

    def jobs(self, build: Build) -> list[CiJob]:
        items = self._items(f"{self._builds}/{build.number}/jobs", include_retried_jobs="true")
        return [_job(item) for item in items if item.get("type") == "script"]

    def log(self, build: Build, job: CiJob) -> bytes:
        return self._web.get(f"{self._builds}/{build.number}/jobs/{job.id}/log.txt", self._token, "text/plain").data

    def earlier(self, build: Build) -> Iterator[Build]:
        before = {"created_to": build.created} if build.created else {}
        for other in map(self._build, self._listed(build.branch, **before)):
            if other.number < build.number and (other.is_scheduled or not build.is_scheduled):
                yield other

    def latest_nightly(self, branch: str) -> Build | None:
        for item in self._listed(branch):
            # A build that has run all but its optional steps is `blocked`, and counts as finished.
            if item.get("source") == "schedule" and item.get("state") in ("passed", "failed", "blocked"):
                return self._build(item)
        return None

    def _listed(self, branch: str, **query: str) -> Iterator[dict[str, Any]]:
        query |= {"branch": branch, "state": "finished", "exclude_jobs": "true", "exclude_pipeline": "true"}
        return self._items(self._builds, **query)

    def _items(self, address: str, **query: str) -> Iterator[dict[str, Any]]:
        """Builds come as a list with a Link header, and jobs as an object with a cursor."""
        text = urlencode({"per_page": "100", **query})
        for _ in range(_MOST_PAGES):
            page = self._web.get(f"{address}?{text}", self._token)
            data, following = _parsed(page.data, list | dict), page.next
            if isinstance(data, dict):
                data, following = data.get("items", []), (data.get("links") or {}).get("next")
            yield from data
            if not following:
                return
            text = urlsplit(following).query  # not its host, which could be anyone's

    def _build(self, item: dict[str, Any]) -> Build:
        if not isinstance(item.get("number"), int):
            raise MachineFault("Buildkite's answer isn't a build. Is BUILDKITE_API_URL right?")
        return Build(
            item["number"],
            f"{self._page}/{item['number']}",
            full_hash(item.get("commit")),
            item.get("branch") or "",
            item.get("source") == "schedule",
            item.get("created_at") or "",
        )


class PublicPages:
    """These routes aren't documented. They give no commit, which a job's log has, and no earlier builds."""

    def __init__(self, origin: str, pipeline: str, sleep: Sleep) -> None:
        organisation, name = pipeline.split("/")
        self._page = f"{origin}/{pipeline}/builds"
        self._logs = f"{origin}/organizations/{organisation}/pipelines/{name}/builds"
        self._web = Downloader("A private pipeline needs BUILDKITE_API_TOKEN.", sleep)

    def build(self, number: int) -> Build:
        self._web.get(f"{self._page}/{number}", accept="text/html")  # the other routes need its cookie
        return Build(number, f"{self._page}/{number}")

    def jobs(self, build: Build) -> list[CiJob]:
        data = _parsed(self._web.get(f"{build.url}/data/jobs").data, dict)
        if data.get("has_next_page"):
            raise Mistake("Without BUILDKITE_API_TOKEN, only some of this build's jobs can be listed. Set it.")
        records = [record for record in data.get("records", []) if record.get("type") == "script"]
        return list(map(_public_job, records))

    def log(self, build: Build, job: CiJob) -> bytes:
        return self._web.get(f"{self._logs}/{build.number}/jobs/{job.id}/download", accept="*/*").data

    def earlier(self, build: Build) -> Iterator[Build]:
        return iter(())

    def latest_nightly(self, branch: str) -> Build | None:
        raise Mistake("Set BUILDKITE_API_TOKEN, to list a pipeline's builds.")


def _job(item: dict[str, Any]) -> CiJob:
    step_id = (item.get("step") or {}).get("id")
    name = item.get("name") or item.get("step_key") or "a job with no name"
    return CiJob(
        item["id"],
        name,
        _STATES.get(item.get("state", ""), "other"),
        item.get("step_key"),
        step_id,
        slot=f"{step_id} {name} {item.get('parallel_group_index')}",
        was_retried=bool(item.get("retried")),
        may_fail=bool(item.get("soft_failed")),
        lost_its_machine=item.get("exit_status") == -1 or item.get("signal_reason") == "agent_stop",
    )


def _public_job(record: dict[str, Any]) -> CiJob:
    """Attempts can't be told from shards of one name, so no job counts as retried."""
    state = _STATES["passed" if record.get("passed") else "failed"]
    return CiJob(
        record["id"],
        record.get("name") or "a job with no name",
        state if record.get("finished_at") and record.get("passed") is not None else "other",
        step_id=record.get("step_uuid"),
        may_fail=bool(record.get("soft_failed")),
    )


def _parsed(data: bytes, kind: Any) -> Any:
    try:
        value = json.loads(data)
    except ValueError:
        value = None
    if not isinstance(value, kind):
        raise MachineFault("Buildkite's answer isn't the JSON that was expected. A private pipeline needs a token.")
    return value
