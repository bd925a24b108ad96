"""Run parts of the battery, and print what each showed, both for people and for `compare`.

A part returns its figures, each with one value for every round, or else ends as a failing probe does.
"""

import difflib
import json
import traceback
from collections.abc import Callable
from statistics import median

from ..client import ServerClient, served
from ..params import Params
from ..verdicts import ProbeExit, bad, crash, mistake
from . import interface, pooling, quality, resources, speed
from .own_request import own_request, read_body
from .pictures import pictures
from .sending import Figures, generate

# A part that may bring a server down comes late, so that little has to be asked again.
PARTS: dict[str, Callable[[ServerClient, Params], Figures]] = {
    "start": resources.start,
    "completion": interface.completion,
    "chat": interface.chat,
    "stream": interface.stream,
    "chat_stream": interface.chat_stream,
    "memory": resources.memory,
    "text": quality.text,
    "answers": quality.answers,
    "recall": quality.recall,
    "acceptance": resources.acceptance,
    "alone": speed.alone,
    "long": speed.long_prompts,
    "load": speed.load,
    "own_load": speed.own_load,
    "request": own_request,
    "logprobs": quality.logprobs,
    "decoding": quality.decoding,
    "embeddings": pooling.embeddings,
    "scores": pooling.scores,
    "pictures": pictures,
    "structured": interface.structured,
    "named_tool": interface.named_tool,
    "auto_tool": interface.auto_tool,
}
_HEALTH_SECONDS = 60


def run_battery(params: Params) -> str:
    """One part alone is a test. Of several, a part that fails is only recorded, unless the server dies of it."""
    names = _asked_for(params)
    server = served()
    _record(plan=names)
    failed = []
    for name in names:
        _record(begins=name)
        try:
            figures = _attempt(name, server, params)
        except ProbeExit as verdict:
            if verdict.kind in ("mistake", "fault"):
                raise
            if not _is_alive(server):
                crash(f"the server stopped working in the part '{name}'")
            _record(ends=name, failure=verdict.reason)
            failed.append(name)
            if len(names) > 1:
                continue
            if verdict.kind == "crash":
                raise
            bad(verdict.reason)
        for figure, values in figures.items():
            print(f"{figure}: {median(values):.8g}")
        _record(ends=name, figures=figures)
    return f"{len(names) - len(failed)} of {len(names)} parts worked"


def _asked_for(params: Params) -> list[str]:
    """Every parameter is read here, so that a mistake shows before the first part has run."""
    read_body(params)
    params.number("seconds")
    lengths = [params.count(name) for name in speed.OWN_LOAD if params.text(name)]
    names = params.text("part").replace(",", " ").split()
    for name in names:
        if name not in PARTS:
            near = difflib.get_close_matches(name, PARTS, 1)
            hint = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(PARTS)}."
            mistake(f"the battery has no part {name!r}. {hint}")
    given = {"own_load": bool(lengths), "request": bool(params.text("body"))}
    if "request" in names and not given["request"]:
        mistake("the part 'request' needs a body")
    return list(dict.fromkeys(names)) or [name for name in PARTS if given.get(name, True)]


def _attempt(name: str, server: ServerClient, params: Params) -> Figures:
    try:
        return PARTS[name](server, params)
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        traceback.print_exc()
        bad(f"a reply lacks what it should hold ({type(error).__name__}: {error})")


def _is_alive(server: ServerClient) -> bool:
    """Up to 0.9.1, V1's /health passes with a dead engine. A refusal, though, comes from a live server."""
    health = server.request("/health", timeout=_HEALTH_SECONDS)
    if health.status is None or health.status >= 500:
        return False
    try:
        generate(server, ["Hello"], 1)
    except ProbeExit as verdict:
        return "no reply" not in verdict.reason
    return True


def _record(**facts: object) -> None:
    print(f"battery {json.dumps(facts)}", flush=True)
