"""Buildkite and GitHub Actions on loopback.

Buildkite's routes, fields, paging and limits follow its REST documentation, and its public pages follow vLLM's
script that fetches logs. Actions' requests and replies are checked against GitHub's OpenAPI description.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from . import octokit
from .github_stand_in import StandIn

TOKEN = "bkua_only-for-these-tests"
_BUILDS = "/v2/organizations/acme/pipelines/ci/builds"
_OF_A_BUILD = {"exclude_jobs", "exclude_pipeline"}
_OF_BUILDS = {"branch", "state", "created_to", "per_page", "page", *_OF_A_BUILD}
_OF_JOBS = {"include_retried_jobs", "per_page", "after"}


class Buildkite:
    """The pipeline acme/ci. It also serves `files`, as the store to which logs redirect."""

    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.builds, self.jobs, self.logs, self.files = [], {}, {}, {}
        self.requests, self.faults = [], []  # each request's path and token; answers to give first
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def add_build(self, commit, source="schedule", **logs):
        """Each step's key gives its log if it failed, or else None. Returns the build's link."""
        number = len(self.builds) + 1
        facts = {"branch": "main", "state": "failed" if any(logs.values()) else "passed", "source": source}
        self.builds.append(
            {"number": number, "commit": commit, "created_at": f"2026-07-{number:02}T06:00:00Z", **facts}
        )
        self.jobs[number] = [{"id": str(uuid.uuid4()), "type": "waiter"}]
        for key, log in logs.items():
            self.add_job(key, log)
        return f"{self.url}/acme/ci/builds/{number}"

    def add_job(self, key, log, **facts):
        job = {"id": str(uuid.uuid4()), "type": "script", "name": f":nvidia: (L4) {key.title()}", "step_key": key}
        job |= {"step": {"id": str(uuid.uuid5(uuid.NAMESPACE_URL, key))}, "soft_failed": False, "retried": False}
        job |= {"state": "failed" if log else "passed", "exit_status": int(bool(log)), "parallel_group_index": None}
        self.jobs[len(self.builds)].append(job | facts)
        self.logs[job["id"]] = log or b"all passed"
        return job

    def answer(self, url, headers):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        self.requests.append((path, headers.get("Authorization")))
        if self.faults:
            return self.faults.pop(0)
        if path in self.files:
            return 200, {}, self.files[path]
        if not path.startswith(_BUILDS):
            return self._public_page(path, headers)
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Authentication required"}
        number, *rest = [*path.removeprefix(_BUILDS).split("/")[1:], ""]
        if not number:
            return self._list_builds(query)
        if int(number) not in self.jobs:
            return 404, {}, {"message": "Not Found"}
        if rest == [""]:
            assert query.keys() <= _OF_A_BUILD
            return 200, {}, self.builds[int(number) - 1]
        if rest == ["jobs", ""]:
            assert query.keys() <= _OF_JOBS and int(query["per_page"]) <= 100
            jobs, start = self.jobs[int(number)], int(query.get("after", 0))
            following = f"{self.url}{path}?{urlencode(query | {'after': start + 2})}"
            return (
                200,
                {},
                {"items": jobs[start : start + 2], "links": {"next": following if jobs[start + 2 :] else None}},
            )
        assert rest[2] == "log.txt"
        return self._log(rest[1])

    def _list_builds(self, query):
        assert query.keys() <= _OF_BUILDS and query["state"] == "finished"
        builds = [one for one in self.builds[::-1] if one["created_at"] < query.get("created_to", "9")]
        page = int(query.get("page", 1))
        link = f'<{self.url}{_BUILDS}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, {"Link": link} if builds[2 * page :] else {}, builds[2 * page - 2 : 2 * page]

    def _public_page(self, path, headers):
        if re.fullmatch(r"/acme/ci/builds/\d+", path):
            return 200, {"Set-Cookie": "session=1; Path=/"}, b"<html>"
        if headers.get("Cookie") != "session=1":
            return 403, {}, b""
        if found := re.fullmatch(r"/organizations/acme/pipelines/ci/builds/\d+/jobs/(.+)/download", path):
            return self._log(found[1])
        jobs = self.jobs[int(re.fullmatch(r"/acme/ci/builds/(\d+)/data/jobs", path)[1])]
        records = [
            {name: job.get(name) for name in ("id", "type", "name", "soft_failed")}
            | {
                "step_uuid": job.get("step", {}).get("id"),
                "passed": job.get("state") == "passed",
                "finished_at": "2026",
            }
            for job in jobs
        ]
        return 200, {}, {"records": records, "has_next_page": False}

    def _log(self, job):
        log = self.logs.get(job, (404, {}, {"message": "No job found"}))
        return log if isinstance(log, tuple) else (200, {}, log)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, data = self.server.stand_in.answer(self.path, self.headers)
        content = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class GitHubWithActions(StandIn):
    def __init__(self, store):
        super().__init__()
        self._store, self.runs, self.jobs = store, [], {}

    def add_run(self, commit, *jobs):
        """Each job is its name, its attempt, and its log if it failed. Returns the run's link."""
        number = len(self.runs) + 1
        own = {"id": number, "head_sha": commit, "head_branch": "main", "event": "schedule", "workflow_id": 5}
        self.runs.append(own | {"created_at": f"2026-07-{number:02}T06:00:00Z"})
        self.jobs[number] = []
        for name, attempt, log in jobs:
            job_id = 100 * number + len(self.jobs[number])
            conclusion = "failure" if log else "success"
            self.jobs[number].append({"id": job_id, "name": name, "run_attempt": attempt, "conclusion": conclusion})
            self._store.files[f"/signed/{job_id}"] = log
        return f"{self.url}/{self.name}/actions/runs/{number}"

    def _perform(self, described, values, query, headers, body, path):
        status, sent, data = super()._perform(described, values, query, headers, body, path)
        return (302, {"Location": data}, None) if status == 302 else (status, sent, data)

    def on_actions_get_workflow_run(self, described, run_id):
        return 200, octokit.example(described) | self.runs[int(run_id) - 1]

    def on_actions_list_jobs_for_workflow_run(self, described, run_id, filter, page, per_page):
        assert filter == "all"
        like, jobs = (
            octokit.example(described)["jobs"][0] | {"created_at": "2026-07-01T06:00:00Z"},
            self.jobs[int(run_id)],
        )
        return 200, {"total_count": len(jobs), "jobs": [like | job for job in jobs[2 * int(page) - 2 : 2 * int(page)]]}

    def on_actions_download_job_logs_for_workflow_run(self, described, job_id):
        return 302, f"{self._store.url}/signed/{job_id}?signature=secret"

    def on_actions_list_workflow_runs(self, described, workflow_id, created="<9", **_):
        like = octokit.example(described)["workflow_runs"][0]
        runs = [like | run for run in self.runs[::-1] if run["created_at"] < created.removeprefix("<")]
        return 200, {"total_count": len(runs), "workflow_runs": runs}
