"""Which hunks of Python need which, guessed from the names that they define, import and use.

Most subsets of a large commit can't even be imported. The guess only saves runs: what is reported was tested.
"""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ..history.hunks import Hunk
from ..history.repository import Repository

Needs = Mapping[Hunk, set[Hunk]]
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_LARGEST_FILE = 1_000_000  # characters; a larger one is generated, and slow to parse


def parsed(text: str) -> ast.Module:
    """Empty for a file that this Python can't read."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text if len(text) <= _LARGEST_FILE else "")
    return ast.parse("")


class _Module:
    """One side of a changed file. Each name comes with the hunk that changes its line, if one does."""

    def __init__(self, path: str, text: str, hunks: Sequence[Hunk], sign: str) -> None:
        self.name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".").removeprefix("src.")
        self._package = (self.name if path.endswith("/__init__.py") else self.name.rpartition(".")[0]).split(".")
        self._hunk_at = {line: hunk for hunk in hunks for line in hunk.changed(sign)}
        self.globals: dict[str, Hunk | None] = {}
        self.members: dict[str, Hunk | None] = {}  # attributes, methods and parameters
        self.used_globals: list[tuple[str, Hunk]] = []
        self.used_members: list[tuple[str, Hunk]] = []
        self.imports: list[tuple[str, str, Hunk | None]] = []  # the module, and the name taken from it
        with suppress(RecursionError):
            self._visit(parsed(text), None)

    def _visit(self, node: ast.AST, scope: ast.AST | None) -> None:
        hunk = self._hunk_at.get(getattr(node, "end_lineno" if isinstance(node, ast.Attribute) else "lineno", 0))
        defined = self.globals if scope is None else self.members if isinstance(scope, ast.ClassDef) else {}
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                defined.setdefault(name, hunk)
            case ast.arg(name) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                self.members.setdefault(name, hunk)
            case ast.Name(name) if hunk:
                self.used_globals.append((name, hunk))
            case ast.Attribute(_, name) | ast.keyword(str(name)) if hunk:
                self.used_members.append((name, hunk))
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    own = self._hunk_at.get(alias.lineno) or hunk
                    defined.setdefault(alias.asname or alias.name.partition(".")[0], own)
                    self.imports.append((*self._imported(node, alias.name), own))
        for child in ast.iter_child_nodes(node):
            self._visit(child, node if isinstance(node, _DEFINITIONS) else scope)

    def _imported(self, node: ast.Import | ast.ImportFrom, name: str) -> tuple[str, str]:
        if isinstance(node, ast.Import):
            return name, ""
        package = self._package[: len(self._package) + 1 - node.level] if node.level else []
        return ".".join(filter(None, [*package, node.module])), name


def needs_among(repository: Repository, old: str, new: str, hunks: Sequence[Hunk]) -> Needs:
    files = defaultdict(list)
    for hunk in hunks:
        if hunk.path.endswith(".py") and (hunk.path + hunk.old_path).isprintable():
            files[hunk.old_path, hunk.path].append(hunk)
    sides = []
    for commit, sign, side in ((old, "-", 0), (new, "+", 1)):
        texts = repository.read([(commit, paths[side]) for paths in files])
        sides.append(
            [
                None if text is None else _Module(paths[side], text, own, sign)
                for (paths, own), text in zip(files.items(), texts, strict=True)
            ]
        )
    firsts, (before, after) = [own[0] for own in files.values()], sides
    needs = defaultdict(set)
    for user, definer in _uses(after, before, firsts):
        needs[user].add(definer)
    for user, definer in _uses(before, after, firsts):  # a name may go only once its uses have
        needs[definer].add(user)
    return needs


def with_needs(hunks: Iterable[Hunk], needs: Needs) -> frozenset[Hunk]:
    pending = list(closed := set(hunks))
    for hunk in pending:
        pending += (new := needs.get(hunk, set()) - closed)
        closed |= new
    return frozenset(closed)


def _uses(
    side: Sequence[_Module | None], other_side: Sequence[_Module | None], firsts: Sequence[Hunk]
) -> Iterator[tuple[Hunk, Hunk]]:
    """Each hunk that uses a name which the other side lacks, with the hunk that defines the name."""
    definers: dict[tuple[str, str], Hunk | None] = {}  # by module and name; the module itself has the empty name
    members: dict[tuple[str, str], Hunk | None] = {}
    for module, other, first in zip(side, other_side, firsts, strict=True):
        if module and other and module.name == other.name:
            definers |= {(module.name, name): module.globals[name] for name in module.globals.keys() - other.globals}
            members |= {(module.name, name): module.members[name] for name in module.members.keys() - other.members}
        elif module:  # a file's first hunk creates, deletes or renames it
            definers[module.name, ""] = first
    for module in filter(None, side):
        found = [(hunk, definers.get((module.name, name))) for name, hunk in module.used_globals]
        in_sight = {module.name}
        for source, name, importer in module.imports:
            in_sight |= {source, f"{source}.{name}"}
            parts = f"{source}.{name}".split(".")
            wanted = [(source, name), *((".".join(parts[:count]), "") for count in range(1, len(parts) + 1))]
            found += [(importer, definers.get(key)) for key in wanted if importer]
        for name, hunk in set(module.used_members):
            found += [(hunk, members.get((source, name)) or definers.get((source, name))) for source in in_sight]
        yield from ((user, definer) for user, definer in found if definer and definer != user)
