"""A workload as shell text that needs only vLLM and curl."""

import json
import re
import shlex
from contextlib import suppress

from ..model.request import Workload
from ..probe.probe import SERVER_CHECK, Probe
from ..serving.command import USUAL_PORT, ServerCommand
from ..serving.line import ServeLine
from ..serving.options import parse_json
from ..system.shell import split_commands
from .candidates import body_text

# What the probes send when they are given no body.
_SERVER_CHECK_BODY = {"prompt": "Hello", "max_tokens": 4}
_REQUEST_BODY = {"prompt": "The capital of France is", "max_tokens": 16, "temperature": 0}


def url_of(server: ServerCommand) -> str:
    return server.url(server.fixed_port or USUAL_PORT)


def plain_serve(server: ServerCommand) -> str:
    line = ServeLine(server.text)
    if "BISECTBOT_PORT" in (line.value("port") or ""):
        line = line.without_option("port")
    return _without_our_variables(line.text, server)


def plain_request(workload: Workload, probe: Probe, server: ServerCommand) -> str:
    """Empty for a probe that only bisectbot can run."""
    if workload.command:
        return _without_our_variables(_as_shell_text(workload.command), server)
    if probe.name == SERVER_CHECK:
        return _curl({"body": json.dumps(_SERVER_CHECK_BODY)}, server)
    return _curl(workload.params, server) if is_a_plain_client(probe) else ""


def is_a_plain_client(probe: Probe) -> bool:
    return probe.name in (SERVER_CHECK, "request")


def _as_shell_text(command: tuple[str, ...]) -> str:
    """A lone curl needs no shell of its own, and is far easier to read without the quotes."""
    if command[:-1] == ("sh", "-c") and command[-1].startswith("curl "):
        with suppress(ValueError):  # the shell will say so
            if len(split_commands(command[-1])) == 1:
                return command[-1]
    return shlex.join(command)


def _curl(params: dict[str, str], server: ServerCommand) -> str:
    given, path = parse_json(params.get("body", "")), params.get("path", "")
    body = given if isinstance(given, dict) else None if path else _REQUEST_BODY
    path = path or ("/v1/chat/completions" if body and "messages" in body else "/v1/completions")
    words = ["curl", "-sS", url_of(server) + path]
    if key := server.option("api-key") or server.variables.get("VLLM_API_KEY"):
        words += ["-H", f"Authorization: Bearer {key}"]
    if body is not None:
        body = {"model": server.option("served-model-name") or server.line.model, **body}
        if params.get("stream"):
            body["stream"] = params["stream"].lower() in ("true", "yes", "on", "1")
        words += ["-H", "Content-Type: application/json", "-d", body_text(body)]
    at_once = params.get("concurrency") or "1"
    count = params.get("requests") or at_once
    if count == "1":
        return shlex.join(words)
    return f"seq {shlex.quote(count)} | xargs -P {shlex.quote(at_once)} -I _NTH_ {shlex.join(words)}"


def _without_our_variables(text: str, server: ServerCommand) -> str:
    text = re.sub(r"\$(BISECTBOT_URL\b|\{BISECTBOT_URL\})", url_of(server), text)
    return re.sub(r"\$(BISECTBOT_PORT\b|\{BISECTBOT_PORT\})", str(server.fixed_port or USUAL_PORT), text)
