"""The `--image` line that does what a pasted `docker run` was meant to."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..system import untrusted
from ..system.sandbox import SECRET_NAME
from ..system.shell import Command

# Every other option of `docker run` and `podman run` that a server's line has takes a value.
_SWITCH = re.compile(
    r"-[ditPq]+|--(rm|init|privileged|detach|interactive|tty|read-only|publish-all|quiet|replace"
    r"|no-healthcheck|oom-kill-disable|sig-proxy|env-host)"
)
_PYTHON = re.compile(r"(.*/)?python[\d.]*")


def image_advice(commands: Sequence[Command], root: Path | None) -> str:
    """`root` is the user's working tree. vLLM's says where its CI keeps an image of each commit."""
    image, server = "", "vllm serve MODEL"
    for words in (command.texts for command in commands if "run" in command.texts):
        image, server = _read_run(list(words[words.index("run") + 1 :]))
    line = shlex.join(["--image", _template(image, root), "--serve", server])
    return f"To test each commit's own image, give:\n  {line}\nWithout --image, each commit is built here."


def _read_run(words: list[str]) -> tuple[str, str]:
    """The image, and the server's line without the container around it."""
    variables, program = [], ""
    while words and words[0].startswith("-"):
        name, equals, value = words.pop(0).partition("=")
        if words and not equals and not _SWITCH.fullmatch(name) and (name[1:2] == "-" or len(name) == 2):
            value = words.pop(0)
        variable, is_set, text = value.partition("=")
        if name in ("-e", "--env") and is_set and not SECRET_NAME.search(variable):
            variables.append(f"{variable}={shlex.quote(text)}")
        elif name == "--entrypoint":
            program = value
    image, *arguments = words or [""]
    if program:
        arguments = [program, *arguments]
    elif not arguments or not (arguments[0] in ("vllm", "bash", "sh") or _PYTHON.fullmatch(arguments[0])):
        arguments = ["vllm", "serve", *_model_first(arguments)]
    return image, " ".join([*variables, shlex.join(arguments)])


def _model_first(arguments: list[str]) -> list[str]:
    """Older releases of `vllm serve` refuse --model."""
    if "--model" not in arguments[:-1]:
        return arguments
    at = arguments.index("--model")
    return [arguments[at + 1], *arguments[:at], *arguments[at + 2 :]]


def _template(image: str, root: Path | None) -> str:
    name = re.sub(r"(:[\w.-]+)?(@.*)?$", "", image)
    if "vllm-openai" in name or not name:  # it has tags only for releases and a few nights
        settings = untrusted.read_text(root, root / ".buildkite/ci_config.yaml") if root else ""
        found = re.search(r"^registries: *([\w./-]+)", settings, re.M)
        suffix = "-cpu" if name.endswith("-cpu") else ""
        if name.endswith("-rocm"):
            return "REGISTRY/rocm/vllm-ci:{commit}"
        return f"{found[1] if found else 'REGISTRY'}/vllm-ci-postmerge-repo:{{commit}}{suffix}"
    has_a_host = "/" in name and re.search(r"[.:]|^localhost$", name.partition("/")[0])
    return f"{name}:{{commit}}" if has_a_host else f"REGISTRY/{name}:{{commit}}"
