"""Stands in for `cmake` while vLLM's setup.py runs, since setup.py can only build everything.

It has CMake describe its targets, notes which ones setup.py asks for, and leaves out those that needn't be built.
"""

import json
import os
import sys
from pathlib import Path

REQUESTED = "requested-targets.json"  # in the build folder
STOPPED = "bisectbot: configured, and nothing is compiled yet"


def main(words: list[str]) -> None:
    orders = json.loads(os.environ["BISECTBOT_CMAKE"])
    skipped = orders["skip"]
    if words[:1] == ["--build"]:
        if targets := [word.removeprefix("--target=") for word in words if word.startswith("--target=")]:
            Path(REQUESTED).write_text(json.dumps(targets))
        if orders["only_configure"]:
            sys.exit(STOPPED)
        if targets and set(targets) <= set(skipped):
            return
        words = [word for word in words if word not in {f"--target={name}" for name in skipped}]
    elif words[:1] == ["--install"]:
        if words[-2:-1] == ["--component"] and words[-1] in skipped:
            return
    elif words and Path(words[0], "CMakeLists.txt").exists():
        query = Path(".cmake/api/v1/query")  # see cmake-file-api(7)
        query.mkdir(parents=True, exist_ok=True)
        for kind in ("codemodel-v2", "cmakeFiles-v1"):
            (query / kind).touch()
    os.execv(orders["program"], [orders["program"], *words])


if __name__ == "__main__":
    main(sys.argv[1:])
