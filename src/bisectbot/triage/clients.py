"""What the reporter sent to the server: a request, a benchmark or an evaluation, as parameters of a probe."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from ..serving.options import parse_json, read_options
from .findings import quote
from .posts import Post
from .shell import TypedCommand

_ROUTE = re.compile(r"^.*(/v\d/[\w/-]*\w)|^(?:https?://|\$|[\w.-]+:\d)[^/]*(/[\w/-]*\w)(?:\?|$)", re.A)
_OBJECT = re.compile(r'(?<![^\s\'`])\{\s*"')
_LENGTHS = {
    "input_len": r"(?:random-|sonnet-)?input-len|random-input|isl|synthetic-input-tokens-mean",
    "output_len": r"(?:random-|sonnet-|sharegpt-|hf-|custom-)?output-len|random-output|osl|output-tokens-mean",
    "concurrency": r"(?:max-)?concurrency|batch-size",
}
_AMOUNT = r"(?<![\w.])([1-9]\d{0,5}k?)(?![\w%]|[.,]\d)"
_IS = r"[\s:=*~]{1,5}" + _AMOUNT
_NO_RATE = r"(?!(?: tok\w*)?(?:/| per ))"
_IN_PROSE = {
    "input_len": rf"{_AMOUNT}[ -](?:input|prompt tokens|token prompts?)\b{_NO_RATE}|"
    rf"(?<!total )\b(?:input.(?:len\w*|tokens|prompt)|isl){_IS}",
    "output_len": rf"{_AMOUNT} (?:output|generated tokens|new tokens)\b{_NO_RATE}|"
    rf"\b(?:output.(?:len\w*|tokens)|osl){_IS}",
    "concurrency": rf"{_AMOUNT} (?:concurrent|simultaneous|parallel req)|"
    rf"\b(?:concurrency(?: of)?|batch.size|bs){_IS}",
}
_EXPECTED_STATUS = re.compile(r"(?:expect\w*|should (?:be|get|give|return))\W+(?:[a-z]+\W+){0,3}(4\d\d)\b")
_COUNT = re.compile(r"[1-9]\d{0,6}", re.A)
_MOST_AT_ONCE = 256
_LONGEST_BODY = 20_000
_MOST_OBJECTS = 50


@dataclass(frozen=True)
class ReportedLoad:
    params: dict[str, str]
    post: int
    words: str


def request_in(posts: Sequence[Post], commands: Sequence[TypedCommand], keep_model: bool) -> ReportedLoad | None:
    """From curl, or else from a body that stands alone. Without its `model`, the probe asks the server for the name."""
    for path, body, post, words in chain(_from_curls(commands), _bare_bodies(posts)):
        kept = {key: value for key, value in body.items() if key != "model" or keep_model}
        text = json.dumps(kept, ensure_ascii=False)
        params = {"path": path} if path else {}
        params["body"] = text if text.isprintable() else json.dumps(kept)
        if status := _EXPECTED_STATUS.search(posts[0].prose.lower()):
            params["status"] = status[1]
        if len(params["body"]) <= _LONGEST_BODY:
            return ReportedLoad(params, post.number, words)
    return None


def load_in(report: Post, commands: Sequence[TypedCommand]) -> ReportedLoad | None:
    """From a benchmark's command, or else from the report's words."""
    for command in commands:
        if command.kind in ("benchmark", "offline_benchmark") and (given := _given(command)):
            params = {
                param: value
                for param, flags in _LENGTHS.items()
                for name, value in given.items()
                if re.fullmatch(flags, name) and _COUNT.fullmatch(value)
            }
            requests = given.get("num-prompts", "")
            if _COUNT.fullmatch(requests) and given.get("request-rate", "inf") == "inf":  # it sends them all at once
                params.setdefault("concurrency", str(min(int(requests), _MOST_AT_ONCE)))
            return ReportedLoad(params, command.post.number, command.quoted)
    prose = report.prose.lower()
    said = {param: found for param, words in _IN_PROSE.items() if (found := re.search(words, prose))}
    params = {param: (found[1] or found[2]).replace("k", "000") for param, found in said.items()}
    return ReportedLoad(params, 0, quote(prose, *next(iter(said.values())).span())) if said else None


def evaluation_in(commands: Sequence[TypedCommand]) -> ReportedLoad | None:
    for command in commands:
        given = _given(command) if command.kind == "lm_eval" else {}
        if task := re.match(r"\w[\w-]{0,79}(?=,|$)", given.get("tasks") or given.get("task", ""), re.A):
            at_once = re.search(r"num_concurrent=(\d+)", given.get("model-args", ""))
            counts = {"limit": given.get("limit", ""), "concurrency": at_once[1] if at_once else ""}
            params = {"task": task[0], **{name: value for name, value in counts.items() if _COUNT.fullmatch(value)}}
            if re.fullmatch(r"[0-9]{1,2}", shots := given.get("num-fewshot", "")):
                params["num_fewshot"] = shots
            if "chat" in given.get("model", ""):
                params["chat"] = "true"
            return ReportedLoad(params, command.post.number, command.quoted)
    return None


def _given(command: TypedCommand) -> dict[str, str]:
    return {one.name: one.value for one in read_options(command.words)}


def _from_curls(commands: Sequence[TypedCommand]) -> Iterator[tuple[str, dict[str, Any], Post, str]]:
    for command in (command for command in commands if command.kind == "curl"):
        addresses = [word for word in command.words if not re.search(r"[\s{]", word.replace("${", "$"))]
        route = next(filter(None, map(_ROUTE.search, addresses)), None)
        bodies = [parse_json(word[word.find("{") :]) for word in command.words if "{" in word]
        # An apostrophe in the prompt, or a here-document, keeps the body from being one word.
        if start := _OBJECT.search(command.post.typed, command.start, command.end + 20):
            bodies.append(_object_at(command.post.typed, start.start()))
        if route and (body := next((one for one in bodies if isinstance(one, dict)), None)):
            yield route[1] or route[2], body, command.post, command.quoted


def _bare_bodies(posts: Sequence[Post]) -> Iterator[tuple[str, dict[str, Any], Post, str]]:
    for post in (post for post in posts if post.by_reporter):
        for start in islice(_OBJECT.finditer(post.typed), _MOST_OBJECTS):
            body = _object_at(post.typed, start.start()) or {}
            if body.keys() & {"messages", "prompt"} and "choices" not in body:
                yield "", body, post, quote(post.typed, *start.span())


def _object_at(text: str, start: int) -> dict[str, Any] | None:
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(text[start : start + 2 * _LONGEST_BODY])[0])
    except (ValueError, RecursionError):
        return None
