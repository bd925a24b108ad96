"""The runs, jobs and logs of GitHub Actions."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from ..ci.download import Downloader, Gone
from ..ci.services import Build, CiJob, full_hash
from ..errors import MachineFault
from .api import Api, Clock, Refused, json_of
from .urls import web_origin

_MOST_PAGES = 10  # of 100; a filtered list has no more
_STATES: dict[str, Literal["passed", "failed"]] = {"success": "passed", "failure": "failed", "timed_out": "failed"}


class Actions:
    def __init__(self, repository: str, clock: Clock | None = None, workflow: str | None = None) -> None:
        """`workflow` is a file's name, and is needed only for `latest_nightly`."""
        clock = clock or Clock()
        self._api = Api(repository, allow_anonymous=True, clock=clock)
        self._root = f"/repos/{repository}/actions"
        self._page = f"{web_origin()}/{repository}/actions/runs"
        self._workflow = workflow
        self._logs = Downloader("Logs need a GITHUB_TOKEN that may read Actions.", clock.sleep)

    def build(self, number: int) -> Build:
        return self._build(self._get(f"runs/{number}"))

    def jobs(self, build: Build) -> list[CiJob]:
        items = list(self._items(f"runs/{build.number}/jobs", "jobs", filter="all"))
        last: dict[str, int] = {}
        for item in items:
            last[item["name"]] = max(last.get(item["name"], 1), item.get("run_attempt", 1))
        return [
            CiJob(
                str(item["id"]),
                item["name"],
                _STATES.get(item.get("conclusion") or "", "other"),
                slot=item["name"],
                was_retried=item.get("run_attempt", 1) < last[item["name"]],
            )
            for item in items
        ]

    def log(self, build: Build, job: CiJob) -> bytes:
        url = f"{self._api.url}{self._root}/jobs/{job.id}/logs"
        return self._logs.get(url, self._api.retrying(self._api.token), "*/*").data

    def earlier(self, build: Build) -> Iterator[Build]:
        query = {"event": "schedule"} if build.is_scheduled else {}
        return self._runs(str(build.workflow), build.branch, created=f"<{build.created}", **query)

    def latest_nightly(self, branch: str) -> Build | None:
        return next(self._runs(str(self._workflow), branch, event="schedule"), None)

    def _runs(self, workflow: str, branch: str, **query: str) -> Iterator[Build]:
        items = self._items(f"workflows/{workflow}/runs", "workflow_runs", branch=branch, status="completed", **query)
        # A fork's branch may have the same name.
        return (self._build(item) for item in items if not item["event"].startswith("pull_request"))

    def _items(self, path: str, key: str, **query: str) -> Iterator[dict[str, Any]]:
        count = 0
        for page in range(1, _MOST_PAGES + 1):
            data = self._get(path, per_page="100", page=str(page), **query)
            yield from data.get(key, [])
            count += len(data.get(key, []))
            if not data.get(key) or count >= data.get("total_count", 0):
                return

    def _get(self, path: str, **query: str) -> dict[str, Any]:
        try:
            data = json_of(self._api.retrying(partial(self._api.send, "GET", f"{self._root}/{path}", params=query)))
        except Refused as error:
            if error.gone:
                raise Gone(f"{error} It has expired, the link is wrong, or GITHUB_TOKEN may not see it.") from error
            raise
        if not isinstance(data, dict):
            raise MachineFault(f"{self._api.url} gave no JSON object for {path}. Is GITHUB_API_URL right?")
        return data

    def _build(self, item: dict[str, Any]) -> Build:
        return Build(
            item["id"],
            f"{self._page}/{item['id']}",
            full_hash(item.get("head_sha")),
            item.get("head_branch") or "",
            item.get("event") == "schedule",
            item.get("created_at", ""),
            item.get("workflow_id", 0),
        )
