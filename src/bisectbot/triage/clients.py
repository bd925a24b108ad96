"""What the reporter sent to the server: a request, a benchmark or an evaluation, as parameters of a probe."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any

from ..serving.options import parse_json, read_options
from .findings import quote
from .literals import UNKNOWN, entries_at
from .posts import Post
from .shell import TypedCommand

_ROUTE = re.compile(r"^.*(/v\d/[\w/-]*\w)|^(?:https?://|\$|[\w.-]+:\d)[^/]*(/[\w/-]*\w)(?:\?|$)", re.A)
_OBJECT = re.compile(r'(?<![^\s\'`])\{\s*"')
_BODY = re.compile(r"""(?<![^\s'`=(])\{\s*["']|(?<=completions\.)create\(""")
_NOT_SENT = ("", "timeout", "extra_headers", "extra_query")  # in the body, by OpenAI's client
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
    lost: list[str] | None = None  # for a script, which may also do more: the fields that it works out


def request_in(posts: Sequence[Post], commands: Sequence[TypedCommand], keep_model: bool) -> ReportedLoad | None:
    """From curl, a body or a script. Without its `model`, the probe asks the server for the name."""
    for body, sent in chain(_from_curls(commands), _from_bodies(posts)):
        kept = {key: value for key, value in body.items() if key != "model" or keep_model}
        text = json.dumps(kept, ensure_ascii=False)
        sent.params["body"] = text if text.isprintable() else json.dumps(kept)
        if status := _EXPECTED_STATUS.search(posts[0].prose.lower()):
            sent.params["status"] = status[1]
        if len(sent.params["body"]) <= _LONGEST_BODY:
            return sent
    return None


def load_in(report: Post, commands: Sequence[TypedCommand]) -> ReportedLoad | None:
    """From a benchmark's command, and for what that leaves open, from the report's words."""
    prose = report.prose.lower()
    said = {param: found for param, words in _IN_PROSE.items() if (found := re.search(words, prose))}
    params = {param: (found[1] or found[2]).replace("k", "000") for param, found in said.items()}
    for command in commands:
        if command.kind in ("benchmark", "offline_benchmark") and (given := _given(command)):
            for (param, flags), (name, value) in product(_LENGTHS.items(), given.items()):
                if re.fullmatch(flags, name) and _COUNT.fullmatch(value):
                    params[param] = value
            # With no limit it sends all at once. At a rate, a second's requests stand for those in flight.
            sizes = [given.get(name, "").partition(".")[0] for name in ("num-prompts", "request-rate")]
            if known := [max(int(size), 1) for size in sizes if re.fullmatch(r"[0-9]{1,7}", size)]:
                params.setdefault("concurrency", str(min(*known, _MOST_AT_ONCE)))
            return ReportedLoad(params, command.post.number, command.quoted)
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


def _from_curls(commands: Sequence[TypedCommand]) -> Iterator[tuple[dict[str, Any], ReportedLoad]]:
    for command in (command for command in commands if command.kind == "curl"):
        addresses = [word for word in command.words if not re.search(r"[\s{]", word.replace("${", "$"))]
        route = next(filter(None, map(_ROUTE.search, addresses)), None)
        bodies = [parse_json(word[word.find("{") :]) for word in command.words if "{" in word]
        # An apostrophe in the prompt, or a here-document, keeps the body from being one word.
        if start := _OBJECT.search(command.post.typed, command.start, command.end + 20):
            bodies.append(_object_at(command.post.typed, start.start()))
        if route and (body := next((one for one in bodies if isinstance(one, dict)), None)):
            yield body, ReportedLoad({"path": route[1] or route[2]}, command.post.number, command.quoted)


def _from_bodies(posts: Sequence[Post]) -> Iterator[tuple[dict[str, Any], ReportedLoad]]:
    """As JSON, or as a script's dict or call, of which the fields that it works out are lost."""
    starts = ((post, start) for post in posts if post.by_reporter for start in _BODY.finditer(post.typed))
    for post, start in islice(starts, _MOST_OBJECTS):
        whole = _object_at(post.typed, start.start())
        given = whole or entries_at(post.typed, start.start())
        body = {key: value for key, value in given.items() if value != UNKNOWN and key not in _NOT_SENT}
        body |= body.pop("extra_body") if isinstance(body.get("extra_body"), dict) else {}
        if body.keys() & {"messages", "prompt"} and "choices" not in body and (whole or "model" in given):
            lost = [key for key, value in given.items() if value == UNKNOWN and key not in (*_NOT_SENT, "model")]
            yield body, ReportedLoad({}, post.number, quote(post.typed, *start.span()), None if whole else lost)


def _object_at(text: str, start: int) -> dict[str, Any] | None:
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(text[start : start + 2 * _LONGEST_BODY])[0])
    except (ValueError, RecursionError):
        return None
