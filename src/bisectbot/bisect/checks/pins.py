"""The pins of other projects' sources that a commit moves: CMake's downloads, and submodules."""

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from ...history.git import git_bytes, git_or_none, git_paths
from ...history.patches import with_entry
from ...history.repository import Repository, without_credentials
from ...model.results import Pin
from ...text import shorten

_CMAKE_FILE = re.compile(r"(^|/)CMakeLists\.txt$|\.cmake(\.in)?$")
_TOKEN = re.compile(r'#\[(=*)\[(?s:.*?)(?:\]\1\]|\Z)|#.*|"(?:[^"\\]|\\.)*"|[()]|[^\s()"#]+')
_DOWNLOADS = ("fetchcontent_declare", "fetchcontent_populate", "externalproject_add", "cpmaddpackage")
_REVISION = re.compile(r"(\w+?)(?:_GIT)?_(?:REVISION|TAG|COMMIT)")
_COMPARISONS = {"github.com": "compare", "gitlab.com": "-/compare", "codeberg.org": "compare"}
_SUBMODULE = "160000"


@dataclass(frozen=True)
class PinnedSource:
    revision: str
    url: str = ""
    path: str = field(default="", compare=False)  # of the submodule, or of the CMake file
    command: int | None = field(default=None, compare=False)  # which of that file's commands downloads it


class PinMove(NamedTuple):
    name: str
    old: PinnedSource
    new: PinnedSource


class _Command(NamedTuple):
    name: str
    words: list[str]
    places: list[tuple[int, int]]  # of each word in the file


def moved_pins(repository: Repository, parent: str, commit: str) -> list[Pin]:
    return list(dict.fromkeys(_pin(*move) for move in pin_moves(repository, parent, commit)))


def pin_moves(repository: Repository, parent: str, commit: str) -> list[PinMove]:
    moves, build_files_changed = [], False
    fields = git_paths(
        repository.path, "diff-tree", "-r", "-z", "--no-abbrev", "--ignore-submodules=none", parent, commit
    )
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, *revisions, _ = header[1:].split()
        build_files_changed |= bool(_CMAKE_FILE.search(path))
        if old_mode == new_mode == _SUBMODULE:
            urls = [_submodule_url(repository, sha, path) for sha in (parent, commit)]
            moves.append(PinMove(path, *map(PinnedSource, revisions, urls, [path, path])))
    if build_files_changed:
        before, after = (_sources(repository, sha) for sha in (parent, commit))
        for name in sorted(before.keys() & after.keys()):
            gone = [source for source in before[name] if source not in after[name]]
            come = [source for source in after[name] if source not in before[name]]
            pairs = zip(gone, come, strict=False)
            moves += [PinMove(name, old, new) for old, new in pairs if old.revision != new.revision]
    return moves


def repinned(repository: Repository, commit: str, move: PinMove, revision: str) -> str:
    """A child of `commit`, which has the move's new pin, with this revision in its place."""
    source, subject = move.new, f"Pin {revision}"
    if source.command is None:
        return with_entry(repository, commit, source.path, revision, subject)
    text = git_bytes(repository.path, "cat-file", "blob", f"{commit}:{source.path}").decode(errors="surrogateescape")
    download = list(_commands(text))[source.command]
    is_hash = re.fullmatch(r"[0-9a-f]{40}", revision)  # CMake can't fetch one into a shallow clone
    values = {"GIT_TAG": revision} | ({"GIT_SHALLOW": "FALSE"} if is_hash else {})
    for keyword, (start, end) in reversed(list(zip(download.words, download.places[1:], strict=False))):
        text = text[:start] + values.get(keyword, text[start:end]) + text[end:]
    blob = git_bytes(repository.path, "hash-object", "-w", "--stdin", feed=text.encode(errors="surrogateescape"))
    return with_entry(repository, commit, source.path, blob.decode().strip(), subject)


def _pin(name: str, old: PinnedSource, new: PinnedSource) -> Pin:
    (host, project), link = _project(new.url), None
    if host in _COMPARISONS and (host, project.lower()) == _project(old.url.lower()):
        span = "...".join(quote(source.revision) for source in (old, new))
        link = f"https://{host}/{quote(project)}/{_COMPARISONS[host]}/{span}"
    name, was, now = (
        shorten(text.encode(errors="replace").decode(), 200) for text in (name, old.revision, new.revision)
    )
    return Pin(name=name, old=was, new=now, link=link)


def _project(url: str) -> tuple[str, str]:
    """The host and the path, of either form of git's addresses."""
    found = re.fullmatch(r"(?:[a-z+]+://)?(?:[^/@]+@)?([\w.-]+)(?::\d+/|[:/])(.+?)(?:\.git)?/?", url, re.ASCII)
    return (found[1].lower(), posixpath.normpath(found[2])) if found else ("", "")


def _submodule_url(repository: Repository, sha: str, path: str) -> str:
    listing = git_or_none(repository.path, "config", "-z", "--blob", f"{sha}:.gitmodules", "--list") or ""
    settings = {name: value for name, _, value in (row.partition("\n") for row in listing.split("\0"))}
    section = next((name[:-4] for name, value in settings.items() if name.endswith(".path") and value == path), "")
    url = settings.get(f"{section}url", "")
    own = without_credentials(next(iter(repository.remotes), repository.name))
    scheme, separator, rest = own.rpartition("://")
    return scheme + separator + posixpath.normpath(f"{rest}/{url}") if url.startswith(("./", "../")) else url


def _sources(repository: Repository, sha: str) -> dict[str, list[PinnedSource]]:
    """By name, since a declaration can move to another file. One name may have a pin for each platform."""
    paths = git_paths(repository.path, "ls-tree", "-r", "-z", "--name-only", sha)
    paths = [path for path in paths if _CMAKE_FILE.search(path) and path.isprintable()]
    files = [list(_commands(text or "")) for text in repository.read([(sha, path) for path in paths])]
    everywhere = {words[0]: words[1] for file in files for command, words, _ in file if command == "set" and words[1:]}
    sources, used = defaultdict(list), set()
    for path, file in zip(paths, files, strict=True):
        variables = dict(everywhere)
        for number, (command, words, _) in enumerate(file):
            if command == "set" and words[1:]:
                variables[words[0]] = words[1]
            elif command in _DOWNLOADS and "GIT_TAG" in words[:-1]:
                after = dict(itertools.pairwise(words))
                used |= set(re.findall(r"\$\{(\w+)\}", after["GIT_TAG"]))
                on_github = f"https://github.com/{after['GITHUB_REPOSITORY']}" if "GITHUB_REPOSITORY" in after else ""
                name, revision, url = (
                    _expanded(text, variables)
                    for text in (after.get("NAME", words[0]), after["GIT_TAG"], after.get("GIT_REPOSITORY", on_github))
                )
                sources[name].append(PinnedSource(revision, url, path, number))
    # A revision that no download of ours reads may be read by a script. One named after a download only labels it.
    declared = {_plain(name) for name in sources}
    for variable, value in everywhere.items():
        found = _REVISION.fullmatch(variable)
        if found and variable not in used and _plain(found[1]) not in declared and "$" not in value:
            sources[variable].append(PinnedSource(value))
    return sources


def _commands(text: str) -> Iterator[_Command]:
    command, depth = _Command("", [], []), 0
    for token in (match for match in _TOKEN.finditer(text) if not match[0].startswith("#")):
        if token[0] in ("(", ")"):
            depth = max(0, depth + (1 if token[0] == "(" else -1))
            if not depth:
                yield command
        elif depth:
            quoted = token[0].startswith('"')
            command.words.append(token[0].strip('"'))
            command.places.append((token.start() + quoted, token.end() - quoted))
        else:
            command = _Command(token[0].lower(), [], [])


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    for _ in range(3):  # a variable may be set from another, or from itself
        text = re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], match[0])[:500], text[:500])
    return text


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
