"""Models that embed or score: whether they still tell the right sentence from the wrong ones, and how quickly."""

import math
from collections.abc import Sequence
from statistics import fmean

from ..client import ServerClient
from ..params import Params
from ..replies import Reply
from ..verdicts import bad
from .sending import Figures, in_rounds
from .texts import PAIRS, PASSAGES

_QUESTIONS = [question for question, _ in PAIRS]
_ANSWERS = [answer for _, answer in PAIRS]


def embeddings(server: ServerClient, params: Params) -> Figures:
    def embed(texts: list[str]) -> Reply:
        return server.send("/v1/embeddings", [{"model": server.model, "input": texts}])[0]

    vectors = [item["embedding"] for item in embed([*_QUESTIONS, *_ANSWERS]).json["data"]]
    asked, answered = vectors[: len(PAIRS)], vectors[len(PAIRS) :]
    table = [[_cosine(question, answer) for answer in answered] for question in asked]
    times = in_rounds(params, lambda number: {"embedding_ms": 1000 * embed(_new_texts(number)).seconds})
    return {"embedding_margin": [_margin(table)], **times}


def scores(server: ServerClient, params: Params) -> Figures:
    def score(question: str, texts: list[str]) -> Reply:
        return server.send("/v1/score", [{"model": server.model, "text_1": question, "text_2": texts}])[0]

    table = [[_score_of(item) for item in score(question, _ANSWERS).json["data"]] for question in _QUESTIONS]
    times = in_rounds(params, lambda number: {"score_ms": 1000 * score(f"{number}?", _new_texts(number)).seconds})
    return {"score_margin": [_margin(table)], **times}


def _new_texts(number: int) -> list[str]:
    """They start differently in each round, so that no cache holds them."""
    return [f"{number}. {passage}" for passage in PASSAGES]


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
