"""The steps that make a client smaller: less load, and a request with fewer and shorter fields."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..serving.options import parse_json
from .candidates import Candidate, body_text
from .reducer import Round, Step
from .server_steps import dropping

Path = tuple[str | int, ...]
_SHORT_TEXT = "Hi"
_DEEPEST = 6  # levels of a request; what lies deeper goes or stays with its parent
_MOST_ITEMS = 32  # a longer list or object, such as a prompt's tokens, is only halved
_LOAD = re.compile(r"(?:--)?(?:(?:max[-_])?concurrency|(?:num[-_])?(?:requests|prompts))")
_SENDS_DATA = re.compile(r"-[A-Za-z]*d|--data(?:-raw|-binary)?|--json")
_TEXTS = ("prompt", "content", "text", "input", "description")
# Without a limit on its tokens a request would take longer, so these are only lowered.
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# A request is seldom valid without these, so trying them with others would waste runs.
_REQUIRED = re.compile(r"body\.(model|messages|prompt|input)|body\.messages\[\d+\]\.(role|content)")


def client_rounds(may_change_the_request: bool) -> list[Round[Candidate]]:
    rounds: list[Round[Candidate]] = [partial(_load, halving=False), partial(_load, halving=True)]
    if may_change_the_request:
        rounds += [partial(_fields, depth=depth) for depth in range(1, _DEEPEST + 1)]
        rounds += [_shortest_values, _halved_values, _the_models_name]
    return rounds


def _load(candidate: Candidate, halving: bool) -> list[Step[Candidate]]:
    def step(name: str, count: int, change: Callable[[str, Candidate], Candidate]) -> Step[Candidate]:
        if halving:
            return Step(f"lower {name}", partial(change, str((count + 1) // 2)))
        return Step(f"{name} 1", partial(change, "1"), cure=f"with {name} 1" if "concurrency" in name else "")

    steps = []
    for name, value in candidate.params:
        if _LOAD.fullmatch(name) and value.isdecimal() and int(value) > 1:
            steps.append(step(name, int(value), partial(_with_param, name)))
    for index, word in enumerate(candidate.client_words):
        before, equals, value = word.rpartition("=")
        name = before if equals else candidate.client_words[index - 1]
        if _LOAD.fullmatch(name) and value.isdecimal() and int(value) > 1:
            steps.append(step(name, int(value), partial(_with_word, index, before + equals)))
    if "stream" in dict(candidate.params) and not halving:
        steps.append(dropping("stream", partial(_with_param, "stream", None)))
    return steps


def _with_param(name: str, value: str | None, candidate: Candidate) -> Candidate:
    return candidate.with_param(name, value)


def _with_word(index: int, start: str, rest: str, candidate: Candidate) -> Candidate:
    return candidate.with_client_word(index, start + rest)


def _fields(candidate: Candidate, depth: int) -> list[Step[Candidate]]:
    steps = []
    for path, _ in _parts(_body(candidate)):
        name = _name(path)
        if len(path) == depth and path[-1] not in _LIMITS and not _REQUIRED.fullmatch(name):
            steps.append(dropping(name, partial(_changed, path, None)))
    return steps


def _the_models_name(_: Candidate) -> list[Step[Candidate]]:
    """Older versions insist on it."""
    return [dropping("body.model", partial(_changed, ("model",), None))]


def _shortest_values(candidate: Candidate) -> list[Step[Candidate]]:
    steps = []
    for path, value in _parts(_body(candidate)):
        if path[-1] in _LIMITS and type(value) is int and value > 1:
            steps.append(Step(f"{_name(path)} 1", partial(_changed, path, lambda _: 1)))
        elif _is_text(path, value):
            steps.append(Step(f"a short {_name(path)}", partial(_changed, path, lambda _: _SHORT_TEXT)))
    return steps


def _halved_values(candidate: Candidate) -> list[Step[Candidate]]:
    steps = []
    for path, value in _parts(_body(candidate)):
        if path[-1] in _LIMITS and type(value) is int and value > 1:
            steps.append(Step(f"lower {_name(path)}", partial(_changed, path, lambda old: (old + 1) // 2)))
        elif _is_text(path, value) or (isinstance(value, list | dict) and len(value) > _MOST_ITEMS):
            for half, keeps_the_start in (("end", True), ("start", False)):
                halve = partial(_half, keeps_the_start=keeps_the_start)
                steps.append(Step(f"{_name(path)} without its {half}", partial(_changed, path, halve)))
    return steps


def _half(value: Any, keeps_the_start: bool) -> Any:
    """Text is cut between words, where it has several."""
    if isinstance(value, dict):
        return dict(_half(list(value.items()), keeps_the_start))
    words = re.findall(r"\s*\S+\s*", value) if isinstance(value, str) else value
    is_one_word = isinstance(value, str) and len(words) < 2
    pieces = value if is_one_word else words
    if len(pieces) <= (_MOST_ITEMS if is_one_word else 1):
        return value
    middle = len(pieces) // 2
    half = pieces[:middle] if keeps_the_start else pieces[middle:]
    return "".join(half) if isinstance(value, str) else half


def _is_text(path: Path, value: object) -> bool:
    key = next(part for part in reversed(path) if isinstance(part, str))
    return isinstance(value, str) and key in _TEXTS and len(value) > len(_SHORT_TEXT)


def _parts(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A list's last item comes first, so that no removal renumbers a later step."""
    items: list[tuple[Any, Any]] = []
    if isinstance(data, dict) and (len(data) <= _MOST_ITEMS or not path):
        items = list(data.items())
    elif isinstance(data, list) and len(data) <= _MOST_ITEMS:
        items = list(enumerate(data))[::-1]
    for key, item in items if len(path) < _DEEPEST else ():
        yield (*path, key), item
        yield from _parts(item, (*path, key))


def _name(path: Path) -> str:
    return "body" + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)


def _changed(path: Path, change: Callable[[Any], Any] | None, candidate: Candidate) -> Candidate:
    """With no `change`, the part is removed. A list keeps one item, or goes as a whole."""
    body = parent = _body(candidate)
    try:
        for key in path[:-1]:
            parent = parent[key]
        if change:
            parent[path[-1]] = change(parent[path[-1]])
        elif isinstance(parent, dict) or len(parent) > 1:
            del parent[path[-1]]
    except (LookupError, TypeError):  # an earlier step has removed it
        return candidate
    if body == _body(candidate):
        return candidate
    text = body_text(body)
    index = _place_of_the_body(candidate)
    return candidate.with_param("body", text) if index is None else _with_word(index, "", text, candidate)


def _body(candidate: Candidate) -> Any:
    """The parameter `body`, or the JSON that a command such as curl sends."""
    index = _place_of_the_body(candidate)
    body = parse_json(dict(candidate.params).get("body", "") if index is None else candidate.client_words[index])
    return body if isinstance(body, dict) else {}


def _place_of_the_body(candidate: Candidate) -> int | None:
    words = candidate.client_words
    return next((index + 1 for index, word in enumerate(words[:-1]) if _SENDS_DATA.fullmatch(word)), None)
