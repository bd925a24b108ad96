"""The real `vllm serve` on the loopback address, started by the probe itself."""

import socket
import uuid
from typing import Any, NoReturn

from .child import Child
from .client import ServerClient
from .models import Model
from .replies import Reply
from .verdicts import bad

HOST = "127.0.0.1"
# Time for a failing server to finish writing its traceback.
_LAST_WORDS_SECONDS = 5.0


class Server(ServerClient):
    """`with Server(model, **engine_arguments) as server:`, with arguments named as for `Engine`."""

    def __init__(self, model: Model, **arguments: Any) -> None:
        with socket.socket() as unused:
            unused.bind((HOST, 0))
            port = unused.getsockname()[1]
        super().__init__(f"http://{HOST}:{port}")
        # Another server could take the port first; it won't have this name.
        self.model = f"probe-{uuid.uuid4().hex}"
        job = {"model": str(model.path), "tiny": model.tiny, "arguments": arguments}
        self._child = Child("server_main", {**job, "host": HOST, "port": port, "name": self.model})
        while self.model not in self._model_names(timeout=2):
            if self._child.exits_within(0.1):
                self._child.failed("the server died while starting")

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    def _refused(self, reply: Reply) -> NoReturn:
        if self._child.exits_within(_LAST_WORDS_SECONDS):
            self._child.failed(f"a request got {reply.error}")
        bad(f"the server refused a request with {reply.error}".replace(self.model, "probe"))

    def _failed(self, what: str) -> NoReturn:
        self._child.exits_within(_LAST_WORDS_SECONDS)
        self._child.failed(what)
