"""Requests to an OpenAI-style server. Only the standard library, so that the client is the same at every commit."""

import contextlib
import http.client
import json
import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from typing import Any, NoReturn
from urllib.parse import urlsplit

from .replies import Reply
from .verdicts import bad, crash, mistake, require

# A dead engine can leave requests hanging. compute-sanitizer slows kernels many times over.
_REPLY_SECONDS, _SANITIZED_REPLY_SECONDS = 600, 6000
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
Body = Mapping[str, Any]


def served() -> "ServerClient":
    """The server that `--serve` started."""
    if not (url := os.environ.get("BISECTBOT_URL")):
        mistake("this probe is a client: give --serve, or set BISECTBOT_URL")
    return ServerClient(url, os.environ.get("BISECTBOT_API_KEY"))


class ServerClient:
    def __init__(self, url: str, api_key: str | None = None) -> None:
        self.url, self.api_key = url.rstrip("/"), api_key
        self._sockets: set[socket.socket] = set()  # of the requests in flight

    @cached_property
    def model(self) -> str:
        """The name under which the model is served. Empty if the server lists none."""
        return next(iter(self._model_names()), "")

    def request(self, path: str, body: Body | None = None, *, timeout: float | None = None) -> Reply:
        """POST `body` as JSON, or GET without one. A failure is returned, not raised."""
        usual = _SANITIZED_REPLY_SECONDS if os.environ.get("BISECTBOT_SANITIZE") else _REPLY_SECONDS
        connection, reply, start = self._connection(timeout or usual), Reply(), time.perf_counter()
        headers = {"Content-Type": "application/json"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        own: Any = None
        try:
            connection.connect()
            self._sockets.add(own := connection.sock)
            connection.request(
                "GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers
            )
            response = connection.getresponse()
            if response.status == 307 and not path.endswith("/"):  # Some releases serve only /metrics/.
                return self.request(f"{path}/", body, timeout=timeout)
            reply.status = response.status
            reply.streamed = "text/event-stream" in response.getheader("Content-Type", "")
            for line in response if reply.streamed else [response.read()]:
                reply.lines.append((time.perf_counter() - start, line))
        except (OSError, http.client.HTTPException):
            reply.cut_off = True
        finally:
            connection.close()
            self._sockets.discard(own)
        reply.seconds = time.perf_counter() - start
        return reply

    def send(
        self,
        path: str,
        bodies: Sequence[Body | None],
        *,
        concurrency: int = 1,
        check: Callable[[Reply], None] | None = None,
    ) -> list[Reply]:
        """Send each body, `concurrency` at a time. `check`, by default `require_ok`, sees each reply as it comes."""
        pool = ThreadPoolExecutor(concurrency)
        try:
            replies = [pool.submit(self.request, path, body) for body in bodies]
            for reply in as_completed(replies):
                (check or self.require_ok)(reply.result())
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for waiting in self._sockets.copy():  # Or Python would not exit while a dead engine holds a request.
                with contextlib.suppress(OSError):
                    waiting.shutdown(socket.SHUT_RDWR)
            raise
        pool.shutdown()
        return [reply.result() for reply in replies]

    def complete(
        self, prompts: Sequence[Sequence[int] | str], max_tokens: int, *, concurrency: int = 1, **fields: Any
    ) -> list[Reply]:
        """Decode exactly `max_tokens` greedily after each prompt. A failed request fails the probe."""
        common = {"model": self.model, "max_tokens": max_tokens, "temperature": 0, "ignore_eos": True, **fields}
        if fields.get("stream"):
            common.setdefault("stream_options", {"include_usage": True, "continuous_usage_stats": False})
        replies = self.send(COMPLETIONS, [{**common, "prompt": prompt} for prompt in prompts], concurrency=concurrency)
        wanted = max_tokens * fields.get("n", 1)
        for reply in replies:
            require(reply.tokens is not None, "a reply lacks its count of tokens")
            require(reply.tokens == wanted, f"the server generated {reply.tokens} tokens of {wanted}")
        return replies

    def chat(self, messages: str | Sequence[Body], **fields: Any) -> Reply:
        """One greedy chat request; text stands for one message from the user. A failed request fails the probe."""
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self.send(CHAT, [{"model": self.model, "messages": messages, "temperature": 0, **fields}])[0]

    def require_ok(self, reply: Reply) -> None:
        if reply.error is None:
            return
        if reply.status is not None and 400 <= reply.status < 500:  # A refusal leaves no traceback in the log.
            self._refused(reply)
        self._failed(f"a request got {reply.error}")

    def require_alive(self) -> None:
        """Fail the probe unless the server still generates. Up to 0.9.1, V1's /health passes with a dead engine."""
        self.complete([[300, 301]], max_tokens=1)

    def cache_config(self) -> dict[str, str]:
        """The cache settings in force, such as `cache_dtype`, as the server itself reports them."""
        reply = self.request("/metrics", timeout=60)
        if reply.status is None:
            self._failed("the server stopped answering")
        labels = re.search(r"^vllm:cache_config_info\{(.*)\}", reply.body, re.M)
        return dict(re.findall(r'(\w+)="(.*?)"', labels[1])) if labels else {}

    def _model_names(self, timeout: float | None = None) -> list[str]:
        listing = self.request("/v1/models", timeout=timeout).json
        return [model["id"] for model in listing.get("data", [])] if isinstance(listing, dict) else []

    def _refused(self, reply: Reply) -> NoReturn:
        bad(f"the server refused a request with {reply.error}")

    def _failed(self, what: str) -> NoReturn:
        print(f"error: {what}", flush=True)  # This names the failure only where the server's log doesn't.
        crash(what)

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        # Not urllib, which would obey a proxy from the environment.
        address = urlsplit(self.url)
        if address.scheme == "https":  # The server under test has a certificate for some other name.
            return http.client.HTTPSConnection(
                address.netloc, timeout=timeout, context=ssl._create_unverified_context()
            )
        return http.client.HTTPConnection(address.netloc, timeout=timeout)
