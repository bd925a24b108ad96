"""The command's `main` in a process of its own, forked with its imports done. They take longer than most searches."""

import functools
import multiprocessing.forkserver
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["support.preloaded"])


@functools.cache
def _start_the_server():
    """Before Python 3.13 it finds what to preload only through PYTHONPATH."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent.parent)):
        multiprocessing.forkserver.ensure_running()


def forked(words, timeout):
    """Its exit status, standard output and standard error."""
    _start_the_server()
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("out", "err")]
        process = _SERVER.Process(target=_main, args=(list(map(str, words)), dict(os.environ), outputs))
        process.start()
        process.join(timeout)
        status = process.exitcode
        process.kill()
        assert status is not None, "it never ended"
        return status, *(path.read_text(errors="replace") for path in outputs)


def _main(words, variables, outputs):
    from bisectbot.cli.app import main

    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["bisectbot", *words]
    main()
