"""Record what a release offers to scripts, for `test_released_interface.py`.

    PYTHONPATH=RELEASE/src:tests python tests/cli/record_interface.py RELEASE 0.2.0

RELEASE is a checkout of that release. Run it once for each.
"""

import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

import typer

from bisectbot import probekit
from bisectbot.cli.app import app
from bisectbot.config.settings import Config
from support import interface
from support.command import finish, start


def documented_lines(release):
    """Each command line in a block of the release's manual."""
    for page in [release / "README.md", *sorted(release.glob("docs/*.md"))]:
        blocks = re.findall(r"^```\w*\n(.*?)^```", page.read_text().replace("\\\n", " "), re.M | re.S)
        for line in re.findall(r"^(?:\$ |\w+=\S+ )*bisectbot (.*)", "\n".join(blocks), re.M):
            try:
                words = shlex.split(line, comments=True)
            except ValueError:  # a quoted text goes on in the next line
                words = shlex.split(line + "'")
            redirections = (place for place, word in enumerate(words) if word in ("|", ">", "&&"))
            yield words[: next(redirections, None)]


def main(release, name):
    target = Path(__file__).resolve().parent / "released" / f"{name}.json"
    lines = list(documented_lines(Path(release)))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        nowhere = Path(folder, "nowhere").as_uri()
        Path("gitconfig").write_text(f'[url "{nowhere}/"]\n\tinsteadOf = https://github.com/\n')
        os.environ.update(BISECTBOT_HOME=f"{folder}/home", GIT_CONFIG_GLOBAL=f"{folder}/gitconfig")
        os.environ.update(GITHUB_API_URL=nowhere, UV_DEFAULT_INDEX=nowhere, CUDA_VISIBLE_DEVICES="")
        printed = interface.json_keys(Path(folder), lambda *words: finish(start(*words)))
    offered = {
        "options": interface.options_of(typer.main.get_command(app)),
        "lines": list(map(shlex.join, lines)),
        "json": {command: " ".join(sorted(keys)) for command, keys in printed.items()},
        "configuration": sorted(interface.keys_of_model(Config)),
        "probekit": probekit.__all__,
    }
    target.parent.mkdir(exist_ok=True)
    target.write_text(json.dumps(offered, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
