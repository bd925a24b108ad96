"""Use a folder that tested code could write, without following a link that it left there.

Our own process is outside the sandbox, so such a link could have it read a secret or overwrite a file.
`root` is a folder that tested code can fill but not replace. It must not be running there meanwhile.
"""

import errno
import os
import shutil
from pathlib import Path


def stays_inside(root: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def is_file(root: Path, path: Path) -> bool:
    """Whether it is a plain file inside `root`. A pipe isn't: reading one would never end."""
    return stays_inside(root, path) and path.is_file()


def to_read(root: Path, path: Path) -> Path:
    """The same path. Anything but a plain file inside `root` counts as missing."""
    if not is_file(root, path):
        raise FileNotFoundError(errno.ENOENT, f"No such file inside {root}", str(path))
    return path


def read_text(root: Path, path: Path) -> str:
    """Empty if it is no plain file inside `root`."""
    return path.read_text(errors="replace") if is_file(root, path) else ""


def to_write(root: Path, path: Path) -> Path:
    """The same path, with its folders made inside `root`, and nothing in its own place."""
    names = path.relative_to(root).parts
    if not names or ".." in names:
        raise PermissionError(errno.EACCES, f"Not inside {root}", str(path))
    root.mkdir(parents=True, exist_ok=True)
    folder = root
    for name in names[:-1]:
        folder = folder / name
        if not (stays_inside(root, folder) and folder.is_dir()):
            folder.unlink(missing_ok=True)
            folder.mkdir()
    remove_tree(path)
    return path


def new_folder(root: Path, path: Path) -> Path:
    """An empty folder at this path inside `root`."""
    to_write(root, path).mkdir()
    return path


def remove_tree(path: Path) -> None:
    """Remove a folder, including what a build left read-only. Of a link, only the link goes."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _make_writable(path)
        shutil.rmtree(path)


def emptied(folder: Path) -> Path:
    remove_tree(folder)
    folder.mkdir()
    return folder


def _make_writable(folder: Path) -> None:
    folder.chmod(0o700)
    for child in folder.iterdir():
        if not child.is_symlink() and child.is_dir():
            _make_writable(child)
