"""A small Python project with images, and stand-ins for a registry and for Docker."""

import base64
import hashlib
import http.server
import json
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from bisectbot.system.processes import why_no_sandbox

from .command import script
from .repositories import git, line

SITE = "opt/site"  # where an image has its packages
PROBE = ["--", "python3", "-c", "import calc; assert calc.double(2) == 4, 'it doubles wrongly'"]
_SOURCE = """\
from ._built import TWO


def double(number):
    return number * TWO{fault}
{gap}

def describe():
    return "release {release}"
"""


def project(path, count, culprit, files=lambda number: {}):
    """Only an image has `calc._built`. The culprit has two hunks."""

    def own(number):
        fault = " + 1" if culprit and number >= culprit else ""
        source = _SOURCE.format(fault=fault, gap="\n# a line\n" * 10, release=number)
        return {"calc/__init__.py": source, **files(number)}

    return line(path, count, own)


def installed(repo, number, two=2):
    """The files of a commit's own layer, by their paths."""
    source = git(repo.path, "show", f"{repo[number]}:calc/__init__.py")
    return {
        f"{SITE}/calc/__init__.py": source,
        f"{SITE}/calc/_built.py": "from helper import TWO\n",
        f"{SITE}/helper.py": f"TWO = {two}\n",
        f"{SITE}/helper-{two}.dist-info/METADATA": f"Name: helper\nVersion: {two}\n",
    }


@dataclass
class Shelf:
    """What the stand-ins share. The stand-in for Docker pulls from `folder`."""

    folder: Path
    address: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    login: str | None = None  # USER:PASSWORD, which the registry then demands
    asked: list[str] = field(default_factory=list)

    @property
    def template(self):
        return f"{self.address}/team/calc:{{commit}}"

    def push(self, tag, files):
        self.tags[tag] = digest = "sha256:" + hashlib.sha256(json.dumps([tag, files]).encode()).hexdigest()
        for name, text in files.items():
            script(self.folder / "remote" / digest / name, "#!").write_text(text)
        return digest

    def calls(self, verb):
        """The arguments of each such call of the runtime."""
        calls = map(json.loads, (self.folder / "calls").read_text().splitlines())
        return [words for words in calls if words[0] == verb]

    def local(self):
        return {path.name for path in (self.folder / "local").glob("*")}


def _handler(shelf):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            shelf.asked.append(self.path)
            given, version = self.headers.get("Authorization"), self.path.rpartition("/")[2]
            digest = shelf.tags.get(version, version)
            if self.path.startswith("/token"):
                is_right = given == f"Basic {base64.b64encode(shelf.login.encode()).decode()}"
                self.answer(200 if is_right else 401, {"token": "granted"} if is_right else {})
            elif shelf.login and given != "Bearer granted":
                self.answer(
                    401,
                    {},
                    {"WWW-Authenticate": f'Bearer realm="http://{shelf.address}/token",service="s"'},
                )
            elif "oci.image" in self.headers["Accept"] and (shelf.folder / "remote" / digest).exists():
                layers = [{"digest": "base", "size": 30_000}, {"digest": digest, "size": 1000}]
                self.answer(200, {"layers": layers}, {"Docker-Content-Digest": digest})
            else:
                self.answer(404, {})

        do_HEAD = do_GET

        def answer(self, status, body, headers={}):  # noqa: B006
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def stand_ins(folder, monkeypatch, runtime="docker"):
    """It writes a bisectbot.yaml that names the runtime, so that no real one is chosen."""
    if not shutil.which("bwrap") or why_no_sandbox():
        pytest.skip("bubblewrap doesn't work here")
    shelf = Shelf(folder)
    program = Path(__file__).with_name("docker_stand_in.py")
    python = Path(sys.executable).resolve()
    script(folder / "bin" / runtime, f'exec {python} -IS {program} {folder} {runtime} "$@"')
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(folder / "user"))
    for name in ("DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    Path("bisectbot.yaml").write_text(f"container_runtime: {runtime}\n")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _handler(shelf)) as server:
        shelf.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield shelf
        finally:
            server.shutdown()
