"""A server's replies, counted by status, and what logs say of them."""

import re
from collections import Counter
from collections.abc import Mapping

from ..model.failures import Error, Rank
from ..text import shorten
from .log_lines import masked

Replies = Mapping[str, int]
STREAM_ERROR = "an error in a stream"  # which began with a 200
FAILED_REQUEST = "a failed request"  # as a benchmark counts them
REPLY = "(reply)"  # the kind of the error that stands for such replies
NEVER_READY = Error(
    rank=Rank.EXCEPTION,
    kind=REPLY,
    text="none",
    line="the server never got ready",
    chained=True,
)

_ACCESS_LINE = re.compile(r'"[A-Z]{3,7} (\S{1,2000}) HTTP/[\d.]+" (\d{3})\b')
_BENCHMARK = re.compile(r"^(Successful|Failed) requests: +(\d{1,9}) *$", re.M)
_MESSAGE = re.compile(r'"(?:message|detail|error)": ?"((?:[^"\\\n]|\\.){1,300})')


def in_access_log(log: str) -> dict[str, int] | None:
    """For a server that we can't watch ourselves. None if it logs no requests."""
    requests = _ACCESS_LINE.findall(log)
    if not requests:
        return None
    # We ask for /health ourselves.
    return dict(Counter(status for path, status in requests if path != "/health"))


def in_benchmark(output: str) -> dict[str, int] | None:
    """By the summary of `vllm bench serve`, for a probe that starts its own server."""
    counts: Counter[str] = Counter()
    for word, count in _BENCHMARK.findall(output):
        counts["200" if word == "Successful" else FAILED_REQUEST] += int(count)
    return dict(+counts) if counts else None


def errors_among(replies: Replies) -> dict[str, int]:
    return {status: count for status, count in replies.items() if status[0] not in "123"}


def successes(replies: Replies) -> int:
    answered = sum(count for status, count in replies.items() if status.startswith(("2", "101")))
    return max(0, answered - replies.get(STREAM_ERROR, 0))


def kind_of(status: str) -> str:
    """Releases of a server disagree on whether a bad request gets 400 or 422."""
    return f"{status[0]}xx" if status.isdecimal() else status


def in_words(status: str) -> str:
    return f"HTTP {status}" if status.isdecimal() else status


def as_errors(replies: Replies, answer: str) -> list[Error]:
    """One for each kind of error reply. Its message, if the client printed it, tells two apart."""
    messages = _MESSAGE.findall(answer[-100_000:])
    message = messages[-1] if messages else ""
    errors = {}
    for status in errors_among(replies):
        said = f"the server answered with {in_words(status)}: {message}"
        line = shorten(said.removesuffix(": "), 300)
        text = f"{kind_of(status)} {masked(message)}".strip()
        errors[text] = Error(
            rank=Rank.EXCEPTION,
            kind=REPLY,
            text=text,
            line=line,
            chained=True,
            logged=True,
        )
    return list(errors.values())
