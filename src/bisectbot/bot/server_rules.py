"""What a comment may ask of a server: listed models, safe options, and a request that fetches nothing."""

import re
import shlex
from itertools import takewhile

from ..config.bot import BotSettings
from ..errors import Mistake
from ..probe.variables import is_portable
from ..serving.options import CommandOption, leaves, parse_json, split_options
from ..serving.safe_options import MODEL_OPTIONS, SAFE_OPTIONS, SAFE_VARIABLES, matches
from ..text import shorten
from ..triage.engines import EngineSetup

# vLLM imports a dotted name in several places, so a dot may only be a number's.
_PLAIN = re.compile(r"(?:[\w,:=+-]|\.(?=\d))*", re.A)
_MODEL = re.compile(r"[\w/~][\w./:@+-]{0,299}", re.A)
_ROUTES = re.compile(
    r"/v1/(?:completions|chat/completions|responses|messages|embeddings|models)|(?:/v[12])?/(?:score|rerank)|"
    r"/(?:tokenize|detokenize|pooling|classify|invocations|health|metrics|version)"
)
# Through these a request has the server run a template, load a class or a tensor, or call another machine.
_RISKY_FIELD = re.compile(r"chat-template|logits-processors|[\w-]+-embeds|kv-transfer-params|trust-remote-code")
_FETCHED_FIELD = re.compile(r"(?:[\w-]+-)?(?:url|image|audio|video)")


def server_line(text: str) -> str:
    """The value of `serve=` as a shell's command, in which each of its words is quoted."""
    return f'{_read_server(text).shell_text()} --port "$BISECTBOT_PORT"'


def check_server(text: str, rules: BotSettings) -> None:
    server = _read_server(text)
    check_model(server.model or "", rules)
    for option in server.options:
        check_option(option, rules)
    for name, value in server.variables.items():
        check_variable(name, value, rules)


def _read_server(text: str) -> EngineSetup:
    try:
        words = shlex.split(text)
    except ValueError:
        raise Mistake("`serve` has a quotation mark that isn't closed, or ends in a backslash.") from None
    assigned = list(takewhile(re.compile(r"[A-Z]\w*=", re.A).match, words))
    words = words[len(assigned) :]
    model, options, rest = split_options(words[2:] if words[:2] == ["vllm", "serve"] else words)
    if rest:
        raise Mistake(f"`serve` takes a model and vLLM's options, and `{shorten(rest[0], 80)}` is neither.")
    for option in options:
        if option.lacks_value:  # vLLM would give it our --host, and then listen everywhere
            raise Mistake(f"`{shorten(option.flag, 80)}` needs a value.")
    if named := [option for option in options if option.name == "model" and not model][:1]:
        model, options = named[0].value, [option for option in options if option is not named[0]]
    if not model:
        raise Mistake('`serve` names no model. Write it as `serve="MODEL --flag value"`.')
    return EngineSetup("command", model, options, dict(word.split("=", 1) for word in assigned))


def check_model(model: str, rules: BotSettings) -> None:
    is_listed = model in rules.models or (
        _MODEL.fullmatch(model) and ".." not in model and matches(model, rules.models)
    )
    if not is_listed or model.startswith("-"):
        allowed = ", ".join(f"`{name}`" for name in rules.models[:30]) or "nothing"
        raise Mistake(
            f"A comment can't name the model `{shorten(model, 80)}`: the configuration's `bot.models` lists {allowed}."
        )


def check_option(option: CommandOption, rules: BotSettings) -> None:
    allowed = [
        *SAFE_OPTIONS,
        *(entry.replace("_", "-") if "=" not in entry else entry for entry in rules.server_options),
    ]
    for name, value in option.leaves():
        flag = f"--{name.removeprefix('no-')}"
        if flag in MODEL_OPTIONS:
            if value not in ("ngram", "[ngram]"):
                check_model(value, rules)
        elif ".." in value or not matches(f"{flag}={value}", (entry for entry in allowed if "=" in entry)):
            _check_plain(flag, value, is_listed=matches(flag, allowed))


def check_variable(name: str, value: str, rules: BotSettings) -> None:
    if ".." in value or not matches(f"{name}={value}", (entry for entry in rules.server_options if "=" in entry)):
        is_safe = matches(name, SAFE_VARIABLES) and is_portable(name, "")
        _check_plain(name, value, is_listed=is_safe or matches(name, rules.server_options))


def check_request(name: str, value: str, rules: BotSettings) -> bool:
    """Whether this is one of the `request` probe's parameters that hold free text. Raises if it may not be sent."""
    if name == "path" and not _ROUTES.fullmatch(value):
        raise Mistake(f"`path={shorten(value, 80)}` is refused: it isn't one of vLLM's routes for inference.")
    if name == "body":
        if not isinstance(body := parse_json(value), dict):
            raise Mistake("""`body` must be a JSON object, in single quotes: `body='{"prompt": "Hello"}'`.""")
        for path, text in leaves("body", body):
            keys = path.split(".")[1:] or [""]
            fetches = _FETCHED_FIELD.fullmatch(keys[-1]) and not (text.startswith("data:") or text.isalnum())
            is_allowed = matches(path, (entry.replace("_", "-") for entry in rules.server_options))
            if (fetches or any(map(_RISKY_FIELD.fullmatch, keys))) and not is_allowed:
                raise Mistake(_unlisted(path.replace("-", "_"), "could make the server fetch or load something"))
    return name in ("path", "body", "match", "reject")


def _check_plain(name: str, value: str, is_listed: bool) -> None:
    if not is_listed:
        raise Mistake(_unlisted(name, "isn't among those known to load no code and read no file"))
    if len(value) > 200 or not _PLAIN.fullmatch(value):
        raise Mistake(
            f"`{name}={shorten(value, 80)}` is refused: a value is a plain word or number, "
            "and never a path or a dotted name."
        )


def _unlisted(name: str, reason: str) -> str:
    return f"`{shorten(name, 80)}` is refused: it {reason}. The configuration's `bot.server_options` can allow it."
