"""Record what a release offers to scripts, for `test_released_interface.py`.

    PYTHONPATH=tests python tests/cli/record_interface.py VERSION

Run it at the release's last commit, and never again for that version.
"""

import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from bisectbot import probekit
from bisectbot.cli.app import command_line
from bisectbot.config.settings import Config
from support import interface
from support.command import finish, start

ROOT = Path(__file__).resolve().parents[2]


def documented_lines():
    """Each command line in a block of the manual."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```\w*\n(.*?)^```", page.read_text().replace("\\\n", " "), re.M | re.S)
        for line in re.findall(r"^(?:\$ |\w+=\S+ )*bisectbot (.*)", "\n".join(blocks), re.M):
            try:
                words = shlex.split(line, comments=True)
            except ValueError:  # a quoted text goes on in the next line
                words = shlex.split(line + "'")
            redirections = (place for place, word in enumerate(words) if word in ("|", ">", "&&"))
            yield words[: next(redirections, None)]


def main(name):
    target = ROOT / "tests" / "cli" / "released" / f"{name}.json"
    lines = list(documented_lines())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        nowhere = Path(folder, "nowhere").as_uri()
        Path("gitconfig").write_text(f'[url "{nowhere}/"]\n\tinsteadOf = https://github.com/\n')
        os.environ.update(BISECTBOT_HOME=f"{folder}/home", GIT_CONFIG_GLOBAL=f"{folder}/gitconfig")
        os.environ.update(GITHUB_API_URL=nowhere, UV_DEFAULT_INDEX=nowhere, CUDA_VISIBLE_DEVICES="")
        printed = interface.json_keys(Path(folder), lambda *words: finish(start(*words)))
    offered = {
        "options": interface.options_of(command_line()),
        "lines": list(map(shlex.join, lines)),
        "json": {command: " ".join(sorted(keys)) for command, keys in printed.items()},
        "configuration": sorted(interface.keys_of_model(Config)),
        "probekit": probekit.__all__,
    }
    target.parent.mkdir(exist_ok=True)
    target.write_text(json.dumps(offered, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
