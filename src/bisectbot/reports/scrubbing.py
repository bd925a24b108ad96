"""Recognise secrets in any text: by their value, by their shape, or by the name before them.

This is the last line of defence, for text about which nothing else is known. What users typed
goes through the allow-list in `masking.py` first.
"""

import base64
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

from ..system.sandbox import SECRET_NAME
from .allow_list import is_secret_name, looks_like_a_key

MASK = "***"
_SHORTEST = 6  # masking `true` or `1234` would garble a log and protect nothing
_SHORTEST_INSIDE_A_WORD = 8
_SHAPES = re.compile(
    r"ghs_[\w.-]{15,}[\w-]|gh[pour]_[A-Za-z0-9]{16,}|github_pat_\w{16,}|\bglpat-[\w-]{20,}"
    r"|\bhf_[A-Za-z0-9]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bsk-[\w-]{20,}"
    r"|\bxox[abprs]-[\w-]{10,}|\bpypi-[\w-]{50,}|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)
_LOGINS = re.compile(
    r"://([^/\s]{1,500})@"
    r"|\s(?:-u|--user|--proxy-user)(?:['\"], |[ =])?['\"]?[\w.@-]{0,100}:([^\s'\"]{1,500})"
    r"|Bearer ([\w.~+/=-]{8,})"
)
# The end of a name, and what stands between it and its value in shells, JSON, YAML and Python.
_LABEL = re.compile(
    r"(token|secrets?|passw(?:or)?d|passphrase|pass|pwd?|credentials?|key|auth|authorization"
    r"|cookie|signature|sig)(\\?['\"]?\]? {0,3}[=:] {0,3}|['\"], | +)",
    re.I,
)
_START_OF_A_NAME = re.compile(r"[\w-]*\Z")
_VALUE = re.compile(
    r"(?:\\?['\"])?(?i:bearer|basic|token) ([^\s'\"\\]{1,5000})"
    r"|\[?\\?'([^'\n]{1,5000}?)\\?'"
    r"|\[?\\?\"([^\"\n]{1,5000}?)\\?\""
    r"|['\"]?([^\s'\",&;]{1,2000})"
)
# Other names, such as `token` or `cache_key`, are everyday words in a language model's log.
_SURELY_SECRET = re.compile(
    r"(?i:secret|passw|passphrase|credential|authorization|cookie|(api|access|private)[_-]?key"
    r"|(hf|hub|access|auth|api|github|session)[_-]?token)|^--|^[Xx]-|_[A-Z]+$"
)
_NO_VALUE = re.compile(r"(?i:none|null|true|false)\b|\$[{(A-Z_]|--|\*\*\*|(os|args|self)\.")
_remembered: set[tuple[str, str]] = set()


def remember_secrets(variables: Mapping[str, str]) -> None:
    """For variables that aren't in this process's environment, such as the configuration's."""
    _remembered.update(variables.items())


def remembered_variables() -> list[tuple[str, str]]:
    return list(_remembered)


def secrets_of_this_process() -> set[str]:
    variables = (*remembered_variables(), *os.environ.items())
    return {secret for name, value in variables for secret in _secrets_of_variable(name, value)}


def scrub(text: str) -> str:
    return without_patterns(without_values(text, secrets_of_this_process()))


def without_values(text: str, values: Iterable[str]) -> str:
    """Masks each value however it is encoded, and the start of one that was cut short."""
    every = {spelling for value in values for spelling in spellings(value)}
    for spelling in sorted(every, key=lambda one: (-len(one), one)):
        if len(spelling) >= _SHORTEST_INSIDE_A_WORD:
            text = text.replace(spelling, MASK)
            start = spelling[:_SHORTEST_INSIDE_A_WORD]
            if "…" in text and start in text:
                text = re.sub(re.escape(start) + r"\S{0,500}…", MASK + "…", text)
        elif spelling in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", MASK, text)
    return text


def without_patterns(text: str) -> str:
    text = _SHAPES.sub(MASK, text)
    pieces, position = [], 0
    for start, end in sorted(_labelled_spans(text)):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def labelled_values(text: str) -> set[str]:
    """The secrets that the text points out, as in `password=…` or `https://me:…@host`."""
    found = {text[start:end] for start, end in _labelled_spans(text)}
    passwords = {value.partition(":")[2] for value in found}
    return {value for value in found | passwords if len(value) >= _SHORTEST}


@functools.lru_cache(maxsize=4096)
def spellings(value: str) -> frozenset[str]:
    """The ways in which programs echo a value."""
    data = value.encode(errors="replace")
    found = {value, quote(data), quote(data, safe=""), quote_plus(data)}
    found |= {json.dumps(value)[1:-1], repr(value)[1:-1], value.replace("'", "'\\''")}
    if len(data) < _SHORTEST:
        return frozenset(found)
    # Base64 takes three bytes at a time, so it depends on how many come before the value.
    for skipped in range(3):
        whole_groups = data[skipped : skipped + (len(data) - skipped) // 3 * 3]
        if len(whole_groups) >= _SHORTEST:
            found.add(base64.b64encode(whole_groups).decode())
            found.add(base64.urlsafe_b64encode(whole_groups).decode())
    return frozenset({*found, base64.b64encode(data).decode(), data.hex()})


@functools.lru_cache(maxsize=4096)
def _secrets_of_variable(name: str, value: str) -> frozenset[str]:
    found = labelled_values(value)
    if is_secret_name(name) or SECRET_NAME.search(name):
        lines = (line.strip() for line in value.split("\n"))
        found |= {line for line in lines if len(line) >= _SHORTEST}
    return frozenset(found)


def _labelled_spans(text: str) -> Iterator[tuple[int, int]]:
    for login in _LOGINS.finditer(text):
        group = login.lastindex or 0
        if login[group] != "git" and not _NO_VALUE.match(login[group]):
            yield login.span(group)
    masked_until = 0
    for label in _LABEL.finditer(text):
        if label.end() < masked_until:
            continue
        before = _START_OF_A_NAME.search(text[max(0, label.start() - 60) : label.start()])
        name = (before[0] if before else "") + label[1]
        is_assigned = "=" in label[2] or ":" in label[2]
        if not (is_assigned or name.startswith("--")) or not is_secret_name(name):
            continue
        found = _VALUE.match(text, label.end())
        if found and _is_secret(name, found[found.lastindex or 0]):
            masked_until = found.end()
            yield found.span(found.lastindex or 0)


def _is_secret(name: str, value: str) -> bool:
    if len(value) < 4 or _NO_VALUE.match(value):
        return False
    return bool(_SURELY_SECRET.search(name)) or looks_like_a_key(value[:100])
