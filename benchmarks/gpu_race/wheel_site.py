"""A stand-in for vLLM's site of per-commit wheels: each commit's Python, and fixed libraries."""

import contextlib
import io
import json
import re
import subprocess
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import ForkingMixIn

from races import git

FIXED_PORT = 18000  # for scripts that resume: stored runs count only for the same site of wheels


class Site(ForkingMixIn, HTTPServer):
    """The real site has its wheels ready, so here one download mustn't wait for another's packing."""

    request_queue_size = 64


def packed_libraries(folder: Path) -> bytes:
    """Compressed, so that unpacking a wheel has its cost. The file is kept for the next race."""
    packed, libraries = folder / "libraries.zip", folder / "libraries"
    if not packed.exists():
        partial = packed.with_suffix(".partial")
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path in sorted(libraries.rglob("*")):
                archive.write(path, path.relative_to(libraries))
        partial.rename(packed)
    return packed.read_bytes()


def wheel_of(history: Path, commit: str, libraries: bytes) -> bytes:
    wheel = io.BytesIO(libraries)
    tracked = io.BytesIO(git(history, "archive", commit, "vllm"))
    with zipfile.ZipFile(wheel, "a") as archive, tarfile.open(fileobj=tracked) as files:
        for member in files:
            if member.isfile():
                archive.writestr(member.name, files.extractfile(member).read())
    return wheel.getvalue()


@contextlib.contextmanager
def serving(folder: Path, port: int = 0) -> Iterator[str]:
    """Serve on loopback, and give the address."""
    libraries = packed_libraries(folder)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # The first commits' own CUDA is older than torch's, so their wheel is found in a listing.
            if listed := re.fullmatch(r"/[0-9a-f]{40}/(cu\d+)/vllm/metadata\.json", self.path):
                name = f"vllm-0.20.2+{listed[1]}-cp38-abi3-manylinux1_x86_64.whl"
                self.answer(json.dumps([{"path": f"../../{name}"}]).encode())
                return
            asked = re.fullmatch(r"/([0-9a-f]{40})/vllm-[^/]+\.whl", self.path)
            if not asked:
                self.send_error(404)
                return
            try:
                wheel = wheel_of(folder / "history.git", asked[1], libraries)
            except subprocess.CalledProcessError:
                self.send_error(404)
                return
            self.answer(wheel)

        def answer(self, body: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):  # a download may be called off
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with Site(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
