"""Tiny wheels, and loopback servers for them: plain files, or a package index with upload times (PEP 691 and 700)."""

import hashlib
import io
import json
import threading
import zipfile
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name


def wheel(name, version, files=None, requires=(), tag="py3-none-any"):
    """Its file's name, and its bytes."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = {
        **(files or {}),
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {line}" for line in requires]) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, content)
    return f"{name}-{version}-{tag}.whl", data.getvalue()


class FileServer:
    """`pages` maps a path to its body, to (status, headers, body), or to a list of those, one for each request.

    For None, it hangs up. `asked` has each path that was asked for.
    """

    def __init__(self, missing=404):
        self.pages, self.asked = {}, []
        self.authorization = None  # the header that each request must have
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outer.asked.append(path := unquote(self.path))
                page = outer.pages.get(path, (missing, {}, b""))
                page = page.pop(0) if isinstance(page, list) else page
                if page is None:
                    return
                status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
                if outer.authorization not in (None, self.headers["Authorization"]):
                    status, headers, body = 401, {}, b""
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for header in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(*header)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Index(FileServer):
    def __init__(self):
        super().__init__()
        self._files = {}

    def add(self, filename, data, uploaded=0, sha256=None):
        """`uploaded` is a Unix time. `sha256` replaces the true hash."""
        name = canonicalize_name(filename.partition("-")[0])
        files = self._files.setdefault(name, {})
        files[filename] = {
            "filename": filename,
            "url": f"/files/{quote(filename)}",
            "hashes": {"sha256": sha256 or hashlib.sha256(data).hexdigest()},
            "upload-time": datetime.fromtimestamp(uploaded, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        listing = {"meta": {"api-version": "1.1"}, "name": name, "files": list(files.values())}
        headers = {"Content-Type": "application/vnd.pypi.simple.v1+json", "Cache-Control": "no-store"}
        self.pages[f"/{name}/"] = (200, headers, json.dumps(listing))
        self.pages[f"/files/{filename}"] = data
