"""Whether the server answers each kind of request, with a reply of the right form.

Kernels change the last digits, so one greedy reply can go another way on a healthy server. A check
that depends on what the model says therefore fails only if it fails for every prompt.
"""

import json
from collections.abc import Callable
from typing import Any

from ..client import CHAT, COMPLETIONS, Body, ServerClient
from ..params import Params
from ..replies import Reply
from ..verdicts import bad
from .sending import ROOM_TO_THINK, Figures, generate, percent

_TOKENS = 12
_CITIES = ("Paris", "Lima", "Oslo", "Cairo")
# No `additionalProperties`: vLLM 0.6.4 dies of a false one.
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "enum": list(_CITIES)}}, "required": ["city"]}
_WEATHER = {"name": "weather", "description": "Get today's weather in a city.", "parameters": _SCHEMA}
_TOOLS = [{"type": "function", "function": _WEATHER}]


def completion(server: ServerClient, _: Params) -> Figures:
    (reply,) = generate(server, ["The city of Paris is"], _TOKENS, ignore_eos=True)
    if reply.tokens != _TOKENS:
        bad("a completion has another number of tokens than was asked for")
    if _finish_reasons(reply) != ["length"]:
        bad("a completion that ran out of tokens doesn't end with 'length'")
    return {}


def chat(server: ServerClient, _: Params) -> Figures:
    def fault(city: str) -> str | None:
        reply = server.chat(f"Tell me about {city}.", max_tokens=_TOKENS)
        return None if _said(reply) else "a chat reply is empty"

    return _for_some_city(fault)


def stream(server: ServerClient, _: Params) -> Figures:
    def fault(city: str) -> str | None:
        return _stream_fault(server, COMPLETIONS, {"prompt": f"The city of {city} is"})

    return _for_some_city(fault)


def chat_stream(server: ServerClient, _: Params) -> Figures:
    def fault(city: str) -> str | None:
        messages = [{"role": "user", "content": f"Tell me about {city}."}]
        return _stream_fault(server, CHAT, {"messages": messages})

    return _for_some_city(fault)


def structured(server: ServerClient, _: Params) -> Figures:
    form = {"type": "json_schema", "json_schema": {"name": "place", "schema": _SCHEMA}}

    def fault(city: str) -> str | None:
        question = f"Give the city of {city} as JSON."
        reply = server.chat(question, response_format=form, max_tokens=ROOM_TO_THINK)
        return None if _fits_the_schema(reply.text) else "a structured reply doesn't fit its schema"

    return _for_some_city(fault)


def named_tool(server: ServerClient, _: Params) -> Figures:
    choice = {"type": "function", "function": {"name": "weather"}}

    def fault(city: str) -> str | None:
        return None if _calls_the_tool(server, city, choice) else "the tool that was named isn't called rightly"

    return _for_some_city(fault)


def auto_tool(server: ServerClient, _: Params) -> Figures:
    """A tool parser has one path for whole replies, and another for streams."""
    whole = [_calls_the_tool(server, city, "auto") for city in _CITIES]
    streamed = [_calls_the_tool(server, city, "auto", stream=True) for city in _CITIES]
    return {"tool_calls_percent": [percent(whole)], "streamed_tool_calls_percent": [percent(streamed)]}


def _for_some_city(fault: Callable[[str], str | None]) -> Figures:
    first = fault(_CITIES[0])
    if first and all(map(fault, _CITIES[1:])):
        bad(first)
    return {}


def _stream_fault(server: ServerClient, path: str, question: Body) -> str | None:
    body = {"model": server.model, "max_tokens": _TOKENS, "temperature": 0, **question}
    options = {"stream": True, "stream_options": {"include_usage": True}}
    # The first fills the prefix cache, so that the two that are compared take the same path.
    _, whole, streamed = server.send(path, [body, body, {**body, **options}])
    if not streamed.streamed:
        return "a request for a stream gets a plain reply"
    if _said(streamed).strip() != _said(whole).strip():
        return "a stream's text differs from the plain reply's"
    if _finish_reasons(streamed) != _finish_reasons(whole):
        return "a stream's finish reason differs from the plain reply's"
    if streamed.tokens != whole.tokens:
        return "a stream's count of tokens differs from the plain reply's"
    return None


def _choices(reply: Reply) -> list[dict[str, Any]]:
    events = reply.json if reply.streamed else [reply.json]
    return [choice for event in events for choice in event.get("choices") or []]


def _messages(reply: Reply) -> list[dict[str, Any]]:
    return [choice.get("message") or choice.get("delta") or {} for choice in _choices(reply)]


def _finish_reasons(reply: Reply) -> list[str]:
    return [choice["finish_reason"] for choice in _choices(reply) if choice.get("finish_reason")]


def _said(reply: Reply) -> str:
    """With its reasoning, whose field vLLM has renamed."""
    thoughts = [one.get("reasoning") or one.get("reasoning_content") or "" for one in _messages(reply)]
    return "".join(thoughts) + reply.text


def has_tool_calls(reply: Reply) -> bool:
    return any(message.get("tool_calls") for message in _messages(reply))


def _calls_the_tool(server: ServerClient, city: str, choice: object, stream: bool = False) -> bool:
    question = f"What is the weather in {city} today?"
    reply = server.chat(question, tools=_TOOLS, tool_choice=choice, max_tokens=ROOM_TO_THINK, stream=stream)
    calls = [call for message in _messages(reply) for call in message.get("tool_calls") or []]
    # A stream sends the first call in pieces, each with the index 0.
    pieces = [call.get("function") or {} for call in calls if call.get("index") == 0] if stream else []
    pieces = pieces or [call["function"] for call in calls[:1]]
    name = "".join(piece.get("name") or "" for piece in pieces)
    return name == "weather" and _fits_the_schema("".join(piece.get("arguments") or "" for piece in pieces))


def _fits_the_schema(text: str) -> bool:
    try:
        return json.loads(text)["city"] in _CITIES
    except (ValueError, LookupError, TypeError):
        return False
