"""`--test-from REV`: every commit runs that revision's test files, with the helpers that they need.

A helper is a file in the folder of tests. All else is code under test, and stays each commit's own.
"""

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

from ..errors import Mistake
from ..history.git import git_bytes
from ..history.pull_requests import Revision
from ..history.repository import Repository, commit_id
from ..history.trees import Tree, is_test_file, joined
from ..model.request import Workload
from ..system.shell import every_command
from ..text import size
from ..userfiles.snapshots import MAX_BYTES, File
from .probe import PYTHON, Probe

_TEST_FOLDERS = ("tests", "test", "testing")


def probe_from(workload: Workload, revision: Revision, repository: Repository, ends: Sequence[str]) -> Probe:
    """Without a probe or a command, it runs the test files that the revision changes."""
    tree = Tree(repository, revision.commit)
    if workload.probe:
        name, separator, test = workload.probe.partition("::")
        paths = _tests_named([name], [".", "tests"], tree)
        if len(paths) != 1:
            raise Mistake(f"--test-from: {revision.text} has no test file '{name}'. For several, give `-- pytest ...`.")
        files = with_helpers(paths, tree, ends)
        return Probe(workload.probe, (PYTHON, files[0]), files, None, separator + test)
    if workload.command:
        words = list(workload.command)
        texts = [word for command in every_command(shlex.join(words)) for word in command.texts]
        folders = [word for before, word in pairwise(texts) if before in ("cd", "-C")]
        paths = _tests_named([word for word in texts if word not in folders], folders or ["."], tree)
        if not paths:
            raise Mistake(f"--test-from: the command names no test file that {revision.text} has.")
    else:
        base = revision.base or repository.commit_id(f"{revision.commit}^")
        changed = repository.changed_files(base, revision.commit) if base else sorted(tree.files)
        paths = [path for path in changed if is_test_file(path) and path in tree.files]
        if not paths:
            raise Mistake(f"--test-from: {revision.text} changes no test file. Name one with --probe.")
        words = ["pytest", *paths]
    typed = ["env", *words] if re.match(r"[A-Z_][A-Z\d_]*=", words[0]) else words
    return Probe(shlex.join(words), tuple(typed), with_helpers(paths, tree, ends))


def with_its_package(probe: Probe, repository: Repository, ends: Sequence[str]) -> Probe:
    """A test from the working tree gets those of its tracked helpers that an older commit lacks."""
    path = probe.files[0].inside if probe.pytest_id is not None and probe.files else None
    head = commit_id(repository.local, "HEAD") if path and ends and repository.local else None
    if not path or not head:
        return probe
    repository.keep(head)
    tree = Tree(repository, head)
    if path not in tree.files:
        return probe
    oldest, known = Tree(repository, ends[0]), {file.inside for file in probe.files}
    lacking = [file for file in with_helpers([path], tree, ends) if file.inside not in known | oldest.files]
    return replace(probe, files=(*probe.files, *(replace(file, replaces=False) for file in lacking)))


def with_helpers(tests: Sequence[str], tree: Tree, ends: Sequence[str]) -> tuple[File, ...]:
    """The tests come first. `ends` are commits that will run them."""
    others = [Tree(tree.repository, commit) for commit in ends if commit != tree.commit]
    chosen = _needed_by(tests, tree, others)
    fallbacks: list[str] = []  # for the commits that have no file of that name
    # The nearest first, since its fixtures may ask for those of the ones above.
    for conftest in sorted(_above(tests, "conftest.py", tree), key=len, reverse=True):
        fixtures = _fixtures(_parsed(tree, conftest))
        used = _used(fixtures, [_parsed(tree, path) for path in chosen if path != conftest])
        theirs = [_fixtures(_parsed(other, conftest)) for other in others]
        # A newer conftest.py often imports what older commits lack, so theirs stays if it will do.
        if any(name not in own or ast.dump(own[name]) != ast.dump(fixtures[name]) for name in used for own in theirs):
            chosen = _needed_by([*chosen, conftest], tree, others)
        elif used or re.search(r"autouse|def pytest_", tree.read(conftest)[0]):
            fallbacks += _needed_by([conftest], tree, others)
    fallbacks += [path for path in _above([*chosen, *fallbacks], "__init__.py", tree) if _test_folder(path)]
    files, room = [], MAX_BYTES
    for path in dict.fromkeys([*chosen, *fallbacks]):
        data = git_bytes(tree.repository.path, "cat-file", "blob", f"{tree.commit}:{path}")
        room -= len(data)
        if room < 0:
            raise Mistake(f"--test-from: the tests and their helpers are larger than the limit of {size(MAX_BYTES)}.")
        file = File(Path("/", path), data, path, script=path.endswith(".py"))
        files.append(replace(file, replaces=path in chosen))
    return tuple(files)


def _tests_named(words: Sequence[str], folders: Sequence[str], tree: Tree) -> list[str]:
    found: list[str] = []
    for word in words:
        paths = (joined(folder, word.partition("::")[0]) for folder in folders)
        path = next(filter(tree.has, paths), None) if word and not word.startswith("-") else None
        if path in tree.folders:
            found += filter(is_test_file, tree.under(path))
        elif path and (is_test_file(path) or _test_folder(path)):
            found.append(path)
    return list(dict.fromkeys(found))


def _test_folder(path: str) -> str | None:
    parts = PurePosixPath(path).parts[:-1]
    depth = next((index for index, part in enumerate(parts) if part in _TEST_FOLDERS), None)
    return None if depth is None else "/".join(parts[: depth + 1])


def _above(paths: Sequence[str], name: str, tree: Tree) -> list[str]:
    beside = (joined(str(folder), name) for path in paths for folder in PurePosixPath(path).parents)
    return [path for path in dict.fromkeys(beside) if path in tree.files]


def _needed_by(first: Sequence[str], tree: Tree, others: Sequence[Tree]) -> list[str]:
    """These files, and the helpers that they import or name."""
    paths = list(first)
    for path in paths:  # the list grows
        for named in _named_in(path, tree):
            # Where tests lie beside the code, only a file that came with them can be told from it.
            is_new = not _test_folder(path) and not any(named in other.files for other in others)
            if named not in paths and (_test_folder(named) or (is_new and others)):
                paths.append(named)
    return paths


def _named_in(path: str, tree: Tree) -> Iterator[str]:
    folders = [str(folder) for folder in PurePosixPath(path).parents]
    texts = set()
    for node in ast.walk(_parsed(tree, path)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, folders, tree)
        elif isinstance(node, ast.ImportFrom):
            roots = folders[node.level - 1 : node.level] if node.level else folders
            for alias in node.names:
                yield from _module_files(f"{node.module or ''}.{alias.name}", roots, tree)
            yield from (joined(root, "__init__.py") for root in roots[: node.level] if _is_package(root, node, tree))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and 0 < len(node.value) < 200:
            texts.add(node.value)
    if texts and (top := _test_folder(path)):
        yield from _data_files(texts, folders, top, tree)


def _is_package(folder: str, node: ast.ImportFrom, tree: Tree) -> bool:
    return not node.module and joined(folder, "__init__.py") in tree.files


def _module_files(name: str, roots: Sequence[str], tree: Tree) -> Iterator[str]:
    parts = [part for part in name.split(".") if part]
    for root in roots:
        for count in range(1, len(parts) + 1):
            stem = joined(root, "/".join(parts[:count]))
            yield from (path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in tree.files)


def _data_files(texts: set[str], folders: Sequence[str], top: str, tree: Tree) -> Iterator[str]:
    """Those whose path or name is one of the texts, or that lie in a folder beside the file which one names."""
    named = {joined(folder, text) for text in texts for folder in folders}
    beside = {joined(folders[0], text) for text in texts} - {folders[0]}
    for path in tree.under(top):
        is_below = path.startswith(f"{folders[0]}/")
        by_name = is_below and posixpath.basename(path) in texts
        by_folder = is_below and not path.endswith(".py") and posixpath.dirname(path) in beside
        if (path in named or by_name or by_folder) and not path.endswith("conftest.py"):
            yield path


def _parsed(tree: Tree, path: str) -> ast.Module:
    if path.endswith(".py") and path in tree.files:
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            return ast.parse(tree.read(path)[0].removeprefix("\ufeff"))
    return ast.Module([], [])


def _fixtures(module: ast.Module) -> dict[str, ast.AST]:
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    return {one.name: one for one in functions if any("fixture" in ast.unparse(mark) for mark in one.decorator_list)}


def _used(fixtures: dict[str, ast.AST], users: Sequence[ast.AST]) -> set[str]:
    """A fixture is asked for as an argument, or by its name in quotes."""
    used: set[str] = set()
    waiting = list(users)
    for user in waiting:  # the list grows
        for node in ast.walk(user):
            name = node.arg if isinstance(node, ast.arg) else node.value if isinstance(node, ast.Constant) else None
            if isinstance(name, str) and name in fixtures and name not in used:
                used.add(name)
                waiting.append(fixtures[name])
    return used
