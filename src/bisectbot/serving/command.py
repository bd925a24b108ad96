"""The text after --serve: the files that it names, and what its options say of ports, GPUs and models."""

import contextlib
import itertools
import json
import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from ..errors import Mistake
from ..probe.probe import File, inside_of, is_tracked, snapshot, with_companions
from ..system.sandbox import SECRET_NAME
from ..text import decode, digest

USUAL_PORT = 8000
_VLLM = re.compile(r"\bvllm\s+serve\b|\bvllm[./]entrypoints[./]")
_QUOTED_OR_RUN_TOGETHER = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\\S)|(?<=\s)\\[ \t]+(?=(\n)|-)""")
_DEVICES = re.compile(r"""(?<=\bCUDA_VISIBLE_DEVICES=)(["']?)(\d+(?:,\d+)*)\1(?![\w-])""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_PARALLEL_SIZES = {
    "tensor-parallel-size": "tp",
    "pipeline-parallel-size": "pp",
    "data-parallel-size": "dp",
    "prefill-context-parallel-size": "pcp",
}
_LARGEST_COPY = 1_000_000  # a larger file is weights or data, and is linked


@dataclass(frozen=True)
class ServerCommand:
    text: str  # for bash
    options: Mapping[str, Sequence[str]]  # by name, without the leading dashes; the word after `serve` is "model"
    variables: Mapping[str, str]  # those that it sets
    is_vllm: bool
    files: tuple[File, ...] = ()  # as they were when the search began
    links: tuple[tuple[str, Path], ...] = ()  # from a place in the checkout to a folder or a large file

    @property
    def digest(self) -> str:
        options = {name: values for name, values in self.options.items() if not SECRET_NAME.search(name[-3:])}
        return digest(self.text, options, [digest(file.data.hex()) for file in self.files])

    def option(self, *names: str) -> str:
        return next((self.options[name][0] for name in names if self.options.get(name)), "")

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
        scheme = "https" if "ssl-certfile" in self.options else "http"
        return f"{scheme}://[{self.host}]:{port}" if ":" in self.host else f"{scheme}://{self.host}:{port}"

    @property
    def gpus(self) -> int:
        sizes = {short: self._abbreviated(name) or self.option(short) for name, short in _PARALLEL_SIZES.items()}
        sizes["dp"] = self.option("data-parallel-size-local", "dpl") or sizes["dp"]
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
        draft = self.option("speculative-model", "speculative-config.model")
        named += [(draft or _field(self.option("speculative-config", "sc"), "model"), "", weights)]
        for adapter in self.options.get("lora-modules", ()):
            named += [(_field(adapter, "path") or adapter.partition("=")[2], "", True)]
        named = [one for one in named if one[0] and one[0] not in ("ngram", "[ngram]")]
        # With one that we can't fetch, such as s3://… or NAME:Q4_K_M, the server has to stay online.
        if not model or not all(_HUB_NAME.fullmatch(name) or name[0] in "/.~" for name, _, _ in named):
            return {}
        return {name + f"@{at}" * bool(at): full for name, at, full in named if _HUB_NAME.fullmatch(name)}

    @property
    def _devices(self) -> list[str]:
        return list(dict.fromkeys(one for _, listed in _DEVICES.findall(self.text) for one in listed.split(",")))

    def _abbreviated(self, name: str) -> str:
        """vLLM takes the start of an option's name for the whole, and reports often have --tensor-parallel."""
        return self.option(*(given for given in self.options if len(given) > 5 and name.startswith(given)))


def runs_vllm(text: str) -> bool:
    return _VLLM.search(text.replace("\\\n", " ")) is not None


def read_server_command(text: str, root: Path | None, environment: Mapping[str, str]) -> ServerCommand:
    """`root` is the user's working tree. `environment` gives the values of the variables that the text uses."""
    text = _as_typed(text)
    variables: dict[str, str] = {}
    try:
        words = _words(text, environment, variables)
    except ValueError as error:
        raise Mistake(f"--serve isn't a shell command: {str(error).lower()}.") from None
    for program, verb in itertools.pairwise(words):
        if program in ("docker", "podman") and verb in ("run", "compose", "exec"):
            raise Mistake(
                f"--serve: `{program} {verb}` would test the image's vLLM, not the commit's. Give `vllm serve` with "
                "the image's arguments; `bisectbot triage` does that for a report."
            )
    files, links = _named_files(words, root)
    scripts = [decode(file.data) for file in files if file.path.suffix in (".sh", ".bash", "")]
    options: dict[str, list[str]] = {}
    for script in scripts:
        with contextlib.suppress(ValueError):  # a script may hold any shell code
            options |= _options(_words(script, environment, variables))
    options |= _options(words)
    if (path := _existing(options.get("config", [""])[-1])) and path.is_file():
        options = _configured(path) | options
    command = ServerCommand(text, options, variables, any(map(runs_vllm, [text, *scripts])), files, links)
    if "uds" in options or not (command.fixed_port is None or 0 < command.fixed_port < 65536):
        raise Mistake("--serve needs a TCP port from 1 to 65535. Give the server `--port $BISECTBOT_PORT`.")
    return command


def _as_typed(pasted: str) -> str:
    """A pasted command may stand behind a prompt, or have Windows line ends, or spaces after its backslashes."""
    text = pasted.replace("\r\n", "\n").strip().removeprefix("$ ").rstrip("\\")
    return _QUOTED_OR_RUN_TOGETHER.sub(lambda found: found[1] or "\\" * bool(found[2]), text)


def _words(text: str, environment: Mapping[str, str], assigned: dict[str, str]) -> list[str]:
    """As near as we can tell without running it. Adds the variables that it sets to `assigned`."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        known = None if name.startswith("BISECTBOT_") else assigned.get(name) or environment.get(name)
        return known or found[3] or found[0]

    words = []
    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for word in (_VARIABLE.sub(value, word) for word in lexer):
        if assignment := re.fullmatch(r"([A-Z_][A-Z\d_]*)=(.*)", word, re.S):
            assigned[assignment[1]] = assignment[2]
        words.append(word)
    return words


def _options(words: Sequence[str]) -> dict[str, list[str]]:
    options: dict[str, list[str]] = {}
    values: list[str] = []
    for word in words:
        if word == "serve":
            values = options["model"] = []
        elif option := re.fullmatch(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", word, re.S):
            values = options[option[1].replace("_", "-")] = [] if option[2] is None else [option[2]]
        elif re.fullmatch(r"[();<>|&]+", word):
            values = []
        else:
            values.append(word)
    return {name: values for name, values in options.items() if values}


def _configured(path: Path) -> dict[str, list[str]]:
    """The options in the file of vLLM's --config. If it is malformed, the server will say so."""
    with contextlib.suppress(yaml.YAMLError, OSError, AttributeError):
        settings = yaml.safe_load(decode(path.read_bytes()))
        texts = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in settings.items()}
        listed = {name: value if isinstance(value, list) else [value] for name, value in texts.items()}
        return {str(name).replace("_", "-"): list(map(str, values)) for name, values in listed.items()}
    return {}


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
