"""Lay a change over a commit that git's own merge refuses.

It goes line by line, so an edit of a neighbouring line is no conflict. It follows renamed files,
and lines that were indented anew or moved, also to another file.
"""

import ast
import itertools
import re
import warnings
from collections import defaultdict
from dataclasses import dataclass

from .git import git_bytes
from .later_edits import Edit, Place, bare_hunks, edit_of, later_edits, snapshot, stripped, words_of
from .patches import with_entries
from .repository import Repository

_DECLARATION = re.compile(rb"\S|\s+(def |async def |class |@|import |from \S+ import |\w+: )")
_IMPORT = re.compile(rb"\s*(import |from \S+ import )")


@dataclass(frozen=True)
class Way:
    overwrite: bool = False  # where later work overlaps the change, that work is lost
    keep_names: bool = False  # no file, import or definition is removed, since later code may use it
    paths: frozenset[str] | None = None  # the files to change, if not all
    in_steps: bool = False  # by way of the commits that rewrite its lines; see steps.py


@dataclass(frozen=True)
class Transplant:
    commit: str  # the one that it was laid over, if nothing changed
    left_out: int = 0  # hunks that found no place
    overwritten: int = 0  # hunks that took the place of later work
    needless: int = 0  # hunks whose change was there already
    replaced: int = 0  # overwritten hunks, where later work had left none of the words that they take away


def transplant(repository: Repository, old: str, new: str, onto: str, subject: str, way: Way) -> Transplant:
    """`onto`, with as much of the change from `old` to `new` as `way` allows."""
    work = _worked_out(repository, old, new, onto, way)
    entries = work.finish()
    commit = with_entries(repository, onto, entries, subject) if entries else onto
    return Transplant(commit, work.left_out, work.overwritten, work.needless, work.replaced)


def without_later_work(repository: Repository, old: str, new: str, onto: str, subject: str, way: Way) -> str:
    """`onto` without the change, but as `old` has it wherever `transplant` overwrites later work."""
    work = _worked_out(repository, old, new, onto, way)
    work.only_take_away_later_work()
    entries = work.finish()
    return with_entries(repository, onto, entries, subject) if entries else onto


def _worked_out(repository: Repository, old: str, new: str, onto: str, way: Way) -> "_Work":
    work = _Work(repository, old, new, onto, way)
    hunks = bare_hunks(repository.path, old, new)
    for (path, new_path), own in itertools.groupby(hunks, lambda hunk: (hunk.old_path, hunk.path)):
        if way.paths is None or way.paths & {path, new_path}:
            work.change_file(path, new_path, list(filter(None, map(edit_of, own))))
    return work


class _Work:
    def __init__(self, repository: Repository, old: str, new: str, onto: str, way: Way) -> None:
        self._folder, self._way = repository.path, way
        self._later = later_edits(repository.path, old, onto)
        self._old, self._onto = self._later.before, self._later.after
        self._new = snapshot(repository.path, new)
        self._entries: dict[str, str | None] = {}
        self._renames: dict[str, str] = {}
        self._splices: dict[str, list[tuple[range, list[bytes]]]] = defaultdict(list)
        # What `old` had where later work is overwritten.
        self._old_entries: dict[str, str | None] = {}
        self._old_lines: list[tuple[Place, list[bytes]]] = []
        self.left_out = self.overwritten = self.needless = self.replaced = 0

    def only_take_away_later_work(self) -> None:
        self._entries, self._renames = self._old_entries, {}
        self._splices.clear()
        for place, lines in self._old_lines:
            self._overwrite(place, lines)

    def change_file(self, path: str, new_path: str, edits: list[Edit]) -> None:
        target = self._later.path(path)
        is_removal = new_path not in self._new.entries
        if is_removal and self._way.keep_names:
            return
        if is_removal and target not in self._onto.entries and edits and self._old.is_file(path):
            self._change_lines(path, new_path, edits)  # its lines may live on in another file
        elif self._old.is_file(path) and self._new.is_file(new_path) and (edits or path != new_path):
            self._change_lines(path, new_path, edits)
            if not edits and self._old.blob(path) != self._new.blob(new_path):
                self.left_out += 1  # a binary file that was both renamed and changed
            if path != new_path and target in self._onto.entries:
                self._renames[target] = new_path
        else:
            self._change_entry(target, self._old.entries.get(path), self._new.entries.get(new_path))

    def _change_entry(self, target: str, old: str | None, new: str | None) -> None:
        now = self._onto.entries.get(target)
        if now not in (old, new) or (new and not now and self._is_in_the_way(target)):
            if not self._way.overwrite:
                self.left_out += 1
                return
            self.overwritten += 1
            if now != old:
                self._old_entries[target] = old
        if now == new:
            self.needless += 1
        else:
            self._entries[target] = new

    def _is_in_the_way(self, path: str) -> bool:
        """Whether a folder has the file's name, or a file has the name of one of its folders."""
        return any(own.startswith(f"{path}/") or path.startswith(f"{own}/") for own in self._onto.entries)

    def _change_lines(self, path: str, new_path: str, edits: list[Edit]) -> None:
        old, new = self._old.lines(path), self._new.lines(new_path)
        numbers = self._later.line_numbers(path)
        edited = {line for edit in edits for line in edit.old}
        anchors = numbers.keys() - edited
        groups: dict[range | None, list[Edit]] = defaultdict(list)
        for edit in edits:
            groups[_between_anchors(edit.old, anchors) if numbers else None].append(edit)
        for around, own in groups.items():
            place = None
            if around is not None:
                lines = range(numbers[around.start - 1] + 1, numbers[around.stop])
                place = Place(self._later.path(path), lines)
            placeless = 0
            for edit in own:
                removed, added = old[edit.old.start : edit.old.stop], new[edit.new.start : edit.new.stop]
                if self._way.keep_names and path.endswith(".py") and _only_declare(removed, added):
                    added = removed + added
                if added != removed and not self._place(path, edit.old, added, place):
                    placeless += 1
            if placeless and self._way.overwrite and place and around is not None:
                first = own[0].new.start - (own[0].old.start - around.start)
                last = own[-1].new.stop + (around.stop - own[-1].old.stop)
                self._overwrite(place, new[first:last])
                self._old_lines.append((place, old[around.start : around.stop]))
                self.overwritten += placeless
                own_words = words_of(old[around.start : around.stop]) - words_of(new[first:last])
                if own_words and not self._survive(own_words, path, place):
                    self.replaced += placeless
            else:
                self.left_out += placeless

    def _survive(self, words: set[bytes], path: str, place: Place) -> bool:
        there = self._onto.lines(place.path)[place.lines.start : place.lines.stop]
        return bool(words & words_of(there)) or self._later.carries_on(path, words)

    def _place(self, path: str, lines: range, added: list[bytes], around: Place | None) -> bool:
        """Whether the edit has found its place, or was made already. `around` is what stands there now."""
        numbers, target = self._later.line_numbers(path), self._later.path(path)
        start = numbers.get(lines.start)
        if lines and start is not None and all(numbers.get(n) == start + n - lines.start for n in lines):
            self._splices[target].append((range(start, start + len(lines)), added))
            return True
        there = self._onto.lines(target)[around.lines.start : around.lines.stop] if around else []
        if added and _holds(there, added):
            self.needless += 1
            return True
        if not lines:
            return self._insert(path, lines.start, added)
        if moved := self._later.moved_to(path, lines):
            self._splices[moved.path].append((moved.lines, self._indented(added, path, lines, moved)))
            return True
        if added or there:
            return False
        self.needless += 1
        return True

    def _insert(self, path: str, at: int, added: list[bytes]) -> bool:
        numbers = self._later.line_numbers(path)
        start = numbers[at - 1] + 1 if at - 1 in numbers else numbers.get(at)
        if start is not None:
            self._splices[self._later.path(path)].append((range(start, start), added))
            return True
        for neighbour in (range(max(at - 1, 0), at), range(at, at + 1)):
            if moved := self._later.moved_to(path, neighbour):
                start = moved.lines.stop if neighbour.start < at else moved.lines.start
                lines = self._indented(added, path, neighbour, moved)
                self._splices[moved.path].append((range(start, start), lines))
                return True
        return False

    def _overwrite(self, place: Place, lines: list[bytes]) -> None:
        start, stop = place.lines.start, place.lines.stop
        outside = [one for one in self._splices[place.path] if one[0].start < start or one[0].stop > stop]
        self._splices[place.path] = [*outside, (place.lines, lines)]

    def _indented(self, added: list[bytes], path: str, lines: range, moved: Place) -> list[bytes]:
        was = _indentation(self._old.lines(path)[lines.start : lines.stop])
        now = _indentation(self._onto.lines(moved.path)[moved.lines.start : moved.lines.stop])
        return [now + line[len(was) :] if line.strip() and line.startswith(was) else line for line in added]

    def finish(self) -> dict[str, str | None]:
        entries = dict(self._entries)
        for path, splices in self._splices.items():
            before, after = b"".join(self._onto.lines(path)), self._spliced(path, splices)
            if path.endswith(".py") and not _is_python(after) and _is_python(before):
                self.left_out += len(splices)
            elif after != before and path not in entries:
                blob = git_bytes(self._folder, "hash-object", "-w", "--stdin", feed=after)
                entries[path] = f"{self._onto.entries[path].split()[0]} {blob.decode().strip()}"
        for path, new_path in self._renames.items():
            entries[new_path] = entries.get(path) or self._onto.entries[path]
            if path != new_path and not self._way.keep_names:
                entries[path] = None
        return entries

    def _spliced(self, path: str, splices: list[tuple[range, list[bytes]]]) -> bytes:
        old, lines, done = self._onto.lines(path), [], 0
        for place, added in sorted(splices, key=lambda one: (one[0].start, one[0].stop)):
            if place.start < done:
                self.left_out += 1
                continue
            lines += old[done : place.start] + added
            done = place.stop
        lines += old[done:]
        # A file's last line may have no line break, and may no longer be the last.
        return b"".join([line.removesuffix(b"\n") + b"\n" for line in lines[:-1]] + lines[-1:])


def _between_anchors(lines: range, anchors: set[int]) -> range:
    """These lines, and those around them as far as the nearest that nobody has touched."""
    start, stop = lines.start, lines.stop
    while start - 1 not in anchors:
        start -= 1
    while stop not in anchors:
        stop += 1
    return range(start, stop)


def _holds(lines: list[bytes], block: list[bytes]) -> bool:
    text, wanted = (b"\n".join([b"", *stripped(own), b""]) for own in (lines, block))
    return wanted in text


def _only_declare(removed: list[bytes], added: list[bytes]) -> bool:
    """Whether the edit takes away Python's imports, definitions or fields, and changes no statement."""
    lines = [line for line in removed if line.strip()]
    if added:
        return bool(lines) and all(_IMPORT.match(line) for line in lines)
    return bool(lines and _DECLARATION.match(lines[0]))


def _indentation(lines: list[bytes]) -> bytes:
    first = next((line for line in lines if line.strip()), b"")
    return first[: len(first) - len(first.lstrip())]


def _is_python(text: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True
