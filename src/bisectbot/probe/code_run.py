"""Which code a run went through: by the tracebacks that it printed, and by tracing it."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

from ..system import untrusted
from ..system.logs import read_tail
from ..text import without_colours

_MOST_FRAMES = 100  # the last ones
_LAST_OUTPUT = 200_000  # characters
_LONGEST_RECORD = 20_000_000  # bytes
_FRAME = re.compile(
    r'File "(?P<python>[^"\n]{1,500})", line \d+, in (?P<function>[\w<>]+)'
    # Not a logger's [file.py:12], which older vLLM prints without the first bracket.
    r"|(?<![\[\w./\\-])(?P<other>[\w./\\-]{1,500}\.(?:py|c|cc|cpp|cu|cuh|h|hpp|rs|go|js|ts|java)):\d++(?!\])"
    r"(?:: in (?P<in_pytest>\w+))?"
)


def frames_in(text: str) -> list[tuple[str, str]]:
    """Each is a file and a function, or "" where none is named."""
    found = (
        (
            (one["python"] or one["other"]).replace("\\", "/").removeprefix("./"),
            one["function"] or one["in_pytest"] or "",
        )
        for one in _FRAME.finditer(without_colours(text))
    )
    return list(dict.fromkeys(reversed(list(found))))[:_MOST_FRAMES][::-1]


def without_frames(text: str) -> str:
    return _FRAME.sub(" ", text)


def own_frames(output: str, checkout: Path) -> tuple[tuple[str, str], ...]:
    """Without other packages' Python. Native code keeps the path that it was compiled at."""
    frames = ((path.removeprefix(f"{checkout}/"), function) for path, function in frames_in(output[-_LAST_OUTPUT:]))
    return tuple(frame for frame in frames if not (frame[0].startswith("/") and frame[0].endswith(".py")))


def install_tracer(folder: Path) -> Path:
    """Every Python that has this folder first on its path is traced."""
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("tracer.py"), folder / "sitecustomize.py")
    return folder


def read_trace(folder: Path, checkout: Path) -> dict[str, tuple[str, ...]]:
    """The functions that ran in each file of the checkout. A file that was only read has none."""
    ran: dict[str, set[str]] = defaultdict(set)
    roots = f"{checkout}/", f"{checkout.resolve()}/"
    if not untrusted.is_file(folder.parent, folder / "record"):
        return {}
    for line in read_tail(folder / "record", _LONGEST_RECORD).splitlines():
        function, _, path = line.partition("\t")
        if root := next(filter(path.startswith, roots), None):
            ran[path.removeprefix(root)].add(function)
    return {path: tuple(sorted(filter(None, functions))) for path, functions in ran.items()}
