"""The digests that releases 0.1.0 and 0.2.0 made of a probe and of a server's command.

They chose the files of a workload by other rules than today's. Those rules are frozen here.
"""

import contextlib
import functools
import gzip
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ...probe.catalog import BUNDLED
from ...probe.probe import Probe
from ...text import decode, digest
from ...userfiles.snapshots import File, snapshot, with_companions
from ...userfiles.whose import inside_of, is_tracked

SECRET = re.compile(r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|CREDENTIALS?|KEY|PAT|AUTH|ASKPASS)($|_(?!\d+$))", re.I)
_SCRIPTS = (".py", ".sh", ".bash", ".js", ".rb", ".pl")
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".csv")
_PYTEST_COMMAND = re.compile(r"(env )?(\w+=\S* )*(python[\d.]* (-\w )*-m )?py\.?test( |$)")
_PYTEST_WORD = re.compile(r"(?<![\w/.-])(?<!run )(?<!install )py\.?test(?![\w/.-])")
_CURL_FILE = re.compile(r"((?:[\w-]+=)?@)(.+)")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_LARGEST_SERVER_FILE = 1_000_000


@functools.cache
def _released() -> Any:
    """The text of their probekit, and the hash and the parameters of each bundled probe."""
    packed = Path(__file__).with_name("released_probes.json.gz").read_bytes()
    return json.loads(gzip.decompress(packed))


def bundled_name(probe: Probe) -> str | None:
    """Its file's name, if it is a probe that those releases came with too."""
    for file in probe.files[:1]:
        if file.path.parent == BUNDLED and file.path.name in _released()["bundled"]:
            return file.path.name
    return None


def released_params(probe: Probe, params: Mapping[str, str]) -> dict[str, str]:
    """Without the parameters that a bundled probe has gained since, while they have their defaults."""
    name = bundled_name(probe)
    if not name:
        return dict(params)
    declared = probe.declared.params
    gained = declared.keys() - _released()["bundled"][name]["params"]
    unused = {one for one in gained if params.get(one) == declared[one].default}
    return {one: value for one, value in params.items() if one not in unused}


def probe_digest(probe: Probe) -> str:
    words = [word if isinstance(word, str) else word.path.name for word in probe.words]
    contents = [_content_hash(file.data) for file in probe.files if file.script]
    if name := bundled_name(probe):
        contents = [_released()["bundled"][name]["hash"]]
    uses_the_kit = any(b"probekit" in file.data for file in probe.files)
    parts = [words, contents, probe.pytest_id, _released()["probekit"] if uses_the_kit else []]
    # In 0.1.0 a command got the shell's pytest, so those searches don't go on, as in 0.2.0.
    if probe.pytest_id is None and _uses_pytest(probe):
        parts.append("the commit's pytest")
    return digest(*parts)


def _content_hash(data: bytes) -> str:
    """A copy of one of 0.1.0's probes kept its hash while only its header changed."""
    code = data.partition(b"\n# ---\n")[2]
    known = _released()["probes"].get(hashlib.sha256(code).hexdigest())
    return str(known or hashlib.sha256(data).hexdigest())


def _uses_pytest(probe: Probe) -> bool:
    command = " ".join(word if isinstance(word, str) else "FILE" for word in probe.words)
    texts = [word for word in probe.words if isinstance(word, str)]
    texts += [decode(file.data) for file in probe.files if file.path.suffix in (".sh", ".bash")]
    return bool(_PYTEST_COMMAND.match(command.lstrip("\0")) or _PYTEST_WORD.search(" ".join(texts)))


def command_probe(words: Sequence[str], root: Path | None, folder: Path) -> Probe:
    """What they made of the command after `--`."""
    typed = ["env", *words] if re.match(r"[A-Z_][A-Z\d_]*=", words[0]) else words
    parts = [_command_part(word, root, folder) for word in typed]
    files = [part for part in parts if isinstance(part, File)]
    in_shell_text = [inner for word in words if " " in word for inner in re.split(r"[\s;&|()]+", word)]
    for path in sorted({folder / inner for inner in in_shell_text if _is_file(folder / inner)}):
        if _is_script(path) and not is_tracked(root, path):
            files.append(snapshot(path, root))
    return Probe(shlex.join(words), tuple(parts), with_companions(files, root))


def _command_part(word: str, root: Path | None, folder: Path) -> str | File:
    sent = _CURL_FILE.fullmatch(word)
    if sent and _is_file(folder / sent[2]):
        return word if is_tracked(root, folder / sent[2]) else f"{sent[1]}{folder / sent[2]}"
    path = folder / word
    if not _is_file(path) or not (_is_script(path) or path.suffix in _DATA):
        return word
    inside = inside_of(path, root)
    if not Path(word).is_absolute() and is_tracked(root, path):
        return word if folder.resolve() == root else f"./{inside}"
    if path.suffix in _DATA and not inside:
        return str(path)
    return snapshot(path, root)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib's raises on a name that is too long)


def _is_script(path: Path) -> bool:
    if path.suffix in _SCRIPTS or path.parent.name == "bin":
        return path.suffix in _SCRIPTS
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(2) == b"#!"
    return False


def server_digest(text: str, root: Path | None, folder: Path, environment: Mapping[str, str]) -> str | None:
    """None for a command that they refused."""
    assigned: dict[str, str] = {}
    try:
        words = _words(text, environment, assigned)
    except ValueError:
        return None
    files = list(_server_files(words, root, folder))
    options: dict[str, list[str]] = {}
    for file in files:
        if file.path.suffix in (".sh", ".bash", ""):
            with contextlib.suppress(ValueError):
                options |= _options(_words(decode(file.data), environment, assigned))
    options |= _options(words)
    options = _configured(_path(options.get("config", [""])[-1], folder)) | options
    shown = {name: values for name, values in options.items() if not SECRET.search(name[-3:])}
    return digest(text, shown, [digest(file.data.hex()) for file in files])


def _path(word: str, folder: Path) -> Path:
    return folder / os.path.expanduser(word)  # noqa: PTH111 (pathlib's raises on ~nobody)


def _server_files(words: Sequence[str], root: Path | None, folder: Path) -> Iterator[File]:
    for before, word in zip(["", *words], words, strict=False):
        is_written = ">" in before or before in ("tee", "-a", "-o") or word.endswith((".log", ".out"))
        path = _path(word.rpartition("=")[2], folder)
        if is_written or not _is_file(path) or is_tracked(root, path):
            continue
        if path.stat().st_size <= _LARGEST_SERVER_FILE:
            yield from with_companions([snapshot(path, root)], root)


def _words(text: str, environment: Mapping[str, str], assigned: dict[str, str]) -> list[str]:
    """Adds the variables that the text sets to `assigned`."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        known = None if name.startswith("BISECTBOT_") else assigned.get(name) or environment.get(name)
        return known or found[3] or found[0]

    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    for typed in lexer:
        words.append(_VARIABLE.sub(value, typed))
        if assignment := re.fullmatch(r"([A-Z_][A-Z\d_]*)=(.*)", words[-1], re.S):
            assigned[assignment[1]] = assignment[2]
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
    """The options in the file of vLLM's --config."""
    options = {}
    with contextlib.suppress(yaml.YAMLError, OSError, AttributeError):
        for name, value in yaml.safe_load(decode(path.read_bytes())).items():
            text = json.dumps(value) if isinstance(value, dict) else value
            values = text if isinstance(text, list) else [text]
            options[str(name).replace("_", "-")] = list(map(str, values))
    return options
