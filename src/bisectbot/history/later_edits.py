"""What became of one commit's files and lines by another commit."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from . import hunks
from .git import git, git_bytes, git_paths

_RANGES = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_DIFF = ("diff-tree", "-p", "-U0", "-M", "-l0", "--histogram", "--ignore-submodules=none")
_CONTEXT = 3  # lines on each side that tell two copies of a block apart


@dataclass(frozen=True)
class Edit:
    """Lines of one file that give way to lines of another. Both are counted from 0."""

    old: range
    new: range


@dataclass(frozen=True)
class Place:
    path: str
    lines: range


def edit_of(hunk: hunks.Hunk) -> Edit | None:
    """Of a hunk that has no context. None if it has no lines."""
    found = _RANGES.match(hunk.body)
    if not found:
        return None
    old_start, old_count, new_start, new_count = (int(number or 1) for number in found.groups())
    return Edit(_lines(old_start, old_count), _lines(new_start, new_count))


def _lines(start: int, count: int) -> range:
    first = start - 1 if count else start  # git names the line before an empty range
    return range(first, first + count)


def bare_hunks(folder: Path, old: str, new: str) -> list[hunks.Hunk]:
    return hunks.parse(git_bytes(folder, *_DIFF, old, new))


class Snapshot:
    """A commit's files."""

    def __init__(self, folder: Path, commit: str) -> None:
        self._folder = folder
        self._texts: dict[str, list[bytes]] = {}
        self.entries: dict[str, str] = {}  # "MODE OBJECT", by path
        for row in git_paths(folder, "ls-tree", "-r", "-z", commit):
            about, _, path = row.partition("\t")
            mode, _, name = about.split()
            self.entries[path] = f"{mode} {name}"

    def is_file(self, path: str) -> bool:
        return self.entries.get(path, "").startswith("100")

    def blob(self, path: str) -> str:
        return self.entries[path].split()[1]

    def lines(self, path: str) -> list[bytes]:
        if path not in self._texts:
            text = b""
            if self.is_file(path):
                text = git_bytes(self._folder, "cat-file", "blob", self.blob(path))
            self._texts[path] = re.findall(rb"[^\n]*\n|[^\n]+", text)
        return self._texts[path]


@functools.lru_cache(maxsize=8)
def snapshot(folder: Path, commit: str) -> Snapshot:
    return Snapshot(folder, commit)


class LaterEdits:
    def __init__(self, folder: Path, old: str, onto: str) -> None:
        self._folder, self._span = folder, f"{old}...{onto}"
        self.before, self.after = snapshot(folder, old), snapshot(folder, onto)
        self._hunks = bare_hunks(folder, old, onto)
        self._renamed = {hunk.old_path: hunk.path for hunk in self._hunks}
        self._edits: dict[str, list[Edit]] = defaultdict(list)
        for hunk in self._hunks:
            if edit := edit_of(hunk):
                self._edits[hunk.old_path].append(edit)
        self.line_numbers = functools.cache(self._line_numbers)
        self._editors = functools.cache(self._find_editors)

    def path(self, old_path: str) -> str:
        return self._renamed.get(old_path, old_path)

    def _line_numbers(self, path: str) -> dict[int, int]:
        """The new number of each line that nothing has touched. -1 and the count stand for the file's edges."""
        if not self.after.is_file(self.path(path)):
            return {}
        if not self._edits[path] and self.before.blob(path) != self.after.blob(self.path(path)):
            return {}  # it has become binary
        numbers: dict[int, int] = {}
        old = new = -1
        for edit in self._edits[path]:
            numbers |= {line: line - old + new for line in range(old, edit.old.start)}
            old, new = edit.old.stop, edit.new.stop
        count = len(self.before.lines(path))
        return numbers | {line: line - old + new for line in range(old, count + 1)}

    def moved_to(self, path: str, lines: range) -> Place | None:
        """Where these lines stand now, whatever their indentation, if a later commit moved them."""
        text = stripped(self.before.lines(path))
        block = text[lines.start : lines.stop]
        key = max(block, key=len, default=b"")
        if not re.search(rb"\w", key):
            return None
        scores: dict[Place, int] = {}
        for target, number in self._added.get(key.decode(errors="replace"), ()):
            start = number - block.index(key)
            there = stripped(self.after.lines(target))
            # A copy that another commit wrote is not this one.
            if there[max(start, 0) : start + len(block)] == block and self._share_a_commit(path, target):
                place = Place(target, range(start, start + len(block)))
                scores[place] = _alike_around(text, lines, there, place.lines)
        top = max(scores.values(), default=0)
        best = [place for place, score in scores.items() if score == top]
        stands_out = top > 0 or text.count(key) == 1
        return best[0] if len(best) == 1 and stands_out else None

    def carries_on(self, path: str, words: set[bytes]) -> bool:
        """Whether a later edit of the file wrote one of these words again, there or in another file."""
        for line, places in self._added.items():
            if words & words_of([line.encode()]) and any(self._share_a_commit(path, target) for target, _ in places):
                return True
        return False

    @functools.cached_property
    def _added(self) -> dict[str, list[tuple[str, int]]]:
        places = defaultdict(list)
        for hunk in self._hunks:
            for number, line in hunk.changed("+").items():
                places[line.strip()].append((hunk.path, number - 1))
        return places

    def _share_a_commit(self, path: str, target: str) -> bool:
        return target == self.path(path) or bool(self._editors(path) & self._editors(target))

    def _find_editors(self, path: str) -> set[str]:
        return set(git(self._folder, "rev-list", self._span, "--", f":(literal){path}").split())


@functools.lru_cache(maxsize=4)
def later_edits(folder: Path, old: str, onto: str) -> LaterEdits:
    return LaterEdits(folder, old, onto)


def words_of(lines: list[bytes]) -> set[bytes]:
    return set(re.findall(rb"[A-Za-z_]{2,}", b" ".join(lines)))


def stripped(lines: list[bytes]) -> list[bytes]:
    return [line.strip() for line in lines]


def _alike_around(text: list[bytes], lines: range, other: list[bytes], others: range) -> int:
    before = zip(reversed(text[: lines.start][-_CONTEXT:]), reversed(other[: others.start]), strict=False)
    after = zip(text[lines.stop :][:_CONTEXT], other[others.stop :], strict=False)
    return sum(bool(one) and one == another for one, another in (*before, *after))
