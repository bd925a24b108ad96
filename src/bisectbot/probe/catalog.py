"""From what was typed after --probe to a probe."""

import ast
import os
import re
import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import Mistake, did_you_mean
from ..history.repository import Repository
from ..history.trees import Tree
from ..text import decode
from ..userfiles.named import find_named
from ..userfiles.snapshots import File, snapshot, with_companions
from .header import read_header
from .probe import PYTHON, Probe
from .tests_from import with_helpers, with_its_package

_PACKAGE = Path(__file__).parent.parent
# The wheel has them inside the package; a source checkout, at its top.
BUNDLED = _PACKAGE / "probes" if (_PACKAGE / "probes").is_dir() else _PACKAGE.parent.parent / "probes"
BATTERY, AUTO_PROBE = "battery", "auto"  # under its second name, a search first compares the ends with it
_SHELLS = {".sh": "sh", ".bash": "bash"}


def named_probes(probe_dirs: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in (*probe_dirs, BUNDLED):
        if not folder.is_dir():
            raise Mistake(f"probe_dirs: {folder} isn't a folder.")
        for path in sorted(folder.iterdir()):
            if path.is_file() and not path.name.startswith((".", "_")) and _looks_runnable(path):
                found.setdefault(path.stem, path)
    found.setdefault(AUTO_PROBE, BUNDLED / f"{BATTERY}.py")
    return dict(sorted(found.items()))


def is_auto(probe: str | None, probe_dirs: Sequence[Path]) -> bool:
    """A user's own probe may have that name."""
    return probe == AUTO_PROBE and named_probes(probe_dirs)[AUTO_PROBE].parent == BUNDLED


def usable_probes(probe_dirs: Sequence[Path], complain: Callable[[str], None] = lambda _: None) -> dict[str, Probe]:
    """Each named probe that can be started."""
    probes = {}
    for name in named_probes(probe_dirs):
        try:
            probes[name] = find_probe(name, probe_dirs)
        except Mistake as error:
            complain(str(error))
    return probes


def find_probe(text: str, probe_dirs: Sequence[Path], root: Path | None = None, folder: Path | None = None) -> Probe:
    """A name, a file, or a pytest id. `root` is the user's working tree, and `folder` is where this was typed."""
    folder = folder or Path.cwd()
    name, separator, test = text.partition("::")
    known = named_probes(probe_dirs)
    path = known.get(name) or folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises on ~nobody)
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises on a name that is too long)
        if os.path.isdir(path):  # noqa: PTH112
            raise Mistake(f"The probe '{text}' is a folder. Give a file, or a command after `--`.")
        beside = [str(Path(name).with_name(other)) for other in _names_in(path.parent)] if Path(name).name else []
        hint = did_you_mean(name, [*known, *beside]) or " `bisectbot probes list` shows the named ones."
        raise Mistake(f"There is no probe '{text}'.{hint}")
    file = snapshot(path, None if path.parent == BUNDLED else root)
    source = "" if b"\0" in file.data[:100] else decode(file.data)
    if path.suffix == ".py":
        _check_syntax(file)
    is_test = separator or (path.suffix == ".py" and path.name.startswith("test_") and _only_defines_tests(source))
    words: tuple[str | File, ...] = (PYTHON, file) if is_test else (*_interpreter(file, source), file)
    pytest_id = separator + test if is_test else None
    files = with_companions([file], root, tracked_too=name in known and path.parent.resolve() != root)
    files, named = find_named([], folder, root, os.environ, files)
    return Probe(text, words, files, read_header(source, path), pytest_id, named)


def file_of_repository_test(text: str, folder: Path | None = None) -> str | None:
    """The file of a pytest id that isn't in the current folder, and so may be in the repository that is searched."""
    name, separator, _ = text.partition("::")
    is_test = name.endswith(".py") and (separator or Path(name).name.startswith("test_"))
    inside = os.path.normpath(name)
    is_here = os.path.lexists((folder or Path.cwd()) / name)
    return inside if is_test and not inside.startswith(("/", "~", "..")) and not is_here else None


def read_test(text: str, repository: Repository, commits: Sequence[str]) -> Probe:
    """A pytest id of the repository, from the first of `commits` that has the test, or else its working tree."""
    name, (_, separator, test) = os.path.normpath(text.partition("::")[0]), text.partition("::")
    function = test.partition("[")[0].rpartition("::")[2]
    places = [name, f"tests/{name}"]  # vLLM's CI prints ids from inside tests/
    wanted = [(commit, place) for commit in commits for place in places]
    for (commit, place), source in zip(wanted, repository.read(wanted), strict=True):
        if source is not None and re.search(rf"\b{re.escape(function)}\b", source):
            files = with_helpers([place], Tree(repository, commit), commits)
            return Probe(text, (PYTHON, files[0]), files, None, separator + test)
    ends = " or ".join(commit[:9] for commit in commits)
    for place in places:
        if repository.local and (repository.local / place).is_file():
            repository.notice(f"{text} isn't in {ends}, so it is taken from the working tree of {repository.name}.")
            probe = find_probe(f"{repository.local / place}{separator}{test}", [], repository.local)
            return with_its_package(replace(probe, name=text), repository, commits)
    raise Mistake(
        f"There is no probe '{text}', neither in this folder nor in {repository.name} at {ends}. "
        "If another commit or a pull request has it, add --test-from REV."
    )


def _interpreter(file: File, source: str) -> list[str]:
    """Named outright, so that the file needs no run bit."""
    if file.path.suffix == ".py":
        return [PYTHON]
    if source.startswith("#!") and (line := source[2:].partition("\n")[0].split(None, 1)):
        if not shutil.which(line[0]):
            raise Mistake(f"The probe {file.path} can't be started: its interpreter, {line[0]}, isn't there.")
        return [word.strip() for word in line]
    runnable = os.access(file.path, os.X_OK)
    if source and (runnable or file.path.suffix in _SHELLS):
        return ["bash" if shutil.which("bash") else "sh"]
    if not runnable:
        raise Mistake(f"The probe {file.path} can't be started: it isn't executable, and has no #! line.")
    return []


def _check_syntax(file: File) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(file.data)
    except (SyntaxError, ValueError) as error:
        raise Mistake(f"The probe {file.path} can't be started: {str(error).replace('<unknown>, ', '')}.") from error


def _only_defines_tests(source: str) -> bool:
    """Run as a script, such a file would pass at every commit."""
    return "def test" in source and "__main__" not in source and "\ntest" not in source


def _looks_runnable(path: Path) -> bool:
    if path.suffix in (".py", *_SHELLS):
        return True
    with path.open("rb") as file:
        start = file.read(16)
    return decode(start).startswith("#!") or (start.startswith(b"\x7fELF") and os.access(path, os.X_OK))


def _names_in(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir() if path.is_file()][:2000]
    except OSError:
        return []
