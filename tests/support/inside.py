"""bisectbot in this process: a tenth of the time."""

import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from bisectbot.cli.app import main
from bisectbot.cli.live import Lines
from bisectbot.cli.output import console
from bisectbot.commands.parts import Context
from bisectbot.config.settings import Config
from bisectbot.system.home import Home

from .command import Done


class Notices(Lines):
    made = 0

    def __init__(self):
        Notices.made += 1
        super().__init__(console(stderr=True))
        self.heard = []

    def notice(self, text):
        self.heard.append(text)


def context(config=None, **more):
    return Context(Home.default(), Config.model_validate(config or {}), Notices(), **more)


def in_process(*words, open_executor=None):
    """The command's own `main`."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    argv, sys.argv = sys.argv, ["bisectbot", *map(str, words)]
    try:
        with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
            main(open_executor)
    except SystemExit as stop:
        return Done(stop.code, out.getvalue(), err.getvalue())
    finally:
        sys.argv = argv
        for number, handler in handlers.items():
            signal.signal(number, handler)
