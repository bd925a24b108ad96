"""GitHub's API on loopback, with faults to order. Each request and reply is checked against GitHub's description."""

import itertools
import json
import re
import threading
import time
import traceback
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import jwt

from . import octokit
from .github_operations import Operations, Refusal

BY_ID = "/repositories/7"  # where GitHub redirects to


class QuickClock:
    """Sleeping takes no time."""

    slept = 0

    def __init__(self, start=None):
        self.start = start or time.time()

    def now(self):
        return self.start + self.slept

    def sleep(self, seconds):
        self.slept += seconds


@dataclass
class Fault:
    operation: str  # its id in the description, or "*"
    status: int = 502  # 0 drops the connection
    times: int = 1
    stored: bool = False  # the request has its effect first
    headers: dict = field(default_factory=dict)
    message: str = "Server Error"


class StandIn(Operations):
    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in, self._lock = self, threading.RLock()
        super().__init__(f"http://127.0.0.1:{self._server.server_port}")
        self.tokens, self.app_key, self._minted = {"the-bots-token"}, None, itertools.count(1)
        self.faults, self.requests, self.problems, self.page_size = [], [], [], 100
        self.moved = {}  # the start of a path, and where it redirects to
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        assert not self.problems, self.problems[0]

    def fail(self, *arguments, **options):
        self.faults.append(Fault(*arguments, **options))

    def rename(self, name):
        self.moved[f"/repos/{self.name}"], self.name = BY_ID, name

    def count(self, operation, status=None):
        return sum(name == operation and status in (None, got) for name, got in self.requests)

    def answer(self, verb, url, headers, body):
        parts = urlsplit(url)
        if moved := next((old for old in self.moved if re.match(rf"{old}(/|$)", parts.path)), None):
            self.requests.append(("moved", status := 301 if verb == "GET" else 307))
            return status, {"Location": urljoin(self.url, self.moved[moved]) + parts.path.removeprefix(moved)}, {}
        described, values = octokit.operation(verb, parts.path.replace(BY_ID, f"/repos/{self.name}"))
        name, query = described["operationId"], dict(parse_qsl(parts.query))
        assert query.keys() - {"created_by"} <= octokit.parameters(described)  # that one is for Gitea
        if body:  # an empty one is refused below
            octokit.check(described["requestBody"], body)
        with self._lock:
            fault = next((fault for fault in self.faults if fault.times and fault.operation in (name, "*")), None)
            if not fault or fault.stored:
                status, sent, data = self._perform(described, values, query, headers, body, parts.path)
            if fault:
                fault.times -= 1
                status, sent, data = fault.status, fault.headers, {"message": fault.message}
            self.requests.append((name, status))
        assert fault or status >= 300 or str(status) in described["responses"]
        if status != 304 and str(status) in described["responses"] and not fault:
            octokit.check(described["responses"][str(status)], data)
        return status, sent, data

    def _perform(self, described, values, query, headers, body, path):
        name = described["operationId"]
        try:
            self._authenticate(name, headers.get("Authorization", "").partition(" ")[2], body)
            if "repo" in values and f"{values.pop('owner')}/{values.pop('repo')}" != self.name:
                raise Refusal(404, "Not Found")
            if body == {} and described["requestBody"].get("required"):
                raise Refusal(422, "Invalid request.")
            operation = getattr(self, "on_" + name.replace("/", "_").replace("-", "_"))
            status, data = operation(described, **values, **query, **(body or {}))
        except Refusal as refusal:
            return refusal.args[0], {}, {"message": refusal.args[1], "documentation_url": self.url}
        data, sent = json.loads(json.dumps(data)), {}
        if isinstance(data, list):
            page, size = int(query.get("page", 1)), self.page_size
            if len(data) > page * size:
                sent["Link"] = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
            data = data[(page - 1) * size : page * size]
            sent["ETag"] = f'"{hash(json.dumps([data, sent]))}"'
            if headers.get("If-None-Match") == sent["ETag"]:
                return 304, sent, None
        return status, sent, data

    def _authenticate(self, operation, token, body):
        if operation.startswith("apps/"):
            assert jwt.decode(token, self.app_key, ["RS256"])["iss"] == "7"
        elif token not in self.tokens and (token or body is not None):
            raise Refusal(401, "Bad credentials")

    def on_apps_get_authenticated(self, described):
        return 200, octokit.example(described) | {"slug": self.bot.removesuffix("[bot]")}

    def on_apps_get_repo_installation(self, described):
        # The description wants an account to be both a user and an enterprise.
        enterprise = {"name": "Cat", "slug": "cat", "created_at": None, "updated_at": None}
        return 200, octokit.example(described) | {"account": self.user("Codertocat") | enterprise}

    def on_apps_create_installation_access_token(self, described, **_):
        self.tokens.add(token := f"installation-token-{next(self._minted)}")
        return 201, {"token": token, "expires_at": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        stand_in = self.server.stand_in
        try:
            status, headers, data = stand_in.answer(self.command, self.path, self.headers, json.loads(body or "null"))
        except Exception:
            stand_in.problems.append(traceback.format_exc()[-1500:])
            status, headers, data = 400, {}, {"message": "The stand-in failed"}
        if status:
            content = b"" if data is None else json.dumps(data).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass
