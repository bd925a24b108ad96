"""The user's own request. Nobody has said what its right reply is, so only the reply's form is measured."""

import json
import re
from statistics import median
from typing import Any

from ..client import CHAT, COMPLETIONS, ServerClient
from ..params import Params
from ..verdicts import mistake
from .interface import has_tool_calls
from .sending import Figures, in_rounds, is_garbled, percent


def read_body(params: Params) -> dict[str, Any] | None:
    if not params.text("body"):
        return None
    try:
        body = json.loads(params.text("body"), strict=False)  # A pasted prompt may hold real line ends.
    except ValueError as error:
        mistake(f"body isn't JSON: {error}")
    if not isinstance(body, dict):
        mistake("body must be a JSON object")
    return body


def read_path(params: Params, body: dict[str, Any] | None) -> str:
    path = params.text("path") or (CHAT if body and "messages" in body else COMPLETIONS)
    if not re.fullmatch(r"/[!-~]*", path):
        mistake(f"path must look like /v1/completions, not {path!r}")
    return path


def own_request(server: ServerClient, params: Params) -> Figures:
    body = {"model": server.model, **(read_body(params) or {})}
    path = read_path(params, body)
    at_once = params.count("concurrency") if params.text("concurrency") else 1

    def measure(_: int) -> dict[str, float]:
        replies = server.send(path, [body] * at_once, concurrency=at_once)
        # For each token, since a healthy version may give a longer reply.
        figures = {"request_ms": median(1000 * reply.seconds / (reply.tokens or 1) for reply in replies)}
        if any(reply.texts for reply in replies):
            sound = [has_tool_calls(reply) or not is_garbled(reply.text) for reply in replies]
            figures["request_sound_percent"] = percent(sound)
        if "tools" in body:
            figures["request_tool_calls_percent"] = percent([has_tool_calls(reply) for reply in replies])
        return figures

    return in_rounds(params, measure)
