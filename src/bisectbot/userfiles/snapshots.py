"""A small file as it was when the search began, and the files beside it that it needs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import Mistake
from ..history.git import git_or_none
from ..text import decode, size
from .whose import DATA, SCRIPTS, inside_of, is_tracked

MAX_BYTES = 32_000_000
_IMPORTS = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.M)


@dataclass(frozen=True)
class File:
    path: Path
    data: bytes
    # Where it lies in the user's repository. It is put at the same place in each tested checkout,
    # so that whatever it finds beside itself is the tested commit's, and never the user's working tree.
    inside: str | None = None
    script: bool = True  # as opposed to data
    replaces: bool = True  # the checkout's own file of that name


def snapshot(path: Path, root: Path | None) -> File:
    """`root` is the user's working tree."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Mistake(f"Can't read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise Mistake(f"{path} is larger than the limit of {size(MAX_BYTES)} for a probe. Call it from a script.")
    script = path.suffix not in DATA
    text_file = path.suffix in SCRIPTS or decode(data[:16]).startswith("#!")
    # Python copes with Windows line ends and UTF-8's mark. A shell copes with neither, and nothing with UTF-16.
    if text_file and (b"\0" in data[:16] or (path.suffix != ".py" and re.search(rb"^\xef\xbb\xbf|\r\n", data[:4096]))):
        data = decode(data).encode()
    return File(path, data, inside_of(path, root), script)


def with_companions(first: Sequence[File], root: Path | None, tracked_too: bool = False) -> tuple[File, ...]:
    """These files, and those beside them that they import or name. A tracked one is, by default, code under test."""
    files = list(first)
    for file in files:
        for path in _mentioned(file) if file.script else ():
            if all(path != known.path for known in files) and _is_companion(path, file, root, tracked_too):
                files.append(replace(snapshot(path, root), replaces=file.replaces))
    return tuple(files)


def _mentioned(file: File) -> Iterator[Path]:
    text, folder = file.data[:1_000_000].decode(errors="replace"), file.path.parent
    for name in sorted(set(re.findall(r"(?<![\w.-])[\w-]{1,100}\.\w{2,5}\b", text))):
        if Path(name).suffix in SCRIPTS | DATA:
            yield folder / name
    modules = (name for found in _IMPORTS.findall(text) for name in re.findall(r"(?:^|,)\s*(\w+)", "".join(found)))
    for name in modules if file.path.suffix == ".py" else ():
        yield folder / f"{name}.py"
        if (folder / name / "__init__.py").is_file() and not (folder / name / ".git").exists():
            yield from sorted((folder / name).rglob("*.py"))[:200]


def _is_companion(path: Path, of: File, root: Path | None, tracked_too: bool) -> bool:
    if not path.is_file() or (path.suffix in DATA and not of.inside):
        return False
    if tracked_too or not root or not inside_of(path, root):
        return True
    return not (is_tracked(root, path) or git_or_none(root, "check-ignore", "--", path))
