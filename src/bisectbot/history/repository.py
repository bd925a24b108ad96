"""Our own bare copy of a repository. The user's is read, and never written."""

import codecs
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import MachineFault, Mistake
from ..system import locks
from ..text import digest
from . import partial_clones
from .git import GitFailed, git, git_bytes, git_or_none, git_paths, repairers

UPSTREAM_VLLM = "https://github.com/vllm-project/vllm.git"
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:")
_OWN_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    author: str
    time: int
    parents: tuple[str, ...]
    tags: tuple[str, ...]


class MissingObject(GitFailed):
    """The user's own repository lacks a file of some commit."""


def without_credentials(url: str) -> str:
    """Over HTTP a user's name may be a token. Elsewhere, as in ssh://git@host, only a password is secret."""
    url = re.sub(r"(https?://)[^/@\s]*@", r"\1", url)
    return re.sub(r"(://[^/@:\s]*):[^/\s]*@", r"\1@", url)


def enclosing_repository(folder: Path) -> Path | None:
    working_tree = git_or_none(folder, "rev-parse", "--show-toplevel")
    found = working_tree or git_or_none(folder, "rev-parse", "--absolute-git-dir")
    return Path(found) if found else None


class Repository:
    def __init__(self, source: str, cache: Path, notice: Callable[[str], None] = lambda _: None) -> None:
        self.local = None if _URL.match(source) else _local_repository(source)
        self._source = str(self.local or source)
        self.name = without_credentials(self._source)
        self.key = digest(self.name)
        self.path = cache / "repositories" / f"{self.key}.git"
        self.notice = notice
        self._tags: dict[str, str] | None = None
        self._repairing: int | None = None  # the id of the thread that is in `repair`

    def git(self, *words: str | Path, feed: str = "") -> str:
        return git(self.path, *words, feed=feed)

    def lock(self) -> AbstractContextManager[None]:
        return locks.exclusive(self.path.with_suffix(".lock"))

    def sync(self) -> None:
        """Make our copy, or bring its branches and tags up to date."""
        repairers[self.path] = self.repair
        with self.lock():
            with self._cloning():
                if not self.path.exists():
                    self._clone()
            # We hold the lock, so these were left by a process that was killed.
            for stale in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                stale.unlink()
            self._copy_from_a_partial_clone("--branches", "--tags")
            self._fetch(self._source, "--prune", "--update-shallow", *_OWN_REFS)

    def repair(self, complaint: str) -> bool:
        """Make our copy anew if it is damaged, as by a power cut.

        `complaint` is what git said. Returns whether the failed command may work now.
        """
        if self._repairing == threading.get_ident():
            return False
        for name in re.findall(r"\b[0-9a-f]{40,64}\b", complaint):
            if name in self._lacking_at_the_source:  # a new copy would lack it too
                raise MissingObject(
                    f"{self.name} lacks the object {name}. Get it with `git fetch --refetch` there, "
                    "or give the project's URL as --repo."
                )
        with self._cloning():
            self._repairing = threading.get_ident()
            try:
                self.git("fsck", "--no-dangling", "--no-reflogs")
            except GitFailed:
                self._make_anew()
            finally:
                self._repairing = None
        return True  # also if it is whole: another job may just have repaired it

    @cached_property
    def _lacking_at_the_source(self) -> set[str]:
        """The objects that the user's history names, but their repository doesn't have."""
        if not self.local or self._promisor_url:
            return set()
        listing = git_or_none(self.local, "rev-list", "--all", "--objects", "--quiet", "--missing=print")
        return {line[1:] for line in (listing or "").splitlines() if line.startswith("?")}

    def _make_anew(self) -> None:
        self.notice(f"bisectbot's own copy of {self.name} is damaged. Making it anew.")
        kept, had_upstream = [ref.name for ref in self.path.glob("refs/kept/*")], (self.path / "refs/upstream").exists()
        self._clone()
        if had_upstream:
            self._fetch_remotes()
        for sha in kept:
            with suppress(Mistake, MachineFault):  # the user's repository may have dropped it since
                self._keep(sha)

    def fetch_upstream(self) -> list[str]:
        """Get what a local repository lacks (tags, old history, files) from its remotes. Returns what went wrong."""
        with self.lock():
            return self._fetch_remotes()

    def _fetch_remotes(self) -> list[str]:
        problems = []
        for number, url in enumerate(self.remotes):
            self.notice(f"Fetching from {without_credentials(url)} into bisectbot's own copy")
            depth = ["--unshallow"] if self.is_shallow else []
            refs = [f"+refs/{kind}/*:refs/upstream/{number}/{kind}/*" for kind in ("heads", "tags")]
            try:
                self._fetch(url, *depth, *refs)
            except (Mistake, MachineFault) as error:
                problems.append(str(error))
        return problems

    def fetch_commit(self, url: str, ref: str) -> str:
        """Where one ref stands now. It becomes none of our branches, so it doesn't count as published."""
        own = f"refs/fetched/{digest(without_credentials(url), ref)}"
        with self.lock():
            self._fetch(url, "--update-shallow", f"+{ref}:{own}")
            return self.git("rev-parse", f"{own}^{{commit}}")

    def keep(self, sha: str) -> None:
        """Copy a commit that no branch or tag reaches, such as a detached HEAD."""
        if self.commit_id(sha) is None:
            with self.lock():
                self._keep(sha)

    def _keep(self, sha: str) -> None:
        self._copy_from_a_partial_clone(sha)
        self._fetch(self._source, "--update-shallow", f"+{sha}:refs/kept/{sha}")

    @cached_property
    def remotes(self) -> list[str]:
        if self.local is None:
            return []
        lines = git_or_none(self.local, "config", "--get-regexp", r"^remote\..*\.url$") or ""
        urls = [line.partition(" ")[2] for line in lines.splitlines()]
        return [url if _URL.match(url) else str(self.local / url) for url in urls]

    @property
    def addresses(self) -> list[str]:
        """Where the project's submodules and Git LFS files may come from, likeliest first."""
        return self.remotes or [self._source]

    @property
    def is_shallow(self) -> bool:
        return bool(self.shallow_edge())

    def shallow_edge(self) -> set[str]:
        listing = self.path / "shallow"
        return set(listing.read_text().split()) if listing.exists() else set()

    def commit_id(self, revision: str) -> str | None:
        return commit_id(self.path, revision)

    def is_published(self, sha: str) -> bool:
        """Whether one of the repository's own branches or tags reaches the commit."""
        return not self.git("rev-list", "-1", sha, "--not", "--branches", "--tags")

    def tags(self) -> dict[str, str]:
        """Each tag's commit. The repository's own tags win over its remotes'."""
        if self._tags is None:
            form = "--format=%(refname) %(objectname) %(*objectname)"
            lines = self.git("for-each-ref", form, "refs/upstream", "refs/tags").splitlines()
            named = ((re.match(r"refs/(upstream/\d+/)?tags/(\S*)", line), line.split()[-1]) for line in reversed(lines))
            self._tags = {match[2]: sha for match, sha in named if match}
        return self._tags

    def branches(self) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines()

    def commits(self, shas: Iterable[str]) -> dict[str, Commit]:
        if not (feed := "".join(f"{sha}\n" for sha in dict.fromkeys(shas))):
            return {}
        tags: dict[str, list[str]] = {}
        for name, sha in sorted(self.tags().items()):
            tags.setdefault(sha, []).append(name)
        form = "--format=%H%x00%ct%x00%P%x00%an%x00%s"
        lines = self.git("log", "--no-walk=unsorted", "--stdin", "--encoding=UTF-8", form, feed=feed).split("\n")
        return {
            sha: Commit(sha, subject, author, int(time or 0), tuple(parents.split()), tuple(tags.get(sha, ())))
            for sha, time, parents, author, subject in (line.split("\0", 4) for line in lines)
        }

    def read(self, wanted: Sequence[tuple[str, str]]) -> list[str | None]:
        """The text of each (commit, path), or None where that is no file."""
        feed = "".join(f"{sha}:{path}\n" for sha, path in wanted)
        data = git_bytes(self.path, "cat-file", "--batch", feed=feed.encode())
        texts: list[str | None] = []
        position = 0
        for _ in wanted:
            end = data.index(b"\n", position)
            header, position = data[position:end].split(), end + 1
            length = int(header[-1]) if header[-1].isdigit() else -1
            blob = data[position : position + length]
            encoding = "utf-16" if blob.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
            texts.append(blob.decode(encoding, errors="replace") if header[-2] == b"blob" else None)
            position += length + 1
        return texts

    def changed_files(self, before: str, after: str) -> list[str]:
        return git_paths(self.path, "diff-tree", "-r", "-z", "--name-only", before, after)

    @cached_property
    def _promisor_url(self) -> str | None:
        """Where a partial clone gets the files of old commits."""
        if not self.local or not (name := partial_clones.promisor_remote(self.local)):
            return None
        url = git_or_none(self.local, "config", f"remote.{name}.url") or name
        return url if _URL.match(url) else str(self.local / url)

    def _copy_from_a_partial_clone(self, *revisions: str) -> None:
        if self.local and self._promisor_url:
            tips = git(self.local, "rev-parse", *revisions).split()
            with _fetching_from(self._promisor_url):
                partial_clones.copy_objects(self.local, self._promisor_url, self.path, tips)

    def _cloning(self) -> AbstractContextManager[None]:
        """Not `lock`, since damage can come to light while that is held."""
        return locks.exclusive(self.path.with_suffix(".clone.lock"))

    def _clone(self) -> None:
        draft, source = self.path.with_suffix(".draft"), self._promisor_url or self._source
        shutil.rmtree(draft, ignore_errors=True)
        if source != str(self.local):
            self.notice(f"Cloning {without_credentials(source)}")
        # No file is shared, so that damage to one repository never reaches the other.
        options = ["--quiet", "--bare", "--dissociate", "--no-hardlinks", "--template=", "--origin=origin"]
        with _fetching_from(source):
            git(draft.parent, "clone", *options, "--", source, draft)
        git(draft, "config", "--remove-section", "remote.origin")  # its URL may hold a token
        shutil.rmtree(self.path, ignore_errors=True)
        draft.rename(self.path)
        self._tags = None

    def _fetch(self, url: str, *words: str) -> None:
        self._tags = None
        options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
        options += [word for word in words if word.startswith("--")]
        refs = [word for word in words if not word.startswith("--")]
        with _fetching_from(url):
            self.git("fetch", *options, "--", url, *refs)


@contextmanager
def _fetching_from(url: str) -> Iterator[None]:
    try:
        yield
    except MachineFault as error:
        wrong_address = r"not found|does not exist|does not appear to be a git|could not read Username|error: 404"
        kind = Mistake if re.search(wrong_address, str(error)) else MachineFault
        raise kind(without_credentials(f"Can't fetch {url}: {error}")) from error


def commit_id(folder: Path, revision: str) -> str | None:
    if not revision or revision.startswith(("-", "^")) or "\0" in revision:
        return None
    return git_or_none(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def _local_repository(source: str) -> Path:
    folder = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises on an unknown ~user)
    if not folder.is_dir():
        hint = f" Did you mean 'https://github.com/{source}'?" if re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) else ""
        raise Mistake(f"The repository '{source}' is neither a folder nor a URL.{hint}")
    try:
        git(folder, "rev-parse", "--git-dir")
    except GitFailed as error:
        cause = f" {error}" if "dubious ownership" in str(error) else ""
        raise Mistake(
            f"'{folder.resolve()}' isn't a git repository. Give one with --repo PATH or --repo URL.{cause}"
        ) from error
    return enclosing_repository(folder) or folder.resolve()
