"""Undoing a commit where git's own merge gives up."""

import random

import pytest

from bisectbot.history.repository import Repository
from bisectbot.history.transplants import Way, transplant
from bisectbot.history.writers import writers
from support.repositories import Repo


def text(*lines):
    return "".join(f"{line}\n" for line in lines)


FILLER = [f"filler_{number} = 0" for number in range(8)]
SOUND, FAULTY = (text("a = 1", line, "c = 3", *FILLER) for line in ("scale = 2", "scale = -2"))


def undo(tmp_path, *commits, way=None):
    """Commit 1 is undone at the last."""
    repo = Repo(tmp_path / "repo")
    for files in commits:
        repo.commit(files)
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    made = transplant(copy, repo[1], repo[0], repo[-1], "Undo", way or Way())
    paths = copy.changed_files(repo[-1], made.commit)
    changed = dict(zip(paths, copy.read([(made.commit, path) for path in paths]), strict=True))
    wrote, _ = writers(copy, repo[1], repo[-1], made.commit)
    return changed, made, sorted(map(repo.number, wrote))


# What a later commit did, and the files that the undoing then changes.
FOLLOWED = {
    "both neighbours are edited": (
        {"m.py": FAULTY.replace("a = 1", "a = 5").replace("c = 3", "c = 6")},
        {"m.py": SOUND.replace("a = 1", "a = 5").replace("c = 3", "c = 6")},
    ),
    "the file is renamed": ({"m.py": None, "new name.py": FAULTY}, {"new name.py": SOUND}),
    "the line moves into a function of another file": (
        {"m.py": text("a = 1", "c = 3", *FILLER), "u.py": text("def f():", "    scale = -2")},
        {"u.py": text("def f():", "    scale = 2")},
    ),
    "it is indented": (
        {"m.py": FAULTY.replace("scale", "if a:\n    scale")},
        {"m.py": SOUND.replace("scale", "if a:\n    scale")},
    ),
    "it was undone already": ({"m.py": SOUND}, {}),
}


@pytest.mark.parametrize("how", FOLLOWED)
def test_lines_are_followed(tmp_path, how):
    later, expected = FOLLOWED[how]
    changed, made, _ = undo(tmp_path, {"m.py": SOUND}, {"m.py": FAULTY}, later)
    assert (changed, made.left_out) == (expected, 0)


def test_another_commit_s_copy_of_the_line_is_left_alone(tmp_path):
    commits = {"m.py": SOUND}, {"new.py": "scale = -2\n"}, {"u.py": FAULTY}, {"new.py": None}
    assert undo(tmp_path, *commits)[0] == {}


def test_a_rewritten_line_is_left_out_or_overwritten(tmp_path):
    commits = {"m.py": SOUND}, {"m.py": FAULTY, "new": "x"}, {"m.py": FAULTY.replace("-2", "int(-2)")}
    changed, made, wrote = undo(tmp_path / "gently", *commits)
    assert (changed, made.left_out, wrote) == ({"new": None}, 1, [])
    changed, made, wrote = undo(tmp_path / "by force", *commits, way=Way(overwrite=True))
    assert (changed, made.overwritten, wrote) == ({"m.py": SOUND, "new": None}, 1, [2])


def test_names_that_later_code_may_use_can_stay(tmp_path):
    helper = text("def helper():", "    pass")
    commits = {"m.py": SOUND}, {"m.py": FAULTY + helper, "new.py": ""}, {"user.py": "helper()"}
    assert undo(tmp_path, *commits, way=Way(keep_names=True))[0] == {"m.py": SOUND + helper}


def test_no_undoing_breaks_python_s_syntax(tmp_path):
    commits = [text("if a:", *body) for body in (["    b = 1"], ["    b = 1", "    c = 2"], ["    c = 2"])]
    changed, made, _ = undo(tmp_path, *({"m.py": one} for one in commits))
    assert (changed, made.left_out) == ({}, 1)


# Before the commit, after it, later, and then what the undoing changes and how many hunks it leaves out.
UNUSUAL = {
    "Windows line ends, and none at the end": ("a\r\nb\r\nc", "a\r\nB\r\nc", "A\r\nB\r\nC", "A\r\nb\r\nC", 0),
    "a binary file": (b"\0a", b"\0b", b"\0b", "\0a", 0),
    "a binary file that changed again": (b"\0a", b"\0b", b"\0c", None, 1),
    "text that became binary": ("a\nb\n", "a\nc\n", b"\0", None, 1),
    "a file that was emptied": ("a\n", "", "", "a\n", 0),
    "a file that is gone": ("a\n", "b\n", None, None, 1),
}


@pytest.mark.parametrize("what", UNUSUAL)
def test_unusual_files(tmp_path, what):
    *versions, expected, left_out = UNUSUAL[what]
    path = "a b/é: [1].txt"
    changed, made, _ = undo(tmp_path, *({path: one, "n": str(n // 2)} for n, one in enumerate(versions)))
    assert (changed.get(path), made.left_out) == (expected, left_out)


def test_a_removed_file_whose_place_a_folder_has_taken(tmp_path):
    changed, made, _ = undo(tmp_path, {"x": "old\n"}, {"x": None}, {"x/y": "new\n"})
    assert (changed, made.left_out) == ({}, 1)


@pytest.mark.parametrize("seed", range(6))
def test_edits_of_different_lines_are_undone_apart(tmp_path, seed):
    rng = random.Random(seed)
    owners = [rng.choice((None, None, 1, 2)) for _ in range(30)]
    deletes = [owner == 2 and rng.random() < 0.3 for owner in owners]

    def file(*done):
        kept = (n for n in range(30) if not (deletes[n] and 2 in done))
        return {"f": text(*(f"line {n} by {owners[n] if owners[n] in done else 0}" for n in kept))}

    assert undo(tmp_path, file(), file(1), file(1, 2))[0] == file(2)
