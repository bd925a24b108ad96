"""What the battery's parts and figures mean, and how much worse a figure must get before a user would mind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

START = "start"
PART_TITLES = {
    START: "starting",
    "completion": "a plain completion",
    "chat": "a chat request",
    "stream": "a streamed completion",
    "chat_stream": "a streamed chat request",
    "memory": "reading its memory",
    "text": "writing on from a text",
    "answers": "questions with known answers",
    "recall": "a question about the start of a long prompt",
    "acceptance": "speculative decoding",
    "alone": "one request at a time",
    "long": "a long prompt",
    "load": "32 requests at once",
    "own_load": "your load",
    "request": "your request",
    "logprobs": "a prompt's log-probabilities",
    "decoding": "a reply's log-probabilities",
    "embeddings": "embeddings",
    "scores": "scores",
    "pictures": "questions about pictures",
    "structured": "a structured reply",
    "named_tool": "a call of a named tool",
    "auto_tool": "a tool of the model's choice",
}


@dataclass(frozen=True)
class Figure:
    title: str
    better: Literal["higher", "lower"]
    share: float = 0.0  # a change counts from this share of the good end's level,
    amount: float = 0.0  # and from this amount
    first_is_cold: bool = False  # an end's first start fills caches, so later ones replace it
    is_timed: bool = False

    def least(self, good: float) -> float:
        return max(self.share * abs(good), self.amount)


def _time(title: str, share: float = 0.15, amount: float = 2) -> Figure:
    return Figure(title, "lower", share, amount, is_timed=True)


def _first_token(when: str) -> Figure:
    return _time(f"time to the first token, {when}")


def _each_token(when: str) -> Figure:
    return _time(f"time for each token, {when}", share=0.1, amount=0.1)


def _throughput(when: str) -> Figure:
    return Figure(f"throughput, {when}", "higher", share=0.1, is_timed=True)


FIGURES = {
    "start_seconds": Figure("time to start", "lower", share=0.25, amount=5, first_is_cold=True, is_timed=True),
    "kv_cache_tokens": Figure("size of the KV cache", "higher", share=0.03),
    "peak_memory_mb": Figure("peak memory", "lower", share=0.1, amount=100),
    # A few near ties go the other way between healthy versions, so these allow for several replies.
    "garbled_percent": Figure("replies that are garbled, empty or loops", "lower", amount=45),
    "right_answers_percent": Figure("right answers", "higher", amount=12),
    "tool_calls_percent": Figure("questions that get a tool call", "higher", amount=60),
    "streamed_tool_calls_percent": Figure("questions that get a streamed tool call", "higher", amount=60),
    "long_recall_percent": Figure("right answers after a long prompt", "higher", amount=60),
    "right_colours_percent": Figure("right answers about pictures", "higher", amount=35),
    "acceptance_percent": Figure("draft tokens accepted", "higher", share=0.1, amount=3),
    "perplexity": Figure("perplexity on fixed text", "lower", share=0.02),
    "decoding_error": Figure("gap between a token's scores as written and as read", "lower", share=1, amount=0.05),
    "embedding_margin": Figure("lead of the right sentence's embedding", "higher", share=0.05, amount=0.005),
    "score_margin": Figure("lead of the right sentence's score", "higher", share=0.05, amount=0.005),
    "embedding_ms": _time("time to embed a batch"),
    "score_ms": _time("time to score a batch"),
    "ttft_ms": _first_token("alone"),
    "tpot_ms": _each_token("alone"),
    "long_ttft_ms": _first_token("long prompt"),
    "long_tpot_ms": _each_token("long prompt"),
    "cached_ttft_ms": _first_token("repeated prompt"),
    "load_ttft_ms": _first_token("under load"),
    "load_tpot_ms": _each_token("under load"),
    "load_tokens_per_second": _throughput("under load"),
    "own_ttft_ms": _first_token("your load"),
    "own_tpot_ms": _each_token("your load"),
    "own_tokens_per_second": _throughput("your load"),
    "request_ms": _time("time for your request, or for each of its tokens", amount=0.2),
    "request_sound_percent": Figure("sound replies to your request", "higher", amount=60),
    "request_tool_calls_percent": Figure("tool calls for your request", "higher", amount=60),
}

# Another kernel moves each token's score about as much as decoding and prefill differ at the good end. Over the
# fixed texts' 500 tokens, four standard errors of that are this share of it.
_DRIFT_OF_THE_MEAN = 0.22
_LEAST_PERPLEXITY = 0.005


def figure_of(name: str, at_good: Mapping[str, float]) -> Figure:
    """`at_good` has the level of every figure at the good end. A model with exact arithmetic gets a finer limit."""
    if name == "perplexity" and "decoding_error" in at_good:
        share = max(_LEAST_PERPLEXITY, _DRIFT_OF_THE_MEAN * at_good["decoding_error"])
        return replace(FIGURES[name], share=share)
    return FIGURES[name]
