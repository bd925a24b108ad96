"""Whose a file is: the repository's, the user's, or a product of the user's own build."""

import os
from pathlib import Path

from ..history.git import git_or_none

SCRIPTS = frozenset((".py", ".sh", ".bash", ".js", ".rb", ".pl"))
DATA = frozenset((".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".csv"))
# Projects tell git to ignore these because they are large or personal, not because a build makes them.
_NEVER_BUILT = DATA | {
    *(".safetensors", ".gguf", ".pt", ".pth", ".model", ".jinja", ".parquet", ".tsv", ".npy", ".env", ".pem"),
    *(".wav", ".mp3", ".mp4", ".png", ".jpg", ".jpeg"),
}
COMPILED = frozenset((".so", ".o", ".a", ".pyc", ".pyd", ".whl", ".class", ".jar"))
_BUILD_FOLDERS = frozenset(("build", "_build", "dist", "out", "target", "node_modules"))
_BUILD_MARKS = ("CMakeCache.txt", "build.ninja")


def inside_of(path: Path, root: Path | None) -> str | None:
    """Its place in the user's working tree, `root`."""
    real = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    if root is None or not real.is_relative_to(root) or {".git", "site-packages"} & set(real.relative_to(root).parts):
        return None
    return str(real.relative_to(root))


def is_tracked(root: Path | None, path: Path) -> bool:
    inside = inside_of(path, root)
    return bool(root and inside and git_or_none(root, "ls-files", "--", f":(literal){inside}"))


def is_built(path: Path, root: Path | None) -> bool:
    """Whether an untracked path is what the user's own build made. That never stands in for a commit's."""
    inside = inside_of(path, root)
    if root is None or inside is None:
        return any(os.path.exists(folder / mark) for folder in (path, path.parent) for mark in _BUILD_MARKS)  # noqa: PTH110
    if path.suffix in COMPILED or _starts_with(path, b"\x7fELF"):
        return True
    folders = [root / part for part in (Path(inside), *Path(inside).parents[:-1]) if (root / part).is_dir()]
    for folder in folders:
        is_for_builds = folder.name in _BUILD_FOLDERS or any((folder / mark).exists() for mark in _BUILD_MARKS)
        if is_for_builds and not is_tracked(root, folder):
            return not _is_model(path)
    # Only the project's own rules count: the user's private ones are for the user's own scripts.
    rule = git_or_none(root, "check-ignore", "--verbose", "--", inside) or ""
    source, _, pattern = rule.partition("\t")[0].partition(":")
    if not source.endswith(".gitignore") or source.startswith("/") or ":!" in pattern:
        return False
    return not any(entry.suffix in _NEVER_BUILT for entry in ([path] if path.is_file() else path.iterdir()))


def is_installed(path: Path) -> bool:
    """Whether it lies in a Python environment, which works only where it is."""
    marks = (folder / mark for folder in (path, *path.parents) for mark in ("pyvenv.cfg", "conda-meta"))
    return any(map(os.path.exists, marks))


def is_script(path: Path) -> bool:
    # What is installed in a bin/ is a tool, such as pytest, which belongs where it is.
    return path.suffix in SCRIPTS or (path.parent.name != "bin" and _starts_with(path, b"#!"))


def _is_model(path: Path) -> bool:
    entries = path.iterdir() if path.is_dir() else [path]
    return any(entry.suffix in (".safetensors", ".gguf") for entry in entries)


def _starts_with(path: Path, start: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(start)) == start
    except OSError:
        return False
