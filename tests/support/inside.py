"""bisectbot in this process: a tenth of the time, and what a test has patched stays patched."""

import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from bisectbot.cli.app import main
from bisectbot.cli.live import Lines
from bisectbot.cli.output import console
from bisectbot.config.settings import Config
from bisectbot.engine.workbench import Context
from bisectbot.home import Home

from .command import Done


class Notices(Lines):
    def __init__(self):
        super().__init__(console(stderr=True))
        self.heard = []

    def notice(self, text):
        self.heard.append(text)


def context(config=None):
    return Context(Home.default(), Config.model_validate(config or {}), Notices())


def in_process(*words):
    """The command's own `main`."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    argv, sys.argv = sys.argv, ["bisectbot", *map(str, words)]
    try:
        with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
            main()
    except SystemExit as stop:
        return Done(stop.code, out.getvalue(), err.getvalue())
    finally:
        sys.argv = argv
        for number, handler in handlers.items():
            signal.signal(number, handler)
