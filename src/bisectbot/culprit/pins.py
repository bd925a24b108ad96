"""The pins of other projects' sources that a commit moves: CMake's downloads, and submodules."""

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from ..history.git import git_or_none, git_paths
from ..history.repository import Repository, without_credentials
from ..results import Pin
from ..text import shorten

_CMAKE_FILE = re.compile(r"(^|/)CMakeLists\.txt$|\.cmake(\.in)?$")
_TOKEN = re.compile(r'#\[(=*)\[(?s:.*?)(?:\]\1\]|\Z)|#.*|"(?:[^"\\]|\\.)*"|[()]|[^\s()"#]+')
_DOWNLOADS = ("fetchcontent_declare", "fetchcontent_populate", "externalproject_add", "cpmaddpackage")
_REVISION = re.compile(r"(\w+?)(?:_GIT)?_(?:REVISION|TAG|COMMIT)")
_COMPARISONS = {"github.com": "compare", "gitlab.com": "-/compare", "codeberg.org": "compare"}
_SUBMODULE = "160000"


class _Source(NamedTuple):
    revision: str
    url: str = ""


def moved_pins(repository: Repository, parent: str, commit: str) -> list[Pin]:
    pins, build_files_changed = [], False
    fields = git_paths(
        repository.path, "diff-tree", "-r", "-z", "--no-abbrev", "--ignore-submodules=none", parent, commit
    )
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, *revisions, _ = header[1:].split()
        build_files_changed |= bool(_CMAKE_FILE.search(path))
        if old_mode == new_mode == _SUBMODULE:
            urls = [_submodule_url(repository, sha, path) for sha in (parent, commit)]
            pins.append(_pin(path, *map(_Source, revisions, urls)))
    if build_files_changed:
        before, after = (_sources(repository, sha) for sha in (parent, commit))
        for name in sorted(before.keys() & after.keys()):
            gone = [source for source in before[name] if source not in after[name]]
            come = [source for source in after[name] if source not in before[name]]
            pins += [_pin(name, old, new) for old, new in zip(gone, come, strict=False) if old.revision != new.revision]
    return list(dict.fromkeys(pins))


def _pin(name: str, old: _Source, new: _Source) -> Pin:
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
    return f"{own.rstrip('/')}/{url}" if url.startswith(("./", "../")) else url


def _sources(repository: Repository, sha: str) -> dict[str, list[_Source]]:
    """By name, since a declaration can move to another file. One name may have a pin for each platform."""
    paths = git_paths(repository.path, "ls-tree", "-r", "-z", "--name-only", sha)
    texts = repository.read([(sha, path) for path in paths if _CMAKE_FILE.search(path) and path.isprintable()])
    files = [list(_commands(text or "")) for text in texts]
    everywhere = {words[0]: words[1] for file in files for command, words in file if command == "set" and words[1:]}
    sources, used = defaultdict(list), set()
    for file in files:
        variables = dict(everywhere)
        for command, words in file:
            if command == "set" and words[1:]:
                variables[words[0]] = words[1]
            elif command in _DOWNLOADS and "GIT_TAG" in words[:-1]:
                after = dict(itertools.pairwise(words))
                used |= set(re.findall(r"\$\{(\w+)\}", after["GIT_TAG"]))
                url = after.get("GIT_REPOSITORY") or f"github.com/{after.get('GITHUB_REPOSITORY', '')}"
                name = _expanded(after.get("NAME", words[0]), variables)
                sources[name].append(_Source(_expanded(after["GIT_TAG"], variables), _expanded(url, variables)))
    # A revision that no download of ours reads may be read by a script. One named after a download only labels it.
    declared = {_plain(name) for name in sources}
    for variable, value in everywhere.items():
        found = _REVISION.fullmatch(variable)
        if found and variable not in used and _plain(found[1]) not in declared and "$" not in value:
            sources[variable].append(_Source(value))
    return sources


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    command, depth = "", 0
    words: list[str] = []
    for token in (match[0] for match in _TOKEN.finditer(text) if not match[0].startswith("#")):
        if token in ("(", ")"):
            depth = max(0, depth + (1 if token == "(" else -1))
            if not depth:
                yield command, words
        elif depth:
            words.append(token.strip('"'))
        else:
            command, words = token.lower(), []


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    for _ in range(3):  # a variable may be set from another, or from itself
        text = re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], match[0])[:500], text[:500])
    return text


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
