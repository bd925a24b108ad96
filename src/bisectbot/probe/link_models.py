"""Fill a model cache with links to the files of a read-only one. It runs inside the sandbox.

    python -I -S link_models.py THEIRS OURS

The folders are real ones, so that what a model still lacks can be downloaded beside the links.
"""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


def link_all(theirs: Path, ours: Path) -> None:
    for parent, folders, names in os.walk(theirs):
        folders[:] = [name for name in folders if not name.startswith(".")]  # locks and the like
        inner = Path(parent).relative_to(theirs)
        (ours / inner).mkdir(parents=True, exist_ok=True)
        for name in names:
            source, place = theirs / inner / name, ours / inner / name
            if place.exists() or name.endswith((".lock", ".incomplete")):
                continue
            with suppress(OSError):  # another job may be doing the same
                place.unlink(missing_ok=True)
                if "refs" in inner.parts or name.startswith("."):  # the hub's library rewrites these
                    shutil.copyfile(source, place)
                else:
                    place.symlink_to(source)


if __name__ == "__main__":
    link_all(Path(sys.argv[1]), Path(sys.argv[2]))
