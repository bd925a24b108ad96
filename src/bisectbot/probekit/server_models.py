"""Before `--serve` starts a server: fetch its models, and lay out a Hugging Face cache that holds them fixed.

The server goes on asking for a model by name, since its clients use that name too. It runs offline on this cache,
in which the name means the revision that the search first fetched, even if the user's own cache has moved on.
"""

import importlib.util
import json
import os
import sys
from pathlib import Path

from .main import run
from .models import fetch
from .params import Params
from .verdicts import control


def pin(view: Path, wanted: dict[str, str]) -> None:
    """`wanted` gives vLLM's load format for each `NAME` or `NAME@REVISION`."""
    for name, load_format in wanted.items():
        repository, _, revision = name.partition("@")
        if Path(repository).exists():
            continue
        snapshot = fetch(name, load_format)
        own = view / snapshot.parents[1].name
        if not own.exists():
            own.mkdir(parents=True)
            (own / "snapshots").symlink_to(snapshot.parent)
        for reference in filter(None, ("main", revision)):
            (own / "refs" / reference).parent.mkdir(parents=True, exist_ok=True)
            (own / "refs" / reference).write_text(snapshot.name)
        print(f"{repository} is at revision {snapshot.name}.")
    for own in list(view.glob("*")):  # A model may load others, which the user can put in their own cache.
        for other in (own / "snapshots").resolve().parents[1].glob("*--*"):
            if not os.path.lexists(view / other.name):
                (view / other.name).symlink_to(other)


def test(_: Params) -> str:
    view, wanted = json.loads(sys.argv[1])
    if importlib.util.find_spec("huggingface_hub"):  # Without it the server can fetch nothing either.
        with control("fetching the models"):
            pin(Path(view), wanted)
    return "the server can start"


if __name__ == "__main__":
    run(test)
