"""Fill a store in every way that the product can, and write it as the fixture of the present schema.

    PYTHONPATH=tests python tests/store/make_fixture.py

Run it once for each new schema. A released fixture is never made again.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from bisectbot.store.migrations import MIGRATIONS
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.bot_scene import Scene
from support.command import bisectbot, script, search
from support.github_stand_in import StandIn
from support.repositories import line
from support.watching import Branch

FIXTURE = Path(__file__).parent.resolve() / "fixtures" / f"schema-{len(MIGRATIONS)}.sql"
FAILS_FROM_FIVE = '[ "$(cat n)" -lt 5 ] || { echo "ValueError: too large"; exit 1; }'


def searches(folder):
    repo = line(folder / "line", 8, lambda number: {"native": str(number // 3)})
    Path("build.yaml").write_text("build: {command: cp native out, inputs: [native], outputs: [out]}")
    Path("good.yaml").write_text("env: {MODE: safe, COLOUR: red}")
    Path("bad.yaml").write_text("env: {MODE: fast, COLOUR: blue}")
    named = bisectbot(*search(repo, "--config", "build.yaml", "--", "sh", "-c", FAILS_FROM_FIVE)).json
    bisectbot("explain", named["id"])
    bisectbot(*search(repo, "--", "sh", "-c", f'[ "$(cat n)" != 4 ] || exit 125; {FAILS_FROM_FIVE}'))
    bisectbot(*search(repo, "--metric", "ms", "--", "sh", "-c", "echo ms: $((100 + $(cat n) / 5 * 20))"))
    bisectbot(*search(repo, "--max-runs", "4", "--", "sh", "-c", FAILS_FROM_FIVE))
    bisectbot("check", "bad", "--repo", repo.path, "--", "sh", "-c", FAILS_FROM_FIVE)
    sides = ["--good", "good.yaml", "--bad", "bad.yaml"]
    bisectbot("env", "--rev", "good", "--repo", repo.path, *sides, "--", "sh", "-c", '[ "$MODE" = safe ]')


def watch(folder):
    branch = Branch(folder)
    branch.probes.append(script(folder / "speed.sh", "# --- probe\n# metric: ms\n# ---\necho ms: 100").name)
    branch.tick()
    branch.push({}, {"bug": "too large"}, {})
    branch.tick()


def bot(folder):
    github = StandIn()
    os.environ.update(GITHUB_API_URL=github.url, GITHUB_TOKEN="the-bots-token")
    scene = Scene(folder, github)
    scene.serve_once()
    scene.comment()
    scene.serve_once()
    github.stop()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chdir(folder)
        os.environ.update(BISECTBOT_HOME=str(folder / "home"), GITHUB_API_URL=(folder / "nowhere").as_uri())
        for fill in (searches, watch, bot):
            fill(folder)
        with closing(sqlite3.connect(Store(Home.default()).path)) as connection:
            lines = [*connection.iterdump(), f"PRAGMA user_version = {len(MIGRATIONS)};", ""]
        FIXTURE.write_text("\n".join(lines).replace(name, "/example").replace(sys.prefix, "/example/python"))


if __name__ == "__main__":
    main()
