"""A probe, fixed as it was when the search began: its command, and a copy of its files."""

import functools
import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..system.shell import ASSIGNMENT, every_command
from ..text import decode, digest
from ..userfiles.named import NamedPaths, find_named, is_shell_script
from ..userfiles.snapshots import File, snapshot, with_companions
from ..userfiles.whose import inside_of, is_built, is_script, is_tracked
from .header import Header

PYTHON = "\0python"  # in a command: the tested environment's Python
SERVER_CHECK = "the server's start"
_PYTEST_COMMAND = re.compile(r"(env )?(\w+=\S* )*(python[\d.]* (-\w )*-m )?py\.?test( |$)")
# Not `uv run pytest` or `pip install pytest`, which see to an environment themselves.
_PYTEST_WORD = re.compile(r"(?<![\w/.-])(?<!run )(?<!install )py\.?test(?![\w/.-])")
_COMMENT = re.compile(r"""('[^'\n]*'|"[^"\n]*")|(?<!\S)#.*""")  # a # in quotes is none
_INTERPRETER = re.compile(r"(?:.*/)?(?:python[\d.]*|(?:ba|da|z)?sh|py\.?test|torchrun)")


@dataclass(frozen=True)
class Probe:
    name: str  # as typed
    words: tuple[str | File, ...]
    files: tuple[File, ...] = ()
    header: Header | None = None
    pytest_id: str | None = None  # what follows the file's name
    named: NamedPaths = field(default_factory=NamedPaths)

    @cached_property
    def digest(self) -> str:
        words = [word if isinstance(word, str) else word.path.name for word in self.words]
        contents = [hashlib.sha256(file.data).hexdigest() for file in self.files if file.script]
        kit = _probekit_digest() if self.uses_the_kit else None
        return digest(words, contents, self.pytest_id, self.named.fingerprint, kit)

    @property
    def uses_the_kit(self) -> bool:
        as_a_plugin = any(isinstance(word, str) and word.startswith("probekit.") for word in self.words)
        return as_a_plugin or self.name == SERVER_CHECK or any(b"probekit" in file.data for file in self.files)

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
        texts = [" ".join(word for word in self.words if isinstance(word, str))]
        texts += [decode(file.data) for file in self.files if is_shell_script(file)]
        code = (_COMMENT.sub(lambda found: found[1] or "", text) for text in texts)
        return self.is_pytest or any(map(_PYTEST_WORD.search, code))

    @property
    def is_curl_that_fails(self) -> bool:
        """Whether its exit status is that of one `curl --fail`."""
        commands = every_command(shlex.join(word if isinstance(word, str) else "FILE" for word in self.words))
        programs = [command.texts for command in commands if not command.script]
        if len(programs) != 1 or programs[0][:1] != ["curl"]:
            return False
        return any(re.fullmatch(r"--fail(-with-body)?|-[sSkLiv]*f[sSkLiv]*", word) for word in programs[0])

    @property
    def takes_engine_arguments(self) -> bool:
        return self.header is not None and any(b"params.engine" in file.data for file in self.files)

    @property
    def declared(self) -> Header:
        return self.header or Header()


PROBEKIT = Path(__file__).parent.parent / "probekit"


@functools.cache
def _probekit_digest() -> str:
    return digest([path.read_text() for path in sorted(PROBEKIT.rglob("*.py"))])


def server_check(is_vllm: bool) -> Probe:
    """What --serve runs when there is no probe."""
    return Probe(SERVER_CHECK, (PYTHON, "-m", "probekit.server_check", *["vllm"] * is_vllm))


def from_command(words: Sequence[str], root: Path | None, folder: Path | None = None) -> Probe:
    """As with `git bisect run`, a tracked file in the command is each commit's own.

    `root` is the user's working tree, and `folder` is where the command was typed.
    """
    folder = folder or Path.cwd()
    # A line from a CI job may begin with its variables.
    typed = ["env", *words] if re.match(r"[A-Z_][A-Z\d_]*=", words[0]) else list(words)
    parts: list[str | File] = []
    for index, word in enumerate(typed):
        path = folder / word
        if not (os.path.isfile(path) and is_script(path) and _is_run(typed[:index])):  # noqa: PTH113 (long words)
            parts.append(word)
        elif Path(word).is_absolute() and not is_built(path, root):
            parts.append(snapshot(path, root))
        elif is_tracked(root, path) or is_built(path, root):
            parts.append(word if folder.resolve() == root else f"./{inside_of(path, root) or word}")
        else:  # the build may make a file of this name, and then that one is meant
            parts.append(replace(snapshot(path, root), replaces=False))
    scripts = with_companions([part for part in parts if isinstance(part, File)], root)
    # "FILE" keeps the place of a script, which is known already.
    text = shlex.join(word if word == part else "FILE" for word, part in zip(typed, parts, strict=True))
    files, named = find_named(every_command(text, os.environ), folder, root, os.environ, scripts)
    return Probe(shlex.join(words), tuple(parts), files, named=named)


def _is_run(words_before: Sequence[str]) -> bool:
    """A script may also be what another program works on, as in `sed -i ... script.py`."""
    programs = [word for word in words_before if word != "env" and not ASSIGNMENT.fullmatch(word)]
    return not programs or any(map(_INTERPRETER.fullmatch, programs))
