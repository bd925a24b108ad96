"""What the server of `forking.py` does once, so that no forked command has to."""

import gc
import importlib
import pkgutil

from bisectbot import commands
from bisectbot.cli.app import command_line
from bisectbot.probe import doings
from bisectbot.system.preloading import compiled

for name in ("git", "numpy.random", "pytest", "bisectbot.cli.live", "bisectbot.reports.html"):
    importlib.import_module(name)
for module in pkgutil.walk_packages(commands.__path__, "bisectbot.commands."):
    importlib.import_module(module.name)
command_line()
compiled(doings.SOURCE)
gc.freeze()  # or each child would copy every page, by looking for garbage there
