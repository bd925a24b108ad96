"""Models that embed or score: whether they still tell the right sentence from the wrong ones, and how quickly."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from ..client import Body, ServerClient
from ..params import Params
from ..verdicts import bad
from .sending import Figures, in_rounds
from .texts import PAIRS, PASSAGES

_AT_ONCE = 8
_QUESTIONS = [question for question, _ in PAIRS]
_ANSWERS = [answer for _, answer in PAIRS]


def embeddings(server: ServerClient, params: Params) -> Figures:
    def body(texts: list[str]) -> Body:
        return {"model": server.model, "input": texts}

    (reply,) = server.send("/v1/embeddings", [body([*_QUESTIONS, *_ANSWERS])])
    vectors = [item["embedding"] for item in reply.json["data"]]
    asked, answered = vectors[: len(PAIRS)], vectors[len(PAIRS) :]
    table = [[_cosine(question, answer) for answer in answered] for question in asked]
    times = in_rounds(params, lambda number: {"embedding_ms": _timed(server, "/v1/embeddings", body, number)})
    return {"embedding_margin": [_margin(table)], **times}


def scores(server: ServerClient, params: Params) -> Figures:
    def body(texts: list[str], question: str = _QUESTIONS[0]) -> Body:
        return {"model": server.model, "text_1": question, "text_2": texts}

    replies = server.send("/v1/score", [body(_ANSWERS, question) for question in _QUESTIONS])
    table = [[_score_of(item) for item in reply.json["data"]] for reply in replies]
    times = in_rounds(params, lambda number: {"score_ms": _timed(server, "/v1/score", body, number)})
    return {"score_margin": [_margin(table)], **times}


def _timed(server: ServerClient, path: str, body: Callable[[list[str]], Body], number: int) -> float:
    """Milliseconds for one of several batches sent at once. All texts start differently, so no cache holds them."""
    bodies = [body([f"{number}.{batch} {passage}" for passage in PASSAGES]) for batch in range(_AT_ONCE)]
    return 1000 * median(reply.seconds for reply in server.send(path, bodies, concurrency=_AT_ONCE))


def _score_of(item: dict[str, float | list[float]]) -> float:
    score = item["score"]
    return score[0] if isinstance(score, list) else score  # the first releases with this route sent a list


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    product = sum(left * right for left, right in zip(one, other, strict=True))
    return product / (math.hypot(*one) * math.hypot(*other))


def _margin(table: Sequence[Sequence[float]]) -> float:
    """By how much a question's own answer beats the others. Row and column N are a pair."""
    leads = [row[own] - fmean([*row[:own], *row[own + 1 :]]) for own, row in enumerate(table)]
    if not math.isfinite(fmean(leads)):
        bad("an embedding or a score isn't a number")
    return fmean(leads)
