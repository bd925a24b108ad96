"""The server inside `docker run`, a Compose file or a Kubernetes manifest."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import Any

import yaml

from .posts import Post
from .shell import TypedCommand, split_words, with_remarks, words_of_item

_DOCKER_SWITCH = re.compile(r"-[ditP]+|--(?:rm|detach|interactive|tty|privileged|init|read-only|replace|no-\w+)")
_SERVER = re.compile(r"(?:\bvllm +serve|^serve|\.openai\.api_server)(?=\s|$)")
_COMMAND_KEY = re.compile(r"^([ -]{0,40})(?:command|args|entrypoint|extraArgs):", re.M)
_MOST_MANIFESTS = 20
_MOST_LINES = 150


def server_in_container(command: TypedCommand) -> TypedCommand | None:
    variables: dict[str, str] = {}
    words, image = iter(command.words), ""
    for word in words:
        if not word.startswith("-"):
            image = word
            break
        flag, equals, value = word.partition("=")
        if not equals and not _DOCKER_SWITCH.fullmatch(word):
            value = next(words, "")
        if flag in ("-e", "--env") and "=" in value:
            variables.update([value.partition("=")[::2]])
    # The image stays in the remark, since its tag may say that this is the command of a good version.
    inner = replace(command, variables=variables, remark=f"{command.remark} {image}")
    return _as_server(inner, list(words), "vllm" in image.lower())


def servers_in_manifests(post: Post) -> list[TypedCommand]:
    found, end = [], 0
    for key in islice(_COMMAND_KEY.finditer(post.typed), _MOST_MANIFESTS):
        if key.start() >= end:
            start, end, entry = _mapping_around(post.typed, key)
            parts = (entry.get(name) for name in ("entrypoint", "command", "args", "extraArgs"))
            words = [word for part in parts for word in _words(part)]
            variables = dict(_variables(entry.get("environment") or entry.get("env")))
            found.append(_as_server(TypedCommand("server", [], post, start, end, variables), words, False))
    return with_remarks([*filter(None, found)])


def _as_server(command: TypedCommand, words: Sequence[str], is_vllm_image: bool) -> TypedCommand | None:
    """With the words after `vllm serve`, wherever that stands. vLLM's image supplies those two itself."""
    for index, word in enumerate(words):
        if server := _SERVER.search(word):
            in_a_script = split_words(word[server.end() :])[0]  # as in `bash -c "vllm serve ..."`
            return replace(command, kind="server", words=in_a_script or list(words[index + 1 :]))
    first = "".join(words[:1])
    starts_as_one = first.startswith("--") or re.fullmatch(r"(?!/(?:usr/)?bin/)\S*/\S+|\$\S+", first)
    if starts_as_one and (is_vllm_image or any(word.startswith("--") for word in words)):
        return replace(command, kind="server", words=list(words))
    return None


def _mapping_around(text: str, key: re.Match[str]) -> tuple[int, int, dict[str, Any]]:
    """The key with its siblings. The rest of a pasted file is often cut off or invalid, so it isn't read."""
    margin = " " * len(key[1])

    def belongs(line: str) -> bool:
        return not line or bool(re.match(rf"""{margin}(?: |- |[\]#]|["']?[\w.-]+["']?:(?: |$))""", line))

    above = text[max(key.start() - 5000, 0) : key.start()].split("\n")[-2::-1]
    above = [*takewhile(belongs, above if margin and "-" not in key[1] else [])][::-1]
    below = [*takewhile(belongs, (margin + text[key.end(1) : key.end() + 10_000]).split("\n")[:_MOST_LINES])]
    try:
        entry = yaml.load(textwrap.dedent("\n".join([*above, *below])), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        entry = None
    return key.start(), key.start() + len("\n".join(below)), entry if isinstance(entry, dict) else {}


def _words(part: Any) -> Iterator[str]:
    if isinstance(part, str):
        yield from split_words(part.replace("\\\n", " ").replace("\n", " ").strip())[0]
    for item in part if isinstance(part, list) else ():
        yield from words_of_item(item) if isinstance(item, str) else ()


def _variables(given: Any) -> Iterator[tuple[str, str]]:
    for item in given.items() if isinstance(given, dict) else given if isinstance(given, list) else ():
        match item:
            case {"name": str(name), "value": str(value)} | (str(name), str(value)):
                yield name, value
            case str() if "=" in item:
                yield item.partition("=")[::2]
