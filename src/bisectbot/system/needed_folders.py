"""Find the folders that programs need, from the settings that name them.

Only the user's own settings and interpreters may be given here: whatever they name gets shown.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

_PATH_IN_TEXT = re.compile(r"""(?:^|(?<=[\s"'=:;,(])|(?<=-[IL]))~?/(?!/)[^\s"':;,()]+""")
_PATH_IN_QUOTES = re.compile(r"""["'](~?/[^"'\n]+)["']""")
# Each holds other programs' secrets or sockets, so naming it shows nothing.
_TOO_WIDE = re.compile(r"/(etc|opt|home|tmp|var(/tmp|/lib)?|run(/user(/\d+)?)?|(dev|proc)(/.*)?)?")


def named_in(texts: Iterable[str]) -> Iterator[Path]:
    """The files and folders whose absolute paths are in these values or commands."""
    for text in texts:
        local = [unquote(path) for path in re.findall(r"""file://(/[^\s"']+)""", text)]
        found = [*text.split(os.pathsep), *_PATH_IN_TEXT.findall(text), *local]
        for name in dict.fromkeys([*found, *_PATH_IN_QUOTES.findall(text)]):
            path = Path(os.path.normpath(os.path.expanduser(name)))  # noqa: PTH111 (never raises)
            if path.is_absolute() and may_be_shown(path):
                yield path


def may_be_shown(path: Path) -> bool:
    if not (os.path.isdir(path) or os.path.isfile(path)):  # noqa: PTH112, PTH113 (never raise)
        return False
    real = path.resolve()
    private = Path.home(), Path.home() / ".cache", Path.home() / ".config", tempfile.gettempdir()
    holds_private = any(Path(folder).resolve().is_relative_to(real) for folder in private)
    return not holds_private and not _TOO_WIDE.fullmatch(str(real))


def with_installations(paths: Iterable[Path]) -> list[Path]:
    """These, and what the programs among them need in order to run."""
    found: dict[Path, None] = {}
    waiting = list(paths)
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path not in found and may_be_shown(path):
            found[path] = None
            waiting += _needed_by(path)
    return list(found)


def _needed_by(path: Path) -> Iterator[Path]:
    if path.is_symlink():
        yield path.parent.resolve() / path.readlink()
    if path.is_file():
        if path.parent.name == "bin":
            yield path.parent
    elif not os.access(path, os.R_OK | os.X_OK):
        return
    elif path.name in ("bin", "shims"):
        yield from _installation_of(path)
        yield from path.glob("python*")  # often links to another installation
    else:
        yield from _named_by_python(path)


def _installation_of(programs: Path) -> Iterator[Path]:
    root = programs.parent
    if root.name in (".local", ".cargo"):  # these hold logins too
        yield root / "lib"
    elif any((root / sign).exists() for sign in ("lib", "lib64", "libexec", "pyvenv.cfg")):
        yield root


def _named_by_python(root: Path) -> Iterator[Path]:
    """An environment's base interpreter, and the sources of what is installed as editable."""
    for line in _lines(root / "pyvenv.cfg"):
        key, _, value = line.partition("=")
        if key.strip() == "home":
            yield Path(value.strip())
    for packages in (*root.glob("lib/python3*/*-packages"), *root.glob("python3*/*-packages")):
        for file in packages.glob("*.pth"):
            for line in _lines(file):
                if line.startswith("import"):  # such as site.addsitedir("/a/folder")
                    yield from map(Path, _PATH_IN_QUOTES.findall(line))
                elif line.strip() and not line.startswith("#"):
                    yield packages / line.strip()
        for finder in packages.glob("__editable__*_finder.py"):  # setuptools' own way
            for line in _lines(finder):
                if line.startswith("MAPPING"):
                    for name in _PATH_IN_QUOTES.findall(line):
                        yield from (Path(name), Path(f"{name}.py"))


def _lines(file: Path) -> list[str]:
    return file.read_text(errors="replace").splitlines() if os.access(file, os.R_OK) else []
