"""Search one messy history as a user would, and judge the result."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bisectbot.commands.mark import mark
from bisectbot.commands.parts import Context
from bisectbot.commands.run import bisect
from bisectbot.config.settings import Config
from bisectbot.errors import BisectbotError, Mistake
from bisectbot.model.request import Request
from bisectbot.reports.as_json import result_json
from bisectbot.system.home import Home

from . import logs, project
from .histories import NEED_PROCESSES, MessyHistory
from .in_process import PROBE, InProcess

_OPTIONS: dict[str, dict[str, Any]] = {
    "warning": {"bad_if": "contain NaN"},
    "latency": {"metric": "latency"},
    "server good-if": {"good_if": "Paris"},
    "server bad-if": {"bad_if": "Lyon"},
    "server benchmark": {"metric_regex": r"Mean TTFT \(ms\): +([\d.]+)"},
}
_SMALL_BUDGETS = range(12, 22)


@dataclass(frozen=True)
class Score:
    seed: int
    kind: str
    troubles: list[str]
    real_processes: bool
    can_be_named: bool
    # right; wrong (an innocent commit); included (a list of candidates has it); missed (a list lacks it); declined
    grade: str
    runs: int
    summary: str


def probe_settings(history: MessyHistory) -> dict[str, Any]:
    texts = {"chatter": logs.CHATTER, "flake": logs.FLAKE, "harmless": history.harmless_log}
    return {
        **asdict(logs.STYLES[history.style]),
        **{name: name in history.troubles for name in NEED_PROCESSES},
        **texts,
        "seed": history.seed,
        "kind": history.kind,
        "rate": history.failure_rate,
        "decimal": history.decimal,
        "noisy": "noisy logs" in history.troubles,
    }


def search(seed: int, real_processes: bool = False, keep: Path | None = None) -> Score:
    history = MessyHistory(seed)
    real_processes = real_processes or any(name in history.troubles for name in NEED_PROCESSES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        shas = history.write(folder / "repo")
        result = _User(history, shas, folder, real_processes).search()
    culprit = shas[history.culprit]
    if result.get("culprit"):
        grade = "right" if result["culprit"] == culprit else "wrong"
    elif result.get("candidates"):
        grade = "included" if culprit in result["candidates"] else "missed"
    else:
        grade = "declined"
    summary = result.get("summary") or result.get("error", "")
    for number, sha in enumerate(shas):
        summary = summary.replace(sha[:9], f"commit {number}")
    runs = result.get("runs", 0)
    return Score(seed, history.kind, history.troubles, real_processes, history.can_be_named, grade, runs, summary)


class _User:
    def __init__(self, history: MessyHistory, shas: Sequence[str], folder: Path, real_processes: bool) -> None:
        self._history, self._shas, self._folder = history, shas, folder
        settings = probe_settings(history)
        self._context = None
        if not real_processes:
            config, home = Config.model_validate(self._configuration()), Home.at(folder / "home")
            self._context = Context(home, config, open_executor=InProcess(settings), folder=folder)
        (folder / "check.py").write_text(f"SETTINGS = {settings!r}\n{PROBE.read_text()}")
        (folder / "bisectbot.yaml").write_text(json.dumps(self._configuration()))
        self._variables = {
            "BISECTBOT_HOME": str(folder / "home"),
            "GITHUB_API_URL": (folder / "nowhere").as_uri(),
            "CUDA_VISIBLE_DEVICES": "",
            "OPENBLAS_NUM_THREADS": "1",
        }

    def search(self) -> Mapping[str, Any]:
        """The first result that names a commit, or the last."""
        history, troubles = self._history, self._history.troubles
        request = self._folder / "request.txt"
        if "changed file" in troubles or "changed variable" in troubles:
            request.write_text("other")
            self._run("other" if "changed variable" in troubles else "own")
        request.write_text("own")
        if "a right mark" in troubles:
            number = history.random.randrange(1, len(self._shas) - 1)
            self._mark(self._run(max_runs=4).get("id", ""), number)
        for budget in _SMALL_BUDGETS if "small budgets" in troubles else ():
            if (result := self._run(max_runs=budget)).get("culprit"):
                return result
        return self._run()

    def _configuration(self) -> dict[str, object]:
        # A busy machine must not look like a hang.
        settings: dict[str, object] = {"min_timeout": 300, "wheels": {"index": str(self._folder), "commits": "none"}}
        if stale := self._history.stale:
            inputs = ["native/"] if stale == "forgotten" else ["native/", "include/"]
            settings["build"] = {"command": project.BUILD, "inputs": inputs}
        return settings

    def _run(self, model: str = "own", **options: Any) -> Mapping[str, Any]:
        kind, folder = self._history.kind, self._folder
        command = [sys.executable, "-S", str(folder / "check.py")]
        command += [str(folder / "request.txt")] if "changed file" in self._history.troubles else []
        if kind.startswith("server"):
            options["serve"] = f"FAULT={kind.removeprefix('server ')} {sys.executable} -S serve.py"
        ends: dict[str, Any] = {"good": self._shas[0], "bad": self._shas[-1], "repo": str(folder / "repo")}
        request = Request(command=tuple(command), **ends, **_OPTIONS.get(kind, {}), **options)
        if not self._context:
            return self._command(["run", "--json", *request.flags()], MESSY_MODEL=model)
        try:
            return result_json(bisect(request, self._context))
        except BisectbotError as error:
            return {"error": str(error)}

    def _mark(self, search_id: str, number: int) -> None:
        verdict = "bad" if self._history.has(number, "bug") else "good"
        if not self._context:
            self._command(["mark", search_id, self._shas[number], verdict])
            return
        with contextlib.suppress(Mistake):  # it may contradict the runs, where a bug came twice
            mark(search_id, self._shas[number], verdict, self._context)

    def _command(self, words: list[str], **variables: str) -> Mapping[str, Any]:
        variables = {**os.environ, **self._variables, **variables}
        command = [sys.executable, "-m", "bisectbot", *words]
        done = subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, text=True)
        return dict(json.loads(done.stdout)) if done.stdout.startswith("{") else {"error": done.stderr[-300:]}
