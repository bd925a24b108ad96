"""Take secrets out of text that is about to leave this machine."""

import os
import re
from collections.abc import Mapping

from ..system.sandbox import SECRET_NAME

MASK = "***"
_SHORTEST = 6  # masking `true` or `1234` would garble a log and protect nothing
_SHAPES = re.compile(
    r"ghs_[\w.-]{15,}[\w-]|gh[pour]_[A-Za-z0-9]{16,}|github_pat_\w{16,}"
    r"|\bhf_[A-Za-z0-9]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\bsk-[\w-]{20,}|\bxox[abprs]-[\w-]{10,}|\bpypi-[\w-]{50,}|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)
# The first group is kept. A bare `token` is left out: in a language model's log it is a word of the trade.
_LABELLED = re.compile(
    r"(://)[^/@\s]{1,500}(?=@)"
    r"|(authorization['\"]?: ?['\"]?(?:bearer|basic|token) )[^\s'\"]+"
    r"|((?:(?-i:_TOKEN)|(?:hf|access|auth|api|github)[_-]token|secret|passw(?:or)?d|(?:api|access|secret)[_-]?key)"
    r"['\"]? ?[=:] ?['\"]?)[^\s'\",&]{6,}",
    re.I,
)
_remembered: set[str] = set()


def remember_secrets(variables: Mapping[str, str]) -> None:
    """For secrets that aren't in this process's environment, such as the configuration's."""
    _remembered.update(_secret_values(variables))


def scrub(text: str) -> str:
    for secret in sorted(_remembered | _secret_values(os.environ), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _LABELLED.sub(lambda found: (found[1] or found[2] or found[3]) + MASK, _SHAPES.sub(MASK, text))


def _secret_values(variables: Mapping[str, str]) -> set[str]:
    lines = (
        line.strip() for name, value in variables.items() if SECRET_NAME.search(name) for line in value.split("\n")
    )
    return {line for line in lines if len(line) >= _SHORTEST}
