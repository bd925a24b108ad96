"""The real `vllm serve` on the loopback address, and load for it."""

import http.client
import json
import os
import re
import socket
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from .child import Child
from .models import Model
from .verdicts import bad, require

HOST = "127.0.0.1"
# Time for a failing server to finish writing its traceback.
_LAST_WORDS_SECONDS = 5.0
# A dead engine can leave requests hanging. compute-sanitizer slows kernels many times over.
_REPLY_SECONDS, _SANITIZED_REPLY_SECONDS = 600, 6000
_NO_REPLY = (OSError, http.client.HTTPException)


class Server:
    """`with Server(model, **engine_arguments) as server:`, with arguments named as for `Engine`."""

    def __init__(self, model: Model, **arguments: Any) -> None:
        with socket.socket() as unused:
            unused.bind((HOST, 0))
            self._port = unused.getsockname()[1]
        # Another server could take the port first; it won't have this name.
        self._name = f"probe-{uuid.uuid4().hex}"
        job = {"model": str(model.path), "tiny": model.tiny, "arguments": arguments}
        self._child = Child("server_main", {**job, "host": HOST, "port": self._port, "name": self._name})
        while not self._ready():
            if self._child.exits_within(0.1):
                self._child.failed("the server died while starting")

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def complete(self, prompts: Sequence[Sequence[int]], max_tokens: int, *, concurrency: int = 1) -> None:
        """Send a request for each prompt, `concurrency` at a time. A failed one fails the probe."""
        with ThreadPoolExecutor(concurrency) as pool:
            try:
                for reply in as_completed([pool.submit(self._post, prompt, max_tokens) for prompt in prompts]):
                    self._check(*reply.result(), max_tokens)
            except BaseException:
                self._child.stop()  # Or the pool would wait on requests that will never be answered.
                raise

    def require_alive(self) -> None:
        """Fail the probe unless the server still generates. Up to 0.9.1, V1's /health passes with a dead engine."""
        self.complete([[300, 301]], max_tokens=1)

    def cache_config(self) -> dict[str, str]:
        """The cache settings in force, such as `cache_dtype`, as the server itself reports them."""
        try:
            _, metrics = self._request("GET", "/metrics", timeout=60)
        except _NO_REPLY:
            self._child.exits_within(_LAST_WORDS_SECONDS)
            self._child.failed("the server stopped answering")
        labels = re.search(r"^vllm:cache_config_info\{(.*)\}", metrics, re.M)
        return dict(re.findall(r'(\w+)="(.*?)"', labels[1])) if labels else {}

    def _ready(self) -> bool:
        try:
            return self._name in self._request("GET", "/v1/models", timeout=2)[1]
        except _NO_REPLY:
            return False

    def _post(self, prompt: Sequence[int], max_tokens: int) -> tuple[int | None, str]:
        body = {"model": self._name, "prompt": prompt, "max_tokens": max_tokens, "temperature": 0, "ignore_eos": True}
        timeout = _SANITIZED_REPLY_SECONDS if os.environ.get("BISECTBOT_SANITIZE") else _REPLY_SECONDS
        try:
            return self._request("POST", "/v1/completions", timeout, json.dumps(body))
        except _NO_REPLY:
            return None, ""

    def _check(self, status: int | None, reply: str, max_tokens: int) -> None:
        if status == 200:
            generated = json.loads(reply)["usage"]["completion_tokens"]
            require(generated == max_tokens, f"the server generated {generated} tokens of {max_tokens}")
            return
        died = self._child.exits_within(_LAST_WORDS_SECONDS)
        if not died and status is not None and status < 500:  # A refusal leaves no traceback in the log.
            bad(f"the server refused a request with HTTP {status}: {reply.replace(self._name, 'probe')[:300]}")
        self._child.failed(f"a request got HTTP {status}" if status else "a request got no reply")

    def _request(self, method: str, path: str, timeout: float, body: str | None = None) -> tuple[int, str]:
        # Not urllib, which would obey a proxy from the environment.
        connection = http.client.HTTPConnection(HOST, self._port, timeout=timeout)
        try:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.status == 307 and not path.endswith("/"):  # Some releases serve only /metrics/.
                return self._request(method, f"{path}/", timeout, body)
            return reply.status, reply.read().decode(errors="replace")
        finally:
            connection.close()
