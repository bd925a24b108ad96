"""Find the user's files and folders that a command names.

A command runs in a commit's checkout. What it names by a relative path, or by any path into the user's
clone, is copied there. Any other absolute path means that very file, and is only noted. All of them
make up the fingerprint, so that an edit never gets an old answer.
"""

import glob
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Mistake
from ..system.home import Home
from ..system.shell import ASSIGNMENT, Command, every_command
from ..text import decode, digest
from .snapshots import File, snapshot, with_companions
from .whose import COMPILED, inside_of, is_built, is_installed, is_script, is_tracked

LARGEST_SNAPSHOT = 1_000_000  # a larger file is weights or data, and is known by its size and time
MOST_FILES = 20_000
_ELSEWHERE = ".bisectbot-files"  # in the checkout, for what lies above the current folder
_OUTPUT_OPTION = re.compile(
    r"-o|--?(?:[\w.-]*[-_.])?(?:out|output|results?|logs?|logfile|save|cache|download|dump|profiler?|junit-?xml)"
    r"(?:[-_](?:dir|file|filename|path|json))?"
)
_ONLY_CHANGE = ("rm", "rmdir", "mkdir", "touch")
_TAKE_TARGETS = ("make", "ninja", "git", "cargo", "npm", "echo")  # whose bare words are no folders
# People keep data in /dev/shm, so that is theirs.
_OF_THE_SYSTEM = re.compile(
    r"/(?:dev(?!/shm/.)|proc|sys|run|bin|sbin|lib\w*|usr/(?:local/)?(?:s?bin|lib\w*|cuda[^/]*))(?:/|$)"
)


@dataclass(frozen=True)
class LargeFile:
    """One that isn't held in memory: it is large, or one of a folder's."""

    path: Path
    place: str  # in the checkout
    size: int
    changed_ns: int


@dataclass(frozen=True)
class NamedPaths:
    """What a command names, besides the small files that are held as `File`s."""

    large: tuple[LargeFile, ...] = ()
    folders: tuple[str, ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()  # from a place as typed to the commit's own file
    moves: tuple[tuple[str, str], ...] = ()  # from a path as typed, which leads out of the checkout, to its place
    in_place: tuple[Path, ...] = ()  # read where they are, so a sandbox must show them
    fingerprint: str = ""  # of everything named, the small files too; empty if there is nothing


def find_named(
    commands: Sequence[Command],
    folder: Path,
    root: Path | None,
    environment: Mapping[str, str],
    known: Sequence[File] = (),
) -> tuple[tuple[File, ...], NamedPaths]:
    """`folder` is where the commands were typed, and `root` the user's working tree.

    `known` are the scripts that are run anyway. They come first among the files.
    """
    finder = _Finder(folder, root, list(known))
    finder.read(commands, typed=True)
    for file in finder.files:  # the list grows as scripts name others
        if is_shell_script(file):
            finder.read(every_command(decode(file.data), environment), typed=False)
    data = [(file.inside, hashlib.sha256(file.data).hexdigest()) for file in finder.files if not file.script]
    facts = [*data, *((one.place, one.size, one.changed_ns) for one in finder.large), *finder.noted]
    return tuple(finder.files), NamedPaths(
        large=tuple(finder.large),
        folders=tuple(finder.folders),
        aliases=tuple(finder.aliases.items()),
        moves=tuple(finder.moves.items()),
        in_place=tuple(finder.in_place),
        fingerprint=digest(facts) if facts else "",
    )


def is_shell_script(file: File) -> bool:
    return file.path.suffix in (".sh", ".bash") or bool(re.match(rb"#!.*\b(?:ba|da|z)?sh\b", file.data[:200]))


class _Finder:
    def __init__(self, folder: Path, root: Path | None, files: list[File]) -> None:
        self.folder, self.root, self.files = folder, root, files
        self.large: list[LargeFile] = []
        self.folders: list[str] = []
        self.aliases: dict[str, str] = {}
        self.moves: dict[str, str] = {}
        self.in_place: list[Path] = []
        self.noted: list[object] = []
        self._seen: set[str] = set()

    def read(self, commands: Sequence[Command], typed: bool) -> None:
        """We can reword a command that was `typed`, but not a script."""
        mentions = [mention for command in commands for mention in _mentions(command)]
        written = {os.path.normpath(name) for name, use in mentions if use == "write"}
        changed = written | {os.path.normpath(name) for name, use in mentions if use == "change"}
        for name, use in mentions:
            is_input = use in ("read", "setting") and os.path.normpath(name) not in written
            leads_out = name.startswith(("/", "~")) or os.path.normpath(name).split("/")[0] == ".."
            if leads_out and not typed:
                continue
            for match in self._matches(name) if is_input else ():
                is_output = use == "setting" or os.path.normpath(name) in changed
                self._add(match, may_be_output=is_output)
            if leads_out:
                self._move(re.sub(r"(?<=/)[^/]*[*?].*", "", name))

    def _path(self, name: str) -> Path:
        return self.folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises on ~nobody)

    def _matches(self, name: str) -> list[str]:
        # pathlib's own tests raise on a name that is too long, and its glob takes no absolute pattern.
        if os.path.isfile(self._path(name)) or os.path.isdir(self._path(name)):  # noqa: PTH112, PTH113
            return [name]
        is_pattern = re.fullmatch(r"[^\s*]*(?:/\*|\*\.\w)[^\s*]*", name)
        return sorted(glob.glob(name, root_dir=self.folder)) if is_pattern else []  # noqa: PTH207

    def _place(self, name: str) -> str | None:
        """Where the checkout has it. None for a file that is used where it is."""
        path = self._path(name)
        is_absolute = name.startswith(("/", "~"))
        if not is_absolute and os.path.normpath(name).split("/")[0] != "..":
            return os.path.normpath(name)
        if is_installed(path):
            return None
        inside = inside_of(path, self.root)
        return inside or (None if is_absolute else f"{_ELSEWHERE}{os.path.normpath(path)}")

    def _move(self, name: str) -> None:
        place = self._place(name)
        is_only_dots = not name.strip("./")  # as in `cd build && cmake ..`
        if place and not is_only_dots and (name[0] != "." or os.path.lexists(self._path(name))):
            self.moves[name.rstrip("/")] = place

    def _add(self, name: str, may_be_output: bool) -> None:
        path, place = self._path(name), self._place(name)
        if not name.strip("./~") or (place or name) in self._seen or is_installed(path):
            return
        if place is None:
            if not may_be_output and not _OF_THE_SYSTEM.match(str(path)):
                self._seen.add(name)
                self._note(path)
            return
        self._seen.add(place)
        if is_tracked(self.root, path):
            if place != inside_of(path, self.root):
                self.aliases[place] = str(inside_of(path, self.root))
        elif is_built(path, self.root) or os.path.lexists(path / ".git"):
            return
        elif path.is_dir():
            self._add_folder(path, place)
        elif path.stat().st_size > LARGEST_SNAPSHOT:
            self.large.append(_large(path, place))
        else:
            self._add_file(path, place)

    def _add_file(self, path: Path, place: str | None) -> None:
        first = replace(snapshot(path, self.root), script=is_script(path), replaces=False)
        for file in with_companions([first], self.root):
            inside = place and str(Path(place).parent / file.path.relative_to(path.parent))
            if not any((one.path, one.inside) == (file.path, inside) for one in self.files):
                self.files.append(replace(file, inside=inside))

    def _add_folder(self, path: Path, place: str) -> None:
        files = _files_in(path)
        if len(files) > MOST_FILES:
            raise Mistake(
                f"{path} has more than {MOST_FILES:,} files, too many to copy into each checkout. "
                "Name the part that you need, or move it out of the clone and give its absolute path."
            )
        self.folders.append(place)
        is_in_clone = inside_of(path, self.root) is not None
        for file in files:
            if not (is_in_clone and file.suffix in COMPILED):
                self.large.append(_large(file, str(place / file.relative_to(path))))

    def _note(self, path: Path) -> None:
        ever_changing = (self.folder, Path.home(), Path(tempfile.gettempdir()))
        if any(other.is_relative_to(path) for other in ever_changing):
            return
        self.in_place.append(path)
        if path.is_dir():
            found = [_large(file, "") for file in _files_in(path)]
            self.noted.append([(str(one.path), one.size, one.changed_ns) for one in found])
        elif path.stat().st_size > LARGEST_SNAPSHOT or not os.access(path, os.R_OK):
            self.noted.append((str(path), path.stat().st_size, path.stat().st_mtime_ns))
        elif is_script(path):
            self._add_file(path, None)
        else:
            self.noted.append((str(path), hashlib.sha256(path.read_bytes()).hexdigest()))


def _mentions(command: Command) -> Iterator[tuple[str, str]]:
    """Each text that may be a path, and its use: `read`, `write`, `change`, or `setting` for a variable's folder."""
    yield from ((name, "read") for name in command.reads if name)
    yield from ((name, "write") for name in command.writes if name)
    script = command.script  # its own commands are read by themselves
    words = [word.text for word in command.words if word != script]
    program = next((word for word in words if word != "env" and not ASSIGNMENT.fullmatch(word)), "")
    assigned = {word.text for word in command.assignments}
    for before, word in zip(["", *words], words, strict=False):
        if "/" not in word and (word == program or (program in _TAKE_TARGETS and word.isidentifier())):
            continue
        use = "read"
        is_destination = program in ("cp", "mv", "ln") and word == words[-1]
        if program == "tee" or any(map(_OUTPUT_OPTION.fullmatch, (before, word.partition("=")[0]))):
            use = "write"
        elif program in _ONLY_CHANGE or is_destination or re.search(r"(?:^|=)[/~].*\.(?:log|out)$", word):
            use = "change"
        elif word in assigned and re.match(r"\w*(?:HOME|PATH|ROOT|DIR|CACHE)=", word):
            use = "setting"
        yield from ((name, use) for name in _names_in(word) if name and "\0" not in name and len(name) < 1000)


def _names_in(word: str) -> list[str]:
    """As in `--x=file`, `-d @file`, `-F f=@file;type=x`, `a,b`, `file::test` and `{"model": "./draft"}`."""
    names = [word, *re.split(r"[=@,;]|::", word)]
    if word.rstrip().endswith("}"):
        names += re.findall(r'"([^"\\\s]*[./][^"\\\s]*)"', word)
    return list(dict.fromkeys(names))


def _files_in(folder: Path) -> list[Path]:
    """Through links too, as in Hugging Face's cache. It stops soon after MOST_FILES."""
    files: list[Path] = []
    home = Home.default()
    visited = {folder.resolve(), home.state, home.cache}  # ours change with every run
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        wanted = sorted(name for name in subfolders if name not in (".git", "__pycache__", ".cache"))
        subfolders.clear()
        for name in wanted:
            real = Path(parent, name).resolve()
            if real not in visited and not folder.resolve().is_relative_to(real):
                visited.add(real)
                subfolders.append(name)
        files += [Path(parent, name) for name in sorted(names) if os.path.isfile(Path(parent, name))]  # noqa: PTH113
        if len(files) > MOST_FILES:
            break
    return files


def _large(path: Path, place: str) -> LargeFile:
    status = path.stat()
    return LargeFile(path, place, status.st_size, status.st_mtime_ns)
