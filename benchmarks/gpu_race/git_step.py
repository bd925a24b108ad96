"""What a careful person hands to `git bisect run`: start the server, ask it, and end it."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import races

GOOD, BAD, SKIP = 0, 1, 125
VERDICTS = {GOOD: "good", BAD: "bad", SKIP: "skip"}
START_SECONDS = 600
ADDRESS = f"http://127.0.0.1:{races.PORT}"


def gets_ready(server: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            urllib.request.urlopen(f"{ADDRESS}/health", timeout=START_SECONDS).close()
        except OSError:
            time.sleep(0.1)
        else:
            return True
    return False


def ask(race: races.Race, address: str) -> tuple[int, str]:
    """The verdict, and what the server said."""
    request = urllib.request.Request(
        f"{address}/v1/chat/completions",
        json.dumps(race.body).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=120) as reply:
            text = json.load(reply)["choices"][0]["message"]["content"] or ""
    except urllib.error.HTTPError as error:
        return BAD, f"HTTP {error.code}"
    except OSError as error:
        return SKIP, str(error)
    return GOOD if race.match in text else BAD, ascii(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("race", choices=races.RACES)
    parser.add_argument("line", help="the server's command")
    parser.add_argument("logs", type=Path, help="a folder for the server's log")
    options = parser.parse_args()
    commit = races.git(Path.cwd(), "rev-parse", "--short", "HEAD").decode().strip()

    started = time.monotonic()
    with (options.logs / f"{commit}.log").open("wb") as log:
        command = shlex.split(options.line)
        server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        if gets_ready(server):
            verdict, said = ask(races.RACES[options.race], ADDRESS)
        else:
            verdict, said = SKIP, "the server didn't start"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    print(f"{commit}: {VERDICTS[verdict]} after {time.monotonic() - started:.1f} s, {said}")
    return verdict


if __name__ == "__main__":
    sys.exit(main())
