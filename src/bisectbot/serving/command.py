"""The text after --serve: the files that it names, and what its options say of ports, GPUs and models."""

import contextlib
import itertools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Mistake
from ..probe.probe import File, inside_of, is_tracked, snapshot, with_companions
from ..system.sandbox import SECRET_NAME
from ..system.shell import every_command, variables_of
from ..text import decode, digest
from .line import ServeLine, arguments_start, model_in
from .options import CommandOption, configured_options, option, read_options, values_of

USUAL_PORT = 8000
_QUOTED_OR_RUN_TOGETHER = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\\S)|(?<=\s)\\[ \t]+(?=(\n)|-)""")
_DEVICES = re.compile(r"""(?<=\bCUDA_VISIBLE_DEVICES=)(["']?)(\d+(?:,\d+)*)\1(?![\w-])""")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_PARALLEL_KINDS = ("tensor", "pipeline", "data", "prefill-context")
_LARGEST_COPY = 1_000_000  # a larger file is weights or data, and is linked


@dataclass(frozen=True)
class ServerCommand:
    line: ServeLine
    options: Sequence[CommandOption]  # of all its commands, with those in its scripts and its --config file
    variables: Mapping[str, str]  # those that it sets
    is_vllm: bool
    files: tuple[File, ...] = ()  # as they were when the search began
    links: tuple[tuple[str, Path], ...] = ()  # from a place in the checkout to a folder or a large file

    @property
    def text(self) -> str:
        return self.line.text

    @property
    def digest(self) -> str:
        options = {one.name: one.values for one in self.options if not SECRET_NAME.search(one.name[-3:])}
        return digest(self.text, options, [digest(file.data.hex()) for file in self.files])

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
    def models(self) -> dict[str, bool]:
        """Each `NAME` or `NAME@REVISION` that it would fetch from Hugging Face, and whether with its weights."""
        model, weights = self.option("model"), self.option("load-format") != "dummy"
        if not self.is_vllm:
            return {}
        named = [(self.option("tokenizer"), self.option("tokenizer-revision", "revision"), False)]
        named += [(self.option("hf-config-path"), "", False), (model, self.option("revision"), weights)]
        named += [(self.option("speculative-model", "spec-model", "speculative-config.model"), "", weights)]
        for adapter in values_of(self.options, "lora-modules") or ():
            named += [(_field(adapter, "path") or adapter.partition("=")[2], "", True)]
        named = [one for one in named if one[0] and one[0] not in ("ngram", "[ngram]")]
        # With one that we can't fetch, such as s3://… or NAME:Q4_K_M, the server has to stay online.
        if not model or not all(_HUB_NAME.fullmatch(name) or name[0] in "/.~" for name, _, _ in named):
            return {}
        return {name + f"@{at}" * bool(at): full for name, at, full in named if _HUB_NAME.fullmatch(name)}

    @property
    def _devices(self) -> list[str]:
        return list(dict.fromkeys(one for _, listed in _DEVICES.findall(self.text) for one in listed.split(",")))


def read_server_command(text: str, root: Path | None, environment: Mapping[str, str]) -> ServerCommand:
    """`root` is the user's working tree. `environment` gives the values of the variables that the text uses."""
    line = ServeLine(_as_typed(text), environment)
    is_vllm = line.is_vllm  # this refuses text that no shell could read
    commands = every_command(line.text, environment)
    words = [word for command in commands for word in command.texts]
    for program, verb in itertools.pairwise(words):
        if program in ("docker", "podman") and verb in ("run", "compose", "exec"):
            raise Mistake(
                f"--serve: `{program} {verb}` would test the image's vLLM, not the commit's. Give `vllm serve` with "
                "the image's arguments; `bisectbot triage` does that for a report."
            )
    files, links = _named_files([*words, *(name for one in commands for name in one.reads)], root)
    scripts = [decode(file.data) for file in files if file.path.suffix in (".sh", ".bash", "")]
    known = {**environment, **line.variables}
    commands = [*(command for script in scripts for command in every_command(script, known)), *commands]
    options: list[CommandOption] = []
    variables: dict[str, str] = {}
    for one in commands:
        start = arguments_start(one)
        own = read_options(one.texts[start:])
        model = model_in(own) if start else None
        options += [*own, option("model", model)] if model else own
        variables |= variables_of(one)
        is_vllm = is_vllm or start > 0
    config = _existing("".join(values_of(options, "config") or ()))
    if config and config.is_file():
        options = configured_options(decode(config.read_bytes())) + options
    command = ServerCommand(line, tuple(options), variables, is_vllm, files, links)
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


def _named_files(words: Sequence[str], root: Path | None) -> tuple[tuple[File, ...], tuple[tuple[str, Path], ...]]:
    """The server runs in the commit's checkout, so what it names in the user's folder must appear there too."""
    files: list[File] = []
    links: dict[str, Path] = {}
    for word, path in _paths(words):
        relative = None if os.path.isabs(word) or word.startswith("~") else os.path.normpath(word)  # noqa: PTH117
        if root and is_tracked(root, path):  # each commit's own
            if relative and relative != (inside := inside_of(path, root)) and not relative.startswith(".."):
                links[relative] = Path(str(inside))
        elif relative and relative.startswith(".."):
            raise Mistake(f"--serve runs in each commit's checkout, where '{word}' is not. Give {path.resolve()}.")
        elif path.is_file() and path.stat().st_size <= _LARGEST_COPY:
            for file in with_companions([snapshot(path, root)], root):
                beside = file.path.relative_to(path.parent)
                files.append(replace(file, inside=relative and str(Path(relative).parent / beside), replaces=False))
        elif relative and (path.is_file() or "/" in word or (path / "config.json").exists()):
            links[relative] = path
    return tuple(files), tuple(links.items())


def _paths(words: Sequence[str]) -> Iterator[tuple[str, Path]]:
    for before, word in zip(["", *words], words, strict=False):
        word = word.rpartition("=")[2]
        written = ">" in before or before in ("tee", "-a", "-o") or word.endswith((".log", ".out"))
        if not written and word.strip("./") and (path := _existing(word)) and (path.is_file() or path.is_dir()):
            yield word, path


def _existing(word: str) -> Path | None:
    path = os.path.expanduser(word)  # noqa: PTH111 (pathlib's raises on ~nobody)
    return Path(path).absolute() if os.path.exists(path) else None  # noqa: PTH110 (and on a name that is too long)
