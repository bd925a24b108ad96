"""How each test of a run ended. These are stored, so a new field needs a default."""

import base64
import functools
import json
import zlib
from collections.abc import Mapping
from typing import Literal

from .stored import Stored

Outcome = Literal["passed", "failed", "skipped", "not collected"]


class Outcomes(Stored):
    """A run may have 10,000 tests with long and similar ids, so they are kept compressed."""

    packed: str

    @classmethod
    def of(cls, by_test: Mapping[str, Outcome]) -> "Outcomes":
        text = json.dumps(dict(by_test), sort_keys=True)
        return cls(packed=base64.b64encode(zlib.compress(text.encode())).decode())

    @property
    def by_test(self) -> Mapping[str, Outcome]:
        """By pytest's id. A file that failed or was skipped as it was collected stands under its path."""
        return _unpacked(self.packed)

    def outcome(self, test: str) -> Outcome:
        """A test that the runner never reached, as after `-x`, counts as not collected."""
        if test in self.by_test:
            return self.by_test[test]
        file = test.partition("::")[0]
        return "skipped" if self.by_test.get(file) == "skipped" else "not collected"

    def that(self, outcome: Outcome) -> frozenset[str]:
        """The ids of the tests that ended in this way."""
        return _with_outcome(self.packed, outcome)


@functools.lru_cache(maxsize=64)  # most runs of a search have the same outcomes
def _unpacked(packed: str) -> Mapping[str, Outcome]:
    by_test: dict[str, Outcome] = json.loads(zlib.decompress(base64.b64decode(packed)))
    return by_test


@functools.lru_cache(maxsize=128)
def _with_outcome(packed: str, outcome: Outcome) -> frozenset[str]:
    return frozenset(test for test, own in _unpacked(packed).items() if own == outcome)
