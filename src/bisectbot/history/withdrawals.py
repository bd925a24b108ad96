"""Changes that were made and taken back within a range. Neither end shows them, but one may have been a guard."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path

from . import hunks
from .git import git_bytes
from .rewrites import telling

_DIFF = ("-p", "-U0", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/")
_DISTINCTIVE = 20  # characters, from which a line is known in any file. A shorter one could be from anywhere.
_DOES_NOTHING = re.compile(r"# |// |from \S+ import ")
_Line = tuple[str, str]  # its file, or "" for any, and its text


@dataclass
class Withdrawal:
    """Lines that one commit added and another deleted outright, or that one took away and another put back."""

    made: str
    taken_back: str
    size: int  # of the whole commit that made it, in lines
    lines: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)

    @property
    def is_a_revert(self) -> bool:
        return 2 * len(self.lines) >= self.size


class Ledger:
    """Which commit added or removed each line. Lines are known by their text, so they may move or be indented."""

    def __init__(self) -> None:
        self.withdrawals: dict[tuple[str, str], Withdrawal] = {}
        self.edited_files: set[str] = set()
        self._added_by: dict[_Line, str] = {}
        self._removed_by: dict[_Line, str] = {}
        self._sizes: dict[str, int] = {}

    def enter(self, sha: str, diff: list[hunks.Hunk]) -> None:
        edits = [(hunk, _lines(hunk, "+"), _lines(hunk, "-")) for hunk in diff]
        all_added = {line for _, added, _ in edits for line in added}
        all_removed = {line for _, _, removed in edits for line in removed}
        moved = all_added & all_removed
        for hunk, added, removed in edits:
            authors = self._authors_of_what_goes(added - moved, removed - moved)
            # Otherwise the lines only went with the older code around them.
            if 2 * len(authors) >= len(removed - moved):
                self._note(sha, hunk, authors)
            if removed:
                self.edited_files.add(hunk.path)
        self._sizes[sha] = len(all_added ^ all_removed)
        self._added_by |= dict.fromkeys(all_added - moved, sha)
        self._removed_by |= dict.fromkeys(all_removed - moved, sha)

    def _authors_of_what_goes(self, added: set[_Line], removed: set[_Line]) -> dict[_Line, str]:
        if any(line not in self._removed_by for line in added):
            return {}  # it writes something new, so it is an ordinary edit
        authors = {line: self._removed_by[line] for line in added}
        return authors | {line: self._added_by[line] for line in removed if line in self._added_by}

    def _note(self, sha: str, hunk: hunks.Hunk, authors: dict[_Line, str]) -> None:
        for (_, text), author in authors.items():
            one = self.withdrawals.setdefault((author, sha), Withdrawal(author, sha, self._sizes[author]))
            one.lines.add(text)
            one.paths.add(hunk.path)


@functools.lru_cache(maxsize=4)
def ledger_of(folder: Path, since: str, until: str, paths: tuple[str, ...] = ()) -> Ledger:
    """Of all files, if there are no paths."""
    options = "--stdin", "--topo-order", "--reverse", "--no-merges", "--full-history", "--format=%H"
    feed = "--\n" + "".join(f":(literal){path}\n" for path in paths if path.isprintable())
    words = "log", *options, *_DIFF, "--dst-prefix=b/", f"{since}..{until}"
    log = git_bytes(folder, *words, feed=feed.encode(), settings=[hunks.LARGE_FILES_ARE_BINARY])
    ledger = Ledger()
    for sha, diff in hunks.by_commit(log).items():
        ledger.enter(sha, hunks.parse(diff))
    return ledger


def _lines(hunk: hunks.Hunk, sign: str) -> set[_Line]:
    if not hunk.body:  # an empty or binary file counts as one line
        what = b"\nnew file" if sign == "+" else b"\ndeleted file"
        return {(hunk.path, "")} if what in hunk.header else set()
    texts = (text for text in telling(hunk.changed(sign)) if not _DOES_NOTHING.match(text))
    return {("" if len(text) >= _DISTINCTIVE else hunk.path, text) for text in texts}
