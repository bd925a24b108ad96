"""What `env` was asked."""

import shlex
from dataclasses import dataclass

from ..engine.request import Request


@dataclass(frozen=True, kw_only=True)
class Comparison(Request):
    """Here `good` and `bad` are files."""

    rev: str

    def command_line(self) -> str:
        words = self.flags()
        at = words.index("--rev")
        return shlex.join(["bisectbot", "env", *words[at : at + 2], *words[:at], *words[at + 2 :]])
