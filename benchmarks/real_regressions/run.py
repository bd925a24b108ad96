"""Search for real regressions in vLLM's history, with the installed command and no GPU."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import table
from regressions import HALVES, HERE, Case, History, read_cases

from bisectbot.store.store import Store
from bisectbot.system.home import Home

PROGRAM = Path(sys.executable).with_name("bisectbot")
UNDOINGS_WANTED = 0.8


def start_new_store(home: Path, case: Case) -> Path:
    """Point the home's state at an empty folder. Only the environments' versions carry over."""
    state = home / "state"
    if state.exists() and not state.is_symlink():
        sys.exit(f"{home} holds other searches. Give --home a folder for this benchmark alone.")
    for name in ("stores", "environments"):
        (home / name).mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{case.name}-", dir=home / "stores"))
    (folder / "environments").symlink_to(home / "environments")
    state.unlink(missing_ok=True)
    state.symlink_to(folder)
    return folder


def bisectbot(history: History, home: Path, case: Case, *words: str) -> dict[str, Any]:
    command = [PROGRAM, *words, "--repo", history.repository, "--probe", case.probe]
    command += ["--config", HERE / "bisectbot.yaml", "--builds", "none", "--jobs", "1", "--json"]
    variables = os.environ | {"BISECTBOT_HOME": str(home)}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=variables)
    printed: dict[str, Any] = json.loads(done.stdout or "{}")
    # A full disk or an index that is down says nothing of the search, so it is never saved.
    if not printed or "error" in printed:
        sys.exit(f"{case.name}: bisectbot stopped with exit {done.returncode}.\n{done.stdout}")
    return printed


def search(history: History, home: Path, case: Case) -> table.Record:
    store = start_new_store(home, case)
    ends = ["--good", history.commit(case.good), "--bad", history.commit(case.bad)]
    started = time.perf_counter()
    printed = bisectbot(history, home, case, "run", *ends)
    seconds = time.perf_counter() - started

    # The JSON counts the runs, and only the store says what each was for.
    result = Store(Home.at(home)).search(printed["id"]).result
    assert result
    runs = [run for run in result.runs if run.verdict != "built"]
    return {
        "name": case.name,
        "kind": case.kind,
        "half": case.half,
        "commits": history.suspects(case),
        "culprit": history.commit(case.culprit),
        "git_runs": history.git_bisect_runs(case),
        "seconds": seconds,
        "store": str(store),
        "runs": [run.model_dump(mode="json") for run in runs],
        "result": printed,
    }


def saved_search(history: History, home: Path, case: Case, results: Path) -> table.Record:
    saved = results / f"{case.name}.json"
    if not saved.exists():
        print(f"Searching for {case.name}", file=sys.stderr)
        record = search(history, home, case)
        results.mkdir(parents=True, exist_ok=True)
        unfinished = saved.with_suffix(".part")
        unfinished.write_text(json.dumps(record, indent=1))
        unfinished.replace(saved)
    return dict(json.loads(saved.read_text()))


def verify(history: History, home: Path, case: Case) -> bool:
    """The probe passes before the culprit, and fails alike at the culprit and the bad end."""
    start_new_store(home, case)
    culprit = history.commit(case.culprit)
    revisions = [history.commit(case.good), f"{culprit}^", culprit, history.commit(case.bad)]
    checked = [bisectbot(history, home, case, "check", revision) for revision in revisions]
    verdicts = [check["verdict"] for check in checked]
    failures = {check["failure"] for check in checked[2:]}
    sound = verdicts == ["good", "good", "bad", "bad"] and len(failures) == 1
    print(f"{case.name}: {'sound' if sound else 'UNSOUND'}, {verdicts}, {failures}", flush=True)
    return sound


def read_arguments(known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases, or a half; by default all")
    parser.add_argument("--repo", type=Path, required=True, help="a clone of vLLM, on main")
    parser.add_argument(
        "--home",
        type=Path,
        default=Home.default().cache / "real-regressions",
        help="the BISECTBOT_HOME of the searches, which keeps their environments",
    )
    parser.add_argument(
        "--results",
        type=Path,
        help="a case that has a result in this folder isn't run again; by default HOME/results",
    )
    parser.add_argument("--verify", action="store_true", help="test the cases, and don't search")
    given = parser.parse_intermixed_args()
    for name in given.names:
        if name not in known:
            parser.error(f"there is no case {name}. Choose from {', '.join(known)}.")
    return given


def main() -> None:
    cases = read_cases()
    given = read_arguments([*HALVES, *cases])
    names = set(given.names or HALVES)
    chosen = [case for case in cases.values() if names & {case.name, case.half}]
    history = History(given.repo)
    home = given.home.resolve()
    if given.verify:
        sound = [verify(history, home, case) for case in chosen]
        sys.exit(0 if all(sound) else 1)

    results = given.results or home / "results"
    records = [saved_search(history, home, case, results) for case in chosen]
    print(table.markdown(records))
    all_right = all(table.verdict(record) == "right" for record in records)
    undoings = sum(map(table.undoing_was_tested, records))
    sys.exit(0 if all_right and undoings >= UNDOINGS_WANTED * len(records) else 1)


if __name__ == "__main__":
    main()
