"""Each variant has a home folder of its own, so that what it caches there decides no other's verdict.

Outside a sandbox it starts as a view of the user's. What is in plain sight there, such as ~/models,
is linked. Hidden folders are where programs keep their state, so those are made anew, with links to
what they hold, and new files stay in the variant's.
"""

import os
import re
import shutil
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# What these hold is the same for every commit, and costly to fetch.
_DOWNLOADS = re.compile(r"\.?(huggingface|modelscope|kagglehub|keras|ollama|pip|uv|npm|m2|s?ccache)")
# Code that the user's own runs compiled must not stand in for a commit's.
_COMPILED = re.compile(
    r"\.?(nv|triton|humming|flashinfer|vllm|deep_gemm|tilelang|tvm-ffi|cupy|numba|outlines|bisectbot"
    r"|torch_extensions|torchinductor.*|(.*[_-])?(jit|kernels?)([_-].*)?)"
)
_COMPILED_FILES = (".so", ".o", ".cubin", ".ptx", ".pyc")
_ALWAYS_OPENED = (".cache", ".config", ".local", ".local/share", ".local/state")
_MOST_ENTRIES = 100  # in other hidden folders. One that would go past this is linked whole.
_LARGEST_COPY = 64_000  # bytes

_filled: set[tuple[Path, int]] = set()


def enter_home(home: Path, shell: Mapping[str, str], confined: bool) -> dict[str, str]:
    """Get it ready, and return the variables that lead there. `shell` has the user's."""
    own = {"HOME": str(home)}
    if confined:
        return own
    users = Path(shell.get("HOME") or Path.home())
    cache = Path(shell.get("XDG_CACHE_HOME") or users / ".cache")
    if (home, home.stat().st_ino) not in _filled or not (home / ".cache").exists():
        home.chmod(0o700)
        _fill(home, users, cache)
        _filled.add((home, home.stat().st_ino))
    # Named outright, since the user may not have these folders yet.
    downloads = {
        "HF_HOME": cache / "huggingface",
        "TORCH_HOME": cache / "torch",
        "MODELSCOPE_CACHE": users / ".cache/modelscope/hub",
        "VLLM_ASSETS_CACHE": cache / "vllm/assets",
        "UV_CACHE_DIR": cache / "uv",
        "PIP_CACHE_DIR": cache / "pip",
    }
    own |= {name: str(folder) for name, folder in downloads.items() if name not in shell}
    return own | {"XDG_CACHE_HOME": str(home / ".cache")}


def _fill(home: Path, users: Path, cache: Path) -> None:
    """Adds what is missing, and never changes what a run left."""
    with suppress(FileExistsError):
        (home / ".cache").mkdir()
    waiting = deque([(cache, ".cache")])
    waiting += [(Path(entry.path), entry.name) for entry in _entries(users) if entry.name != ".cache"]
    room = _MOST_ENTRIES
    while waiting:
        source, name = waiting.popleft()
        place = home / name
        with suppress(OSError):  # it is there already, or the user's can't be read
            if not name.startswith("."):
                place.symlink_to(source)
            elif _is_compiled(source, name) or place.is_symlink():
                continue
            elif not source.is_dir():
                _add_file(source, place, name)
            elif name not in _ALWAYS_OPENED and (_is_shared(source) or len(_entries(source)) > room):
                place.symlink_to(source)
            else:
                place.mkdir(exist_ok=True)
                inner = _entries(source)
                waiting += [(Path(entry.path), f"{name}/{entry.name}") for entry in inner]
                room -= 0 if name in _ALWAYS_OPENED else len(inner)


def _is_compiled(source: Path, name: str) -> bool:
    if source.is_dir():
        return bool(_COMPILED.fullmatch(source.name)) and not name.startswith(".config/")
    return name.startswith(".cache/") and source.suffix in _COMPILED_FILES


def _is_shared(folder: Path) -> bool:
    """Downloads, and installed programs."""
    installed = folder.name in ("bin", "lib") or (folder / "bin").is_dir()
    return installed or bool(_DOWNLOADS.fullmatch(folder.name))


def _add_file(source: Path, place: Path, name: str) -> None:
    """A cache's small files are stamps and indexes, which programs rewrite in place."""
    if not name.startswith(".cache/") or not source.is_file() or source.stat().st_size > _LARGEST_COPY:
        place.symlink_to(source)
    elif not place.exists():
        shutil.copy2(source, place)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []
