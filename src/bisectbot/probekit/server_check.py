"""The client for `--serve` when there is no probe: vLLM must answer one request, of any kind that its model takes."""

import sys

from .client import CHAT, COMPLETIONS, Body, served
from .main import run
from .params import Params
from .verdicts import ProbeExit

_REQUESTS: dict[str, Body] = {
    COMPLETIONS: {"prompt": "Hello", "max_tokens": 4},
    CHAT: {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4},
    "/v1/embeddings": {"input": "Hello"},
    "/pooling": {"input": "Hello"},
    "/v1/score": {"text_1": "Hello", "text_2": "Hello"},
    "/generate": {"prompt": "Hello", "max_tokens": 4},
}
_NOT_IMPLEMENTED = 501


def test(_: Params) -> str:
    server = served()
    listing = server.request("/v1/models").body
    if "vllm" not in sys.argv[1:] and '"vllm"' not in listing:  # A script may start it under any name.
        return "the server is ready"
    refusals = []
    for path, body in _REQUESTS.items():
        reply = server.request(path, {"model": server.model, **body})
        if reply.error is None:
            return f"the server answered a request to {path}"
        # A kind of request that the model doesn't take gets HTTP 4xx, 501, or even 200 with an error.
        if reply.status is None or (reply.status >= 500 and reply.status != _NOT_IMPLEMENTED):
            server.require_ok(reply)
        refusals.append(reply.error)
    raise ProbeExit("bad", f"the server refused a request with {refusals[0]}")


if __name__ == "__main__":
    run(test)
