"""The command's own `main`, in this process: a tenth of the time, for tests of what stops it early."""

import signal
import sys

from bisectbot.cli.app import main

from .command import Done


def bisectbot(capsys, *words):
    argv, handlers = (
        sys.argv,
        {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)},
    )
    sys.argv = ["bisectbot", *map(str, words)]
    try:
        main()
    except SystemExit as stop:
        return Done(stop.code, *capsys.readouterr())
    finally:
        sys.argv = argv
        for number, handler in handlers.items():
            signal.signal(number, handler)
