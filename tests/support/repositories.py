"""Real git repositories, made quickly."""

import subprocess
from pathlib import Path


def git(folder, *words, feed=None):
    done = subprocess.run(["git", "-C", folder, *map(str, words)], input=feed, capture_output=True, check=True)
    return done.stdout.decode(errors="replace").strip()


class Repo:
    """`commit` notes a commit and returns its number. `save` writes them, and then `repo[number]` is its hash."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        git(self.path, "init", "--quiet", "--initial-branch=main", "--template=")
        self._pending, self._count, self._shas, self._tips = [], 0, {}, {}

    def commit(self, files=None, subject=None, branch="main", parents=None, tag=None, time=None):
        """`files` maps paths to text, bytes, or None to delete. A merge starts from its first parent's files."""
        number, self._count = self._count, self._count + 1
        if parents is None:
            parents = [self._tips[branch]] if branch in self._tips else []
        self._tips[branch] = number
        when = time or 1_730_000_000 + 3600 * number
        self._pending += [f"commit refs/heads/{branch}\nmark :{number + 1}\n"]
        self._pending += [
            f"committer Test <test@example.invalid> {when} +0000\n",
            *_data(subject or f"change {number}"),
        ]
        for order, parent in enumerate(parents):
            self._pending.append(f"{'merge' if order else 'from'} {self._shas.get(parent, f':{parent + 1}')}\n")
        for name, content in (files or {}).items():
            mode = 755 if isinstance(content, str) and content.startswith("#!") else 644
            self._pending += [f"D {name}\n"] if content is None else [f"M {mode} inline {name}\n", *_data(content)]
        if tag:
            self._pending.append(f"reset refs/tags/{tag}\nfrom :{number + 1}\n")
        return number

    def save(self):
        marks = self.path / ".git" / "marks"
        feed = b"".join(part if isinstance(part, bytes) else part.encode() for part in self._pending)
        git(self.path, "fast-import", "--quiet", "--force", f"--export-marks={marks}", feed=feed)
        self._shas |= {int(mark[1:]) - 1: sha for mark, sha in map(str.split, marks.read_text().splitlines())}
        self._pending = []
        git(self.path, "reset", "--quiet", "--hard")
        return self

    def __getitem__(self, number):
        return self._shas[number % self._count]

    def number(self, sha):
        return next(number for number, known in self._shas.items() if known == sha)


def line(path, count, files=lambda number: {}):
    """Commits 0 (tag `good`) to `count` (tag `bad`). The file `n` holds each one's number."""
    repo = Repo(path)
    for number in range(count + 1):
        repo.commit({"n": f"{number}\n", **files(number)}, tag={0: "good", count: "bad"}.get(number))
    return repo.save()


def _data(content):
    data = content if isinstance(content, bytes) else content.encode()
    return [f"data {len(data)}\n", data, "\n"]
