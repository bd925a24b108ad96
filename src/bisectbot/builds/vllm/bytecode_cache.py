"""Runs inside the tested environment: compiled Python is kept by the hash of its source, for all commits.

A checkout is cleaned for each run, so without this each process would compile a thousand of vLLM's modules.
It also serves an environment that has no bytecode and may write none, as in many container images.
"""

import _imp
import contextlib
import hashlib
import importlib.util
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


def install(folder: str) -> None:
    usual = SourceFileLoader.get_code
    checkout = os.environ["BISECTBOT_CHECKOUT"] + os.sep

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = str(loader.path)
        lacks_bytecode = sys.dont_write_bytecode and not Path(importlib.util.cache_from_source(path)).exists()
        if type(loader) is SourceFileLoader and (path.startswith(checkout) or lacks_bytecode):
            return _compiled(loader, path, Path(folder))
        return usual(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _compiled(loader: SourceFileLoader, path: str, folder: Path) -> CodeType:
    source = loader.get_data(path)
    cached = folder / hashlib.sha256(importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize]) + source).hexdigest()
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        code: CodeType = marshal.loads(cached.read_bytes())
        # As Python does for a module that has moved.
        _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
        return code
    code = loader.source_to_code(source, path)
    with contextlib.suppress(OSError):
        folder.mkdir(exist_ok=True)
        unfinished = cached.with_suffix(f".{os.urandom(6).hex()}")
        unfinished.write_bytes(marshal.dumps(code))
        unfinished.replace(cached)
    return code
