"""A server's reply to one request, streamed or not."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass
class Reply:
    status: int | None = None
    """None if the server didn't answer."""
    seconds: float = 0.0
    streamed: bool = False
    cut_off: bool = False
    lines: list[tuple[float, bytes]] = field(default_factory=list, repr=False)
    """Each with the time since the request. They are parsed later, so that parsing slows no stream."""

    @cached_property
    def body(self) -> str:
        return b"".join(line for _, line in self.lines).decode(errors="replace")

    @cached_property
    def json(self) -> Any:
        """The body, parsed: for a stream, a list of its events. None if it isn't JSON."""
        return [event for _, event in self._events] if self.streamed else _parsed(self.body)

    @cached_property
    def texts(self) -> list[str]:
        """What was generated, for each choice."""
        texts: dict[int, str] = {}
        for _, event in self._events:
            for choice in event.get("choices") or []:
                index = choice.get("index", 0)
                texts[index] = texts.get(index, "") + _text(choice)
        return [texts[index] for index in sorted(texts)]

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    @property
    def tokens(self) -> int | None:
        """How many were generated, if the server said."""
        counts = [event["usage"].get("completion_tokens") for _, event in self._events if event.get("usage")]
        return counts[-1] if counts else None

    @property
    def first_token_seconds(self) -> float:
        for seconds, event in self._events:
            # While a prompt is read in chunks, some releases send empty events.
            if any(_text(choice) or choice.get("finish_reason") for choice in event.get("choices") or []):
                return seconds
        return self.seconds

    @cached_property
    def error(self) -> str | None:
        """Why the request failed, if it did. A stream starts with HTTP 200, and may fail later."""
        said = next(filter(None, (_complaint(event) for _, event in self._events)), None)
        if self.status is None:
            return "no reply"
        if not 200 <= self.status < 300:
            return f"HTTP {self.status}: {said or ' '.join(self.body.split())}"[:300].rstrip(": ")
        if said:
            return f"an error in its reply: {said}"[:300]
        unfinished = self.streamed and (self.texts or not self._events) and "data: [DONE]" not in self.body[-100:]
        return "a reply that was cut off" if self.cut_off or unfinished else None

    @cached_property
    def _events(self) -> list[tuple[float, dict[str, Any]]]:
        if self.streamed:
            events = [(seconds, _parsed(line[5:])) for seconds, line in self.lines if line.startswith(b"data:")]
        else:
            events = [(self.seconds, _parsed(self.body))]
        return [(seconds, event) for seconds, event in events if isinstance(event, dict)]


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _text(choice: dict[str, Any]) -> str:
    message = choice.get("message") or choice.get("delta") or {}
    return str(choice.get("text") or message.get("content") or "")


def _complaint(event: dict[str, Any]) -> str | None:
    """Older releases send an error bare, and newer ones under "error"."""
    error = event if event.get("object") == "error" else event.get("error")
    if not error:
        return None
    return str(error.get("message", error) if isinstance(error, dict) else error)
