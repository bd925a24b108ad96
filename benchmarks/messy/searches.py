"""Search one messy history with the real command, and judge the result."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import logs
from .histories import MessyHistory

_DRAWS = 1100  # more than a search has runs
_FLAKE_PERCENT = 3


@dataclass(frozen=True)
class Score:
    seed: int
    troubles: list[str]
    can_be_named: bool
    # right; wrong (an innocent commit); included (a list of candidates has it); missed (a list lacks it); declined
    grade: str
    runs: int
    summary: str


def search(seed: int, program: Sequence[str], keep: Path | None = None) -> Score:
    history = MessyHistory(seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        shas = history.write(folder / "repo")
        (folder / "probe.sh").write_text(_probe(history))
        (folder / "probe.sh").chmod(0o755)
        (folder / "bisectbot.yaml").write_text(json.dumps(_configuration(history, folder)))
        variables = {
            "BISECTBOT_HOME": str(folder / "home"),
            "GITHUB_API_URL": (folder / "nowhere").as_uri(),
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",
        }
        words = ["run", "--repo", "repo", "--good", shas[0], "--bad", shas[-1], "--probe", "./probe.sh", "--json"]
        done = subprocess.run(
            [*program, *words], cwd=folder, env=os.environ | variables, capture_output=True, text=True
        )
    result = json.loads(done.stdout or "{}")
    if result.get("culprit"):
        grade = "right" if result["culprit"] == shas[history.culprit] else "wrong"
    elif result.get("candidates"):
        grade = "included" if shas[history.culprit] in result["candidates"] else "missed"
    else:
        grade = "declined"
    summary = result.get("summary") or result.get("error") or done.stderr[-300:]
    return Score(seed, history.troubles, history.can_be_named, grade, result.get("runs", 0), summary)


def _configuration(history: MessyHistory, folder: Path) -> dict[str, object]:
    # A busy machine must not look like a hang.
    settings: dict[str, object] = {"min_timeout": 300, "wheels": {"index": str(folder), "commits": "none"}}
    if history.stale:
        command = "cat */kernel include/header > built"
        command += " && ! grep -q broken=1 built" if history.broken_by == "build" else ""
        command += " && sed -i s/dev/1.0/ src/engine" if history.stale == "stamped" else ""
        inputs = ["native/"] if history.stale == "forgotten" else ["native/", "include/"]
        settings["build"] = {"command": command, "inputs": inputs}
    return settings


def _probe(history: MessyHistory) -> str:
    """It starts no process, and its luck depends only on the seed and the number of the run."""
    style, noisy = logs.STYLES[history.style], "noisy logs" in history.troubles
    draws = " ".join(f"{history.random.randrange(100)}:{history.random.randrange(100)}" for _ in range(_DRAWS))
    stop = "" if style.is_test_runner else "exit 1"
    return f"""#!/bin/sh
counter=$BISECTBOT_PROBE_STATE/runs run=0 failures=0
[ -e "$counter" ] && read run < "$counter"
run=$((run + 1)); echo $run > "$counter"
set -- {draws}; shift $((run % {_DRAWS}))
for file in src/* built; do [ -e $file ] && . ./$file; done
{_say(logs.CHATTER) if noisy else ""}
[ "$harmless" ] && {_say(history.harmless_log)}
if [ "$broken" ]; then {"exit 125" if history.broken_by == "skip" else _say(logs.BROKEN_IMPORT) + "; exit 1"}; fi
if [ ${{1%:*}} -lt {_FLAKE_PERCENT if noisy else 0} ]; then {_say(logs.FLAKE)}; exit 1; fi
if [ "$unrelated" ]; then {_say(style.unrelated)}; failures=1; {stop}
fi
if [ "$bug" ] && [ ${{1#*:}} -lt {round(100 * history.failure_rate)} ]; then
  {_say(style.bug)}; failures=$((failures + 1))
fi
[ $failures = 0 ] && exit 0
{_say(style.summary)}
exit {style.status}
"""


def _say(text: str) -> str:
    return 'printf %s "' + text.replace('"', r"\"") + '"'
