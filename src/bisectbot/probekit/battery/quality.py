"""How good the model's replies are. No part compares texts, which drift between healthy versions."""

import math
import re
from statistics import fmean

from ..client import ServerClient
from ..params import Params
from ..replies import Reply
from ..verdicts import bad
from .sending import Figures, context_length, generate, is_garbled, percent
from .texts import PASSAGES, buried_questions, openings, questions

_FREE_TOKENS, _ANSWER_TOKENS, _DECODED_TOKENS = 48, 5, 24
_LONGEST_RECALL, _ROOM_FOR_THE_QUESTION = 16_384, 32  # tokens
_CHARACTERS_IN_A_TOKEN = 3  # fewer than common tokenizers need, so that the prompt fits
_WORST_LOGPROB = -50.0  # vLLM sends -9999 for minus infinity, which no exponential survives


def text(server: ServerClient, _: Params) -> Figures:
    replies = generate(server, openings(), _FREE_TOKENS)
    return {"garbled_percent": [percent([is_garbled(reply.text) for reply in replies])]}


def answers(server: ServerClient, _: Params) -> Figures:
    return {"right_answers_percent": [_percent_right(server, questions())]}


def recall(server: ServerClient, _: Params) -> Figures:
    """Some faults spare short prompts, such as those of chunked prefill, of positions and of sliding windows."""
    characters = _CHARACTERS_IN_A_TOKEN * (context_length(server, _LONGEST_RECALL) - _ROOM_FOR_THE_QUESTION)
    return {"long_recall_percent": [_percent_right(server, buried_questions(max(characters, 0)))]}


def _percent_right(server: ServerClient, asked: list[tuple[str, str]]) -> float:
    replies = generate(server, [prompt for prompt, _ in asked], _ANSWER_TOKENS)
    first_words = [re.findall(r"\w+", reply.text)[:1] for reply in replies]
    return percent([words == [answer] for words, (_, answer) in zip(first_words, asked, strict=True)])


def logprobs(server: ServerClient, _: Params) -> Figures:
    """Of fixed text, so that both ends score the same tokens."""
    replies = generate(server, PASSAGES, 1, echo=True, logprobs=1)
    # Nothing comes before the first token, and the last is the model's own.
    scores = [score for reply in replies for _, score in _scored(reply, skip=1)[:-1]]
    if len(scores) < len(PASSAGES):
        bad("the prompt's log-probabilities are missing")
    return {"perplexity": [math.exp(-fmean(scores))]}


def decoding(server: ServerClient, _: Params) -> Figures:
    """A token scores alike when it is generated and when it is read as part of a prompt.

    The two take different kernels, and only the first reads the KV cache token by token.
    """
    prompts = openings()
    written = generate(server, prompts, _DECODED_TOKENS, logprobs=1)
    wholes = [prompt + reply.text for prompt, reply in zip(prompts, written, strict=True)]
    gaps = []
    for wrote, read in zip(written, generate(server, wholes, 1, echo=True, logprobs=1), strict=True):
        generated = _scored(wrote)
        reread = _scored(read, skip=1)[:-1][-len(generated) :]
        # Text may split into other tokens than those that it was made of.
        if [token for token, _ in generated] == [token for token, _ in reread]:
            gaps += [abs(one[1] - other[1]) for one, other in zip(generated, reread, strict=True)]
    return {"decoding_error": [fmean(gaps)]} if gaps else {}


def _scored(reply: Reply, skip: int = 0) -> list[tuple[str, float]]:
    given = reply.json["choices"][0]["logprobs"]
    pairs = list(zip(given["tokens"], given["token_logprobs"], strict=True))[skip:]
    if any(score is None or math.isnan(score) for _, score in pairs):
        bad("a log-probability isn't a number")
    return [(token, max(score, _WORST_LOGPROB)) for token, score in pairs]
