"""A real Gitea on loopback. Import the `gitea` fixture, and make a project of your own on it for each test."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import requests

from .command import wait_until
from .repositories import git

PASSWORD = "only-for-this-test"
SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea:
    """Its users: `bot`, an administrator since only one may ask about others' permissions; `maintainer`; `stranger`."""

    def __init__(self, program, folder):
        # It refuses to run as root.
        account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            port = spare.getsockname()[1]
        self.url, self.tokens, self._numbers = f"http://127.0.0.1:{port}", {}, itertools.count(1)
        self.api = f"{self.url}/api/v1"
        settings = folder / "app.ini"
        settings.write_text(SETTINGS.format(user=account.pw_name, folder=folder, port=port))
        self._options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": folder, "USER": account.pw_name}}
        if os.getuid() == 0:
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, account.pw_uid, account.pw_gid)
        self._command = [program, "--config", settings]
        self._log = folder / "output.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen([*self._command, "web"], stdout=log, stderr=log, **self._options)

    def set_up(self):
        wait_until(self._answers)
        admin = ["--admin", "--username=bot", f"--password={PASSWORD}", "--email=bot@example.invalid"]
        words = [*self._command, "admin", "user", "create", *admin, "--must-change-password=false"]
        subprocess.run(words, check=True, capture_output=True, **self._options)
        for name in ("bot", "maintainer", "stranger"):
            if name != "bot":
                user = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
                self.call("POST", "/admin/users", "bot", **user, must_change_password=False)
            wanted = {"name": "tests", "scopes": ["all"]}
            made = requests.post(f"{self.api}/users/{name}/tokens", json=wanted, auth=(name, PASSWORD), timeout=60)
            self.tokens[name] = made.json()["sha1"]

    def stop(self):
        self._process.kill()
        self._process.wait()

    def call(self, verb, path, user="maintainer", **body):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        reply = requests.request(verb, self.api + path, json=body or None, headers=headers, timeout=60)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def project(self, monkeypatch):
        """A new public repository of the maintainer's. The environment then names this server, as the bot."""
        name = self.call("POST", "/user/repos", name=f"project{next(self._numbers)}")["full_name"]
        monkeypatch.setenv("GITHUB_API_URL", self.api)
        monkeypatch.setenv("GITHUB_TOKEN", self.tokens["bot"])
        return Project(self, name)

    def _answers(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return requests.get(f"{self.api}/version", timeout=60).ok
        except requests.ConnectionError:
            return False


class Project:
    def __init__(self, server, name):
        self.server, self.name, self.clone_url = server, name, f"{server.url}/{name}.git"

    def call(self, verb, path, user="maintainer", **body):
        return self.server.call(verb, f"/repos/{self.name}{path}", user, **body)

    def push(self, repo):
        url = self.clone_url.replace("://", f"://maintainer:{self.server.tokens['maintainer']}@")
        git(repo.path, "push", "--quiet", "--force", "--tags", url, "refs/heads/*:refs/heads/*")
        # Gitea notes a push a moment later. While it takes the repository for empty, it has no pull requests.
        wait_until(lambda: not self.call("GET", "")["empty"])

    def open_issue(self, title="It broke", body="", user="stranger"):
        return self.call("POST", "/issues", user, title=title, body=body)["number"]

    def issues(self):
        return self.call("GET", "/issues?state=all&type=issues")

    def comment(self, issue, body, user="maintainer"):
        return self.call("POST", f"/issues/{issue}/comments", user, body=body)["id"]

    def comments(self, issue, by="bot"):
        return [one["body"] for one in self.call("GET", f"/issues/{issue}/comments") if one["user"]["login"] == by]


@pytest.fixture(scope="session")
def gitea():
    if not (program := shutil.which("gitea")):
        pytest.skip("gitea isn't on PATH; conda-forge has it")
    # Not under pytest's own folder, which another user can't enter.
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as folder:
        server = Gitea(program, Path(folder))
        try:
            server.set_up()
            yield server
        finally:
            server.stop()
