"""The process behind `Server`: `vllm serve`, with its flags spelled for this commit."""

import importlib
import importlib.util
import os
import sys
from typing import Any

from .arguments import Release, as_flags, fit
from .child import child_main
from .verdicts import untestable

_USAGE_ERROR = 2


def serve(job: dict[str, Any]) -> None:
    os.environ.pop("VLLM_API_KEY", None)  # The user's key is for the user's servers.
    release = Release.installed()
    flags = as_flags(fit(job["arguments"], release, tiny=job["tiny"]), release)
    address = ["--host", job["host"], "--port", str(job["port"])]
    sys.argv = ["vllm", "serve", job["model"], *address, "--served-model-name", job["name"], *flags]
    # The command moved in 0.7.3. Its launcher script isn't there when a checkout is only on the path.
    command = "vllm.entrypoints.cli.main" if importlib.util.find_spec("vllm.entrypoints.cli") else "vllm.scripts"
    try:
        importlib.import_module(command).main()
    except SystemExit as stop:
        if stop.code == _USAGE_ERROR:
            untestable(f"this commit's server doesn't take {' '.join(flags)}")
        raise


if __name__ == "__main__":
    child_main(serve)
