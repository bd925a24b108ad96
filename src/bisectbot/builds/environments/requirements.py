"""What each commit of a range requires, read from git without a checkout."""

import functools
import posixpath
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ...history.contents import Parents, fingerprints
from ...history.repository import Repository
from ...text import digest
from .lines import applies, name_of, option_values, plain_lines
from .projects import PROJECT_FILES, PythonProject, Read, read_project

_LOCAL_FOLDER = re.compile(r"(?:(?:-e|--editable)[ =]\s*)?(?:file:(?!//))?(\.[\w./-]*?)/?(\[.*\])?")


@dataclass(eq=False)
class Requirements:
    """Of one commit."""

    read: Read = field(repr=False)
    files: list[str] = field(default_factory=list)
    lines: set[str] = field(default_factory=set)  # without comments, includes or order
    constraints: set[str] = field(default_factory=set)
    projects: list[PythonProject] = field(default_factory=list)  # in the checkout
    extras: dict[str, list[str]] = field(default_factory=dict)  # those asked for, by the project's folder
    unreadable: str | None = None  # why

    def add(self, path: str, into: set[str] | None = None) -> None:
        """A requirements file with its includes, or a project's file, which may have extras: pyproject.toml[test]."""
        path, extras = split_extras(path)
        folder, name = posixpath.split(path)
        if name in PROJECT_FILES or path == ".":
            self._add_project(folder or ".", extras)
        elif path not in self.files and not path.startswith(("..", "/")) and (text := self.read(path)) is not None:
            self.files.append(path)
            for line in plain_lines(text):
                self._add_line(line, folder, self.lines if into is None else into)

    def fill_in(self, lines: Iterable[str]) -> None:
        """Add those whose package isn't named yet."""
        named = {name_of(line) for line in self.lines if applies(line)}
        self.lines |= {line for line in lines if line.startswith("-") or name_of(line) not in named}

    def _add_line(self, line: str, folder: str, into: set[str]) -> None:
        for spellings, theirs in ((("-r", "--requirement"), into), (("-c", "--constraint"), self.constraints)):
            for included in option_values([line], *spellings):
                if "://" not in included:
                    self.add(posixpath.normpath(posixpath.join(folder, included)), theirs)
                    return
        if local := _LOCAL_FOLDER.fullmatch(line):  # pip is run from the checkout's top, so this is relative to that
            self._add_project(posixpath.normpath(local[1]), split_extras(line)[1])
        else:
            into.add(re.sub(r"^(-e|--editable)[ =]\s*", "", line))

    def _add_project(self, folder: str, extras: Sequence[str]) -> None:
        if folder.startswith("..") or not (project := read_project(self.read, folder)):
            return
        if folder not in self.extras:
            self.projects.append(project)
            paths = (posixpath.normpath(f"{folder}/{name}") for name in PROJECT_FILES)
            self.files += [path for path in paths if self.read(path) is not None]
        self.extras[folder] = [*self.extras.get(folder, ()), *extras]
        self.lines |= {
            *project.metadata.lines(extras),
            *(line for name in extras for line in project.groups.get(name, ())),
        }

    @property
    def computed(self) -> list[PythonProject]:
        """The projects whose dependencies only their build backend knows."""
        return [
            project
            for project in self.projects
            if project.metadata.dependencies is None
            or (project.metadata.extras is None and set(self.extras[project.folder]) - project.groups.keys())
        ]

    @property
    def torch(self) -> str | None:
        """The pinned release, if there is one."""
        lines = (line for line in sorted(self.lines) if name_of(line) == "torch" and applies(line))
        return next((pin[1] for line in lines if (pin := re.search(r"==\s*([^\s;,]+)", line))), None)

    def key(self, pins: Sequence[str]) -> str:
        """Commits with the same key share an environment. Its stored record is found by this."""
        pythons = [project.metadata.requires_python for project in self.projects]
        sources = [self.extras, *map(self.read, self.files)] if self.computed else []
        more = [sorted(self.constraints), pythons, sources, self.unreadable]
        return digest(tuple(sorted(self.lines)), sorted(pins), *(more if any(more) else ()))

    def changed(self, repository: Repository, commit: str) -> datetime:
        time = repository.git("log", "-1", "--format=%ct", commit, *(("--", *self.files) if self.files else ()))
        return datetime.fromtimestamp(int(time), UTC)


def split_extras(text: str) -> tuple[str, list[str]]:
    path, _, extras = text.removesuffix("]").partition("[") if text.endswith("]") else (text, "", "")
    return path.strip(), [extra.strip() for extra in extras.split(",") if extra.strip()]


class RequirementsReader:
    """Jobs call this from their own threads."""

    def __init__(self, repository: Repository, fill: Callable[[Requirements], None]) -> None:
        """`fill` adds the files that make a commit's environment."""
        self._repository, self._fill = repository, fill
        self._lock = threading.Lock()
        self._paths: set[str] = set()  # every file that some commit has looked for
        self._known: dict[str, Requirements] = {}

    def at(self, commit: str) -> Requirements:
        return self.at_each({commit: ()})[commit]

    def at_each(self, commits: Parents) -> dict[str, Requirements]:
        """Commits that agree on all of these files get the same object."""
        with self._lock:
            if not self._known.keys() >= commits.keys():
                self._assemble([next(iter(commits)), next(reversed(list(commits)))])  # most paths show at the ends
                while not self._read(commits):
                    pass
            return {sha: self._known[sha] for sha in commits}

    def _read(self, commits: Parents) -> bool:
        """False if more files turned out to matter than the commits were compared by."""
        paths = sorted(self._paths)
        contents = fingerprints(self._repository, commits, paths)
        examples = {fingerprint: sha for sha, fingerprint in contents.items()}
        found = self._assemble(list(examples.values()))
        if len(paths) < len(self._paths):
            return False
        self._known |= {sha: found[examples[contents[sha]]] for sha in commits}
        return True

    def _assemble(self, commits: Sequence[str]) -> dict[str, Requirements]:
        """With one run of git for each level of includes."""
        texts: dict[tuple[str, str], str | None] = {}

        def read(sha: str, path: str) -> str | None:
            self._paths.add(path)
            return texts.get((sha, path))

        while True:
            wanted = [(sha, path) for sha in commits for path in self._paths if (sha, path) not in texts]
            texts |= zip(wanted, self._repository.read(wanted), strict=True)
            count, found = len(self._paths), {sha: Requirements(functools.partial(read, sha)) for sha in commits}
            for requirements in found.values():
                try:
                    self._fill(requirements)
                except (ValueError, TypeError, AttributeError, KeyError) as error:  # a file can hold anything
                    requirements.unreadable = f"its requirements can't be read: {error}"
            if count == len(self._paths):
                return found
