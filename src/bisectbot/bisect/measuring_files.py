"""Which of a commit's changes may be to the measuring stick, and not to what is measured."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from ..history.repository import Repository
from ..history.trees import Tree, is_test_file
from ..probe.probe import Probe
from ..text import decode
from ..userfiles.named import is_shell_script
from ..userfiles.whose import SCRIPTS

_KINDS = {
    "test": re.compile(r"(?<![a-z])(?:conf|unit|py|c)?test(?:s|ing|data)?(?![a-z])", re.I),
    "benchmark": re.compile(r"(?<![a-z])(?:micro)?bench(?:es|marks?|marking)?(?![a-z])", re.I),
}
_PATH = re.compile(r"[\w./-]+")
_MOST_WRAPPERS = 20


def only_measures(path: str) -> bool:
    """By its name. Any other file that a command names may be the product itself."""
    return bool(_kinds_in(path))


def rewritten(repository: Repository, paths: Sequence[str], commits: tuple[str, str, str]) -> dict[str, bool]:
    """Those in which the last commit rewrites what changed between the first two.

    Each comes with whether it plainly takes that back: it restores old lines, or only deletes.
    """
    texts = repository.read([(commit, path) for path in paths for commit in commits])
    found = {}
    for index, path in enumerate(paths):
        old, parent, own = (_lines(text) for text in texts[3 * index : 3 * index + 3])
        restored = (own - parent) & (old - parent)
        dropped = (parent - own) & (parent - old)
        if restored or dropped:
            found[path] = bool(restored) or not own - parent
    return found


def in_use(paths: Sequence[str], probe: Probe, tree: Tree, followed_test: str) -> list[str]:
    """Those that the probe or its wrappers name, and those of the kind that it runs, as in `make test`."""
    named, shell_text = _named(probe, tree)
    kinds = _kinds_in(shell_text) | {kind for path in named for kind in _kinds_in(path)}
    if probe.uses_pytest or followed_test:
        kinds.add("test")
    followed_file = PurePosixPath(followed_test.partition("::")[0])

    def is_used(path: str) -> bool:
        if is_test_file(path) and followed_file.suffix == ".py":
            return PurePosixPath(path).name == followed_file.name
        return path in named or bool(kinds & _kinds_in(path))

    return list(filter(is_used, paths))


def is_a_script(path: str) -> bool:
    return PurePosixPath(path).suffix in SCRIPTS


def _named(probe: Probe, tree: Tree) -> tuple[set[str], str]:
    """The tracked files that it names, and the text of its command and shell scripts."""
    command = " ".join(word for word in probe.words if isinstance(word, str))
    shell_texts = [command, *(decode(file.data) for file in probe.files if is_shell_script(file))]
    others = [decode(file.data) for file in probe.files if file.script]
    named = {path for text in others for path in _paths_in(text, tree)}
    wrappers: set[str] = set()
    for text in shell_texts:  # the list grows
        named |= _paths_in(text, tree)
        for path in sorted(named - wrappers):
            if PurePosixPath(path).suffix in (".sh", ".bash") and len(wrappers) < _MOST_WRAPPERS:
                wrappers.add(path)
                shell_texts += tree.read(path)
    return named, "\n".join(shell_texts)


def _paths_in(text: str, tree: Tree) -> set[str]:
    """A script may change its folder, so a file is known by its name where its path isn't given."""
    words = {word.removeprefix("./") for word in _PATH.findall(text)}
    words |= {f"{module.replace('.', '/')}.py" for module in re.findall(r"-m +([\w.]+)", text)}
    names = {PurePosixPath(word).name for word in words - tree.files if "." in word}
    return {path for path in tree.files if path in words or path.rpartition("/")[2] in names}


def _kinds_in(text: str) -> set[str]:
    return {kind for kind, pattern in _KINDS.items() if pattern.search(text)}


def _lines(text: str | None) -> Counter[str]:
    return Counter(line.strip() for line in (text or "").splitlines() if line.strip())
