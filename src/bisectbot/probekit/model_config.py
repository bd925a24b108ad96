"""Print a hub model's config.json for `shrink`, and fetch none of its weights."""

import json
import sys

from .main import run
from .models import fetch
from .params import Params


def test(_: Params) -> str:
    config = json.loads((fetch(sys.argv[1], "dummy") / "config.json").read_bytes())
    for line in json.dumps(config, indent=0).splitlines():
        print(f"config.json: {line}")
    return "the model's configuration was read"


if __name__ == "__main__":
    run(test)
