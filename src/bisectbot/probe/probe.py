"""A probe, fixed as it was when the search began: its command, and a copy of its files."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..errors import Mistake
from ..history.git import git_or_none
from ..text import decode, digest, size
from .header import Header
from .identity import content_hash, released_probekit

MAX_BYTES = 32_000_000
PYTHON = "\0python"  # in a command: the tested environment's Python
SERVER_CHECK = "the server's start"
_SCRIPTS = frozenset((".py", ".sh", ".bash", ".js", ".rb", ".pl"))
_DATA = frozenset((".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".csv"))
_PYTEST_COMMAND = re.compile(r"(env )?(\w+=\S* )*(python[\d.]* (-\w )*-m )?py\.?test( |$)")
# Not `uv run pytest` or `pip install pytest`, which see to an environment themselves.
_PYTEST_WORD = re.compile(r"(?<![\w/.-])(?<!run )(?<!install )py\.?test(?![\w/.-])")
_CURL_FILE = re.compile(r"((?:[\w-]+=)?@)(.+)")  # -d @body.json, -F file=@speech.wav
_IMPORTS = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.M)


@dataclass(frozen=True)
class File:
    path: Path
    data: bytes
    # Where it lies in the user's repository. It is put at the same place in each tested checkout,
    # so that whatever it finds beside itself is the tested commit's, and never the user's working tree.
    inside: str | None = None
    script: bool = True  # data isn't part of the probe's identity: probes write to such files too
    replaces: bool = True  # the checkout's own file of that name


@dataclass(frozen=True)
class Probe:
    name: str  # as typed
    words: tuple[str | File, ...]
    files: tuple[File, ...] = ()
    header: Header | None = None
    pytest_id: str | None = None  # what follows the file's name

    @cached_property
    def digest(self) -> str:
        words = [word if isinstance(word, str) else word.path.name for word in self.words]
        contents = [content_hash(file.data) for file in self.files if file.script]
        kit = released_probekit() if any(b"probekit" in file.data for file in self.files) else []
        # In 0.1.0 a command got the shell's pytest, so its verdicts then weren't the commit's.
        own_pytest = ["the commit's pytest"] * (self.uses_pytest and self.pytest_id is None)
        return digest(words, contents, self.pytest_id, kit, *own_pytest)

    @property
    def is_pytest(self) -> bool:
        """Whether its exit status is pytest's."""
        text = " ".join(
            "python" if word == PYTHON else word if isinstance(word, str) else "FILE" for word in self.words
        )
        return self.pytest_id is not None or _PYTEST_COMMAND.match(text) is not None

    @property
    def uses_pytest(self) -> bool:
        """Also where a shell or a shell script calls it."""
        texts = [word for word in self.words if isinstance(word, str)]
        texts += [decode(file.data) for file in self.files if file.path.suffix in (".sh", ".bash")]
        return self.is_pytest or _PYTEST_WORD.search(" ".join(texts)) is not None

    @property
    def takes_engine_arguments(self) -> bool:
        return self.header is not None and any(b"params.engine" in file.data for file in self.files)

    @property
    def declared(self) -> Header:
        return self.header or Header()


PROBEKIT = Path(__file__).parent.parent / "probekit"


def server_check(is_vllm: bool) -> Probe:
    """What --serve runs when there is no probe."""
    return Probe(SERVER_CHECK, (PYTHON, "-m", "probekit.server_check", *["vllm"] * is_vllm))


def snapshot(path: Path, root: Path | None) -> File:
    """`root` is the user's working tree."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Mistake(f"Can't read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise Mistake(f"{path} is larger than the limit of {size(MAX_BYTES)} for a probe. Call it from a script.")
    script = path.suffix not in _DATA
    text_file = path.suffix in _SCRIPTS or decode(data[:16]).startswith("#!")
    # Python copes with Windows line ends and UTF-8's mark. A shell copes with neither, and nothing with UTF-16.
    if text_file and (b"\0" in data[:16] or (path.suffix != ".py" and re.search(rb"^\xef\xbb\xbf|\r\n", data[:4096]))):
        data = decode(data).encode()
    return File(path, data, inside_of(path, root), script)


def with_companions(first: Sequence[File], root: Path | None, tracked_too: bool = False) -> tuple[File, ...]:
    """These files, and those beside them that they import or name. A tracked one is, by default, code under test."""
    files = list(first)
    for file in files:
        for path in _mentioned(file) if file.script else ():
            if all(path != known.path for known in files) and _is_companion(path, file, root, tracked_too):
                files.append(replace(snapshot(path, root), replaces=file.replaces))
    return tuple(files)


def from_command(words: Sequence[str], root: Path | None) -> Probe:
    """As with `git bisect run`, a tracked file in the command is each commit's own."""
    parts: list[str | File] = []
    # A line from a CI job may begin with its variables.
    for word in ["env", *words] if re.match(r"[A-Z_][A-Z\d_]*=", words[0]) else words:
        path = _existing_file(word)
        inside = inside_of(path, root) if path else None
        if (field := _CURL_FILE.fullmatch(word)) and (sent := _existing_file(field[2])):
            parts.append(word if root and is_tracked(root, sent) else f"{field[1]}{sent}")
        elif path is None or not (_is_script(path) or path.suffix in _DATA):
            parts.append(word)
        elif root and inside and not Path(word).is_absolute() and is_tracked(root, path):
            parts.append(word if Path.cwd().resolve() == root else f"./{inside}")
        elif path.suffix in _DATA and not inside:
            parts.append(str(path))
        else:  # the build may make a file of this name, and then that one is meant
            parts.append(replace(snapshot(path, root), replaces=Path(word).is_absolute()))
    named = [part for part in parts if isinstance(part, File)]
    in_shell_text = {_existing_file(inner) for word in words if " " in word for inner in re.split(r"[\s;&|()]+", word)}
    for path in sorted(filter(None, in_shell_text)):
        if _is_script(path) and not (root and is_tracked(root, path)):
            named.append(replace(snapshot(path, root), replaces=False))
    return Probe(shlex.join(words), tuple(parts), with_companions(named, root))


def _mentioned(file: File) -> Iterator[Path]:
    text, folder = file.data[:1_000_000].decode(errors="replace"), file.path.parent
    for name in sorted(set(re.findall(r"(?<![\w.-])[\w-]{1,100}\.\w{2,5}\b", text))):
        if Path(name).suffix in _SCRIPTS | _DATA:
            yield folder / name
    modules = (name for found in _IMPORTS.findall(text) for name in re.findall(r"(?:^|,)\s*(\w+)", "".join(found)))
    for name in modules if file.path.suffix == ".py" else ():
        yield folder / f"{name}.py"
        if (folder / name / "__init__.py").is_file() and not (folder / name / ".git").exists():
            yield from sorted((folder / name).rglob("*.py"))[:200]


def _is_companion(path: Path, of: File, root: Path | None, tracked_too: bool) -> bool:
    if not path.is_file() or (path.suffix in _DATA and not of.inside):
        return False
    if tracked_too or not root or not inside_of(path, root):
        return True
    return not (is_tracked(root, path) or git_or_none(root, "check-ignore", "--", path))


def _existing_file(word: str) -> Path | None:
    try:
        return Path(word).absolute() if word and Path(word).is_file() else None
    except (OSError, ValueError):  # too long for a path
        return None


def _is_script(path: Path) -> bool:
    # What is installed in a bin/ is a tool, such as pytest, which belongs where it is.
    if path.suffix in _SCRIPTS or path.parent.name == "bin":
        return path.suffix in _SCRIPTS
    try:
        with path.open("rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


def inside_of(path: Path, root: Path | None) -> str | None:
    real = path.parent.resolve() / path.name
    if root is None or not real.is_relative_to(root) or {".git", "site-packages"} & set(real.relative_to(root).parts):
        return None
    return str(real.relative_to(root))


def is_tracked(root: Path, path: Path) -> bool:
    inside = inside_of(path, root)
    return bool(inside and git_or_none(root, "ls-files", "--", f":(literal){inside}"))
