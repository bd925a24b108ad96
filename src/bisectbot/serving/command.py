"""The text after --serve: the files that it names, and what its options say of ports, GPUs and models."""

import contextlib
import itertools
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import Mistake
from ..system.sandbox import SECRET_NAME
from ..system.shell import Command, every_command, variables_of
from ..text import decode, digest
from ..userfiles.named import NamedPaths, find_named, is_shell_script
from ..userfiles.snapshots import File
from .docker_run import image_advice
from .line import ServeLine, arguments_start, model_in
from .options import CommandOption, configured_options, read_options, values_of
from .safe_options import names_no_file

USUAL_PORT = 8000
_QUOTED_OR_RUN_TOGETHER = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\\S)|(?<=\s)\\[ \t]+(?=(\n)|-)""")
_DEVICES = re.compile(r"""(?<=\bCUDA_VISIBLE_DEVICES=)(["']?)(\d+(?:,\d+)*)\1(?![\w-])""")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_PARALLEL_KINDS = ("tensor", "pipeline", "data", "prefill-context")


@dataclass(frozen=True)
class ServerCommand:
    line: ServeLine
    options: Sequence[CommandOption]  # of all its commands, with those in its scripts and its --config file
    variables: Mapping[str, str]  # those that it sets
    is_vllm: bool
    folder: Path  # where it was typed
    files: tuple[File, ...] = ()  # as they were when the search began
    named: NamedPaths = field(default_factory=NamedPaths)
    served: tuple[str, ...] = ()  # the model of each of its servers

    @property
    def text(self) -> str:
        return self.line.text

    @property
    def digest(self) -> str:
        options = {one.name: one.values for one in self.options if not SECRET_NAME.search(one.name[-3:])}
        return digest(self.text, options, [digest(file.data.hex()) for file in self.files], self.named.fingerprint)

    def with_line(self, line: ServeLine) -> "ServerCommand":
        """The same workload with an edited line. Its files stay as they were read."""
        return _interpreted(line, self.files, self.named, self.folder)

    def option(self, *names: str) -> str:
        return next((values[0] for name in names if (values := values_of(self.options, name))), "")

    @property
    def fixed_port(self) -> int | None:
        if re.search("BISECTBOT_(PORT|URL)", self.text):
            return None
        return int(self.option("port")) if self.option("port").isdecimal() else USUAL_PORT

    @property
    def host(self) -> str:
        host = self.option("host")
        return "::1" if host == "::" else "127.0.0.1" if host in ("", "0.0.0.0", "localhost") or "$" in host else host

    def url(self, port: int) -> str:
        scheme = "https" if self.option("ssl-certfile") else "http"
        return f"{scheme}://[{self.host}]:{port}" if ":" in self.host else f"{scheme}://{self.host}:{port}"

    @property
    def gpus(self) -> int:
        sizes = {kind: self.option(f"{kind}-parallel-size") for kind in _PARALLEL_KINDS}
        sizes["data"] = self.option("data-parallel-size-local") or sizes["data"]
        each = math.prod(max(int(size), 1) for size in sizes.values() if size.isdecimal())
        # A command may start several servers, each on GPUs of its own.
        return max(each, len(self._devices)) if len(_DEVICES.findall(self.text)) > 1 else each

    def on_gpus(self, lent: Sequence[str]) -> str:
        """The text, with the numbers of the reporter's GPUs replaced by those of ours."""
        ours = dict(zip(self._devices, lent, strict=False))
        if len(_DEVICES.findall(self.text)) == 1:
            return _DEVICES.sub(",".join(lent), self.text)
        return _DEVICES.sub(lambda found: ",".join(ours[one] for one in found[2].split(",") if one in ours), self.text)

    @property
    def models(self) -> dict[str, str]:
        """Each `NAME` or `NAME@REVISION` that it would fetch from Hugging Face, with the format of its weights.

        `dummy` stands for no weights.
        """
        weights = self.option("load-format") or "auto"
        named = [(self.option("tokenizer"), self.option("tokenizer-revision", "revision"), "dummy")]
        named += [(self.option("hf-config-path"), "", "dummy")]
        draft = self.option("speculative-model", "spec-model", "speculative-config.model")
        named += [(draft, self.option("speculative-config.revision"), weights)]
        named += [(model, self.option("revision"), weights) for model in self.served]
        for adapter in values_of(self.options, "lora-modules") or ():
            named += [(_field(adapter, "path") or adapter.partition("=")[2], "", "auto")]
        named = [one for one in named if one[0] and one[0] not in ("ngram", "[ngram]")]
        # With one that we can't fetch, such as s3://… or NAME:Q4_K_M, the server has to stay online.
        can_fetch = all(_HUB_NAME.fullmatch(name) or name[0] in "/.~" for name, _, _ in named)
        if not (self.is_vllm and self.served and can_fetch):
            return {}
        return {f"{name}@{at}" if at else name: kind for name, at, kind in named if _HUB_NAME.fullmatch(name)}

    @property
    def _devices(self) -> list[str]:
        return list(dict.fromkeys(one for _, listed in _DEVICES.findall(self.text) for one in listed.split(",")))


def read_server_command(
    text: str, root: Path | None, environment: Mapping[str, str], folder: Path | None = None
) -> ServerCommand:
    """`root` is the user's working tree, and `folder` is where the text was typed."""
    folder = folder or Path.cwd()
    line = ServeLine(_as_typed(text), environment)
    commands = every_command(line.text, environment)
    words = [word for command in commands for word in command.texts]
    for program, verb in itertools.pairwise(words):
        if program in ("docker", "podman") and verb in ("run", "compose", "exec"):
            raise Mistake(
                f"--serve: `{program} {verb}` would test the image's vLLM, not the commit's. "
                + image_advice(commands, root)
            )
    known = {**environment, **line.variables}
    files, named = find_named([_without_settings(command) for command in commands], folder, root, known)
    return _interpreted(line, files, named, folder)


def _interpreted(line: ServeLine, files: tuple[File, ...], named: NamedPaths, folder: Path) -> ServerCommand:
    is_vllm = line.is_vllm  # this refuses text that no shell could read
    scripts = [decode(file.data) for file in files if is_shell_script(file)]
    known = {**line.environment, **line.variables}
    commands = [command for script in scripts for command in every_command(script, known)]
    commands += every_command(line.text, line.environment)
    served: list[str] = []
    options: list[CommandOption] = []
    variables: dict[str, str] = {}
    for one in commands:
        start = arguments_start(one)
        own = read_options(one.texts[start:])
        model = model_in(own) if start else None
        served += [model] if model else []
        options += own
        variables |= variables_of(one)
        is_vllm = is_vllm or start > 0
    config = folder / os.path.expanduser("".join(values_of(options, "config") or ()))  # noqa: PTH111 (~nobody)
    if os.path.isfile(config):  # noqa: PTH113 (pathlib's raises on a name that is too long)
        options = configured_options(decode(config.read_bytes())) + options
    served = served or list(values_of(options, "model") or ())
    command = ServerCommand(line, tuple(options), variables, is_vllm, folder, files, named, tuple(served))
    if command.option("uds") or not (command.fixed_port is None or 0 < command.fixed_port < 65536):
        raise Mistake("--serve needs a TCP port from 1 to 65535. Give the server `--port $BISECTBOT_PORT`.")
    return command


def _as_typed(pasted: str) -> str:
    """A pasted command may stand behind a prompt, or have Windows line ends, or spaces after its backslashes."""
    text = pasted.replace("\r\n", "\n").strip().removeprefix("$ ").rstrip("\\")
    return _QUOTED_OR_RUN_TOGETHER.sub(lambda found: found[1] or "\\" * bool(found[2]), text)


def _field(text: str, name: str) -> str:
    with contextlib.suppress(ValueError, AttributeError):
        return str(json.loads(text).get(name) or "")
    return ""


def _without_settings(command: Command) -> Command:
    """`--dtype half` doesn't name a folder called `half`. So a comment to the bot can name none of the bot's."""
    start = arguments_start(command)
    if not start:
        return command
    kept = [word for word in command.words[:start] if not names_no_file(word.text.partition("=")[0])]
    for one in read_options(command.texts[start:]):
        if not all(names_no_file(f"--{name}", value) for name, value in one.leaves()):
            kept += command.words[start : start + len(one.words)]
        start += len(one.words)
    return replace(command, words=tuple(word for word in kept if word.text != "serve"))
