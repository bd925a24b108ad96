"""The files of one commit, read without a checkout."""

import posixpath
from functools import cached_property

from .git import git_paths
from .repository import Repository


class Tree:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self.files = frozenset(git_paths(repository.path, "ls-tree", "-r", "-z", "--name-only", commit))
        self._texts: dict[str, str] = {}

    @cached_property
    def folders(self) -> frozenset[str]:
        found = {"."}
        for path in self.files:
            while (path := posixpath.dirname(path)) and path not in found:
                found.add(path)
        return frozenset(found)

    def has(self, path: str) -> bool:
        return path in self.files or path in self.folders

    def under(self, folder: str) -> list[str]:
        return sorted(path for path in self.files if folder == "." or path.startswith(f"{folder}/"))

    def read(self, *paths: str) -> list[str]:
        new = [path for path in paths if path not in self._texts]
        if new:
            texts = self.repository.read([(self.commit, path) for path in new])
            self._texts |= {path: text or "" for path, text in zip(new, texts, strict=True)}
        return [self._texts[path] for path in paths]


def joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def is_test_file(path: str) -> bool:
    name = posixpath.basename(path)
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))
