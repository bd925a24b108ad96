"""Prompts as token ids, which every release accepts and which need no tokenizer."""

import random
from collections.abc import Iterable

# Past the special tokens of common vocabularies, and inside the tiny model's.
_ORDINARY_TOKENS = range(256, 2048)


def prompts(lengths: Iterable[int], *, shared: int = 0, seed: int = 0) -> list[list[int]]:
    """One prompt of each length, alike at every commit. All of them begin with the same `shared` tokens."""
    draw = random.Random(seed)
    prefix = draw.choices(_ORDINARY_TOKENS, k=shared)
    return [prefix[:length] + draw.choices(_ORDINARY_TOKENS, k=max(length - shared, 0)) for length in lengths]
