import os

from bisectbot.history.hunks import TOP_LEVEL, diff_of, hunks_between, parse
from bisectbot.history.patches import applied, diff_as_text, diff_between
from bisectbot.history.repository import Repository
from support.repositories import Repo, git

LONG = "".join(f"line {number}\n" for number in range(40))
ODD = 'a b/"é"\t.txt'


def copy_of(repo, tmp_path):
    copy = Repository(str(repo.path), tmp_path / "cache")
    copy.sync()
    return copy


def tree(copy, sha):
    return copy.git("rev-parse", f"{sha}^{{tree}}")


def test_every_kind_of_change_applies_alone_and_all_together_make_the_commit(tmp_path):
    repo = Repo(tmp_path / "repo")
    files = {"moved": LONG, "renamed": "same\n", "gone": "x\n", "blob": b"\0\1", "empty": "", "link": "y\n"}
    repo.commit({**files, "mode": LONG * 2, "crlf": b"caf\xe9\r\nend", "with space": "1\n"})
    os.chdir(repo.save().path)
    (repo.path / "a b").mkdir()
    (repo.path / ODD).write_text("old\n")
    git(".", "add", "-A")
    git(".", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qm", "old")
    for name in ("moved", "gone", "link"):
        (repo.path / name).unlink()
    (repo.path / "link").symlink_to("blob")
    (repo.path / "renamed").rename("renamed too")
    (repo.path / "mode").chmod(0o755)
    written = {
        "there": LONG.replace("line 3\n", "three\n").replace("line 30\n", ""),
        "mode": LONG * 2 + "diff --git a b\n",
    }
    written |= {"blob": "\0\2", "empty": "@@ -1 +1 @@\n", "new": "", ODD: "new\n", "with space": ""}
    for name, text in written.items():
        (repo.path / name).write_text(text)
    (repo.path / "crlf").write_bytes(b"caf\xe9s\r\nend")
    git(".", "add", "-A")
    git(".", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qm", "new")
    copy = copy_of(repo, tmp_path)

    hunks = hunks_between(copy, "main^", "main")

    assert [hunk.path for hunk in hunks].count("there") == 3
    assert {hunk.path for hunk in hunks} == {*written, "gone", "link", "renamed too", "crlf"}
    alone = {applied(copy, diff_of([hunk]), "main^", "one", merge=False) for hunk in hunks}
    assert len(alone - {None}) == len(hunks)
    for diff in (diff_of(hunks), diff_as_text(copy, "main^", "main").encode()):
        assert tree(copy, applied(copy, diff, "main^", "all", merge=False)) == tree(copy, "main")


def test_a_hunk_lands_in_its_own_place_though_every_line_repeats(tmp_path):
    repo = Repo(tmp_path / "repo")

    def text(changed):
        return "".join("a\nb\nc\nd\n" + f"{block}\n" * 25 * (block in changed) + "e\nf\ng\nh\n" for block in range(6))

    repo.commit({"file": text([])})
    repo.commit({"file": text(range(6))})
    copy = copy_of(repo.save(), tmp_path)
    hunks, chosen = hunks_between(copy, repo[0], repo[1]), [1, 4, 5]

    made = applied(copy, diff_of(hunks[number] for number in chosen), repo[0], "some", merge=False)

    assert copy.read([(made, "file")]) == [text(chosen)]


def test_a_hunk_has_its_lines_with_their_numbers_and_its_function(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"a.py": "A = 1\ndef step():\n    one\n    two\n    three\n"})
    repo.commit({"a.py": "A = 2\nB = 3\ndef step():\n    one\n    2\n    three\n"})
    top, inner = parse(diff_between(copy_of(repo.save(), tmp_path), repo[0], repo[1], context=0))

    assert (top.changed("-"), top.changed("+")) == ({1: "A = 1"}, {1: "A = 2", 2: "B = 3"})
    assert (inner.changed("-"), inner.changed("+")) == ({4: "    two"}, {5: "    2"})
    assert (top.function, inner.function) == (TOP_LEVEL, "step")


def test_any_path_is_read_back_whether_its_file_changes_or_moves(tmp_path):
    names = [ODD, "x b/x", "back\\slash", "new\nline", os.fsdecode(b"caf\xe9"), "a/a/b", "é", "end "]
    repo = Repo(tmp_path / "repo")

    def commit(content_of):
        git(repo.path, "rm", "-rqf", "--ignore-unmatch", ".")
        for name, text in content_of.items():
            (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
            (repo.path / name).write_text(text)
        git(repo.path, "add", "-A")
        git(repo.path, "-c", "user.name=t", "-c", "user.email=t@example.invalid", "commit", "-qm", "x")

    commit(dict.fromkeys(names, "old\n"))
    commit({name: f"{number}\n" for number, name in enumerate(names)})
    commit({f"moved {name}": f"{number}\n" for number, name in enumerate(names)})
    copy = copy_of(repo, tmp_path)

    assert {hunk.path for hunk in hunks_between(copy, "main~2", "main~1")} == set(names)
    moves = {hunk.old_path: hunk.path for hunk in hunks_between(copy, "main~1", "main")}
    assert moves == {name: f"moved {name}" for name in names}
