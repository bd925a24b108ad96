"""Search one messy history with the command, and judge the result."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from bisectbot.cli.app import main

from . import logs, project
from .histories import NEED_PROCESSES, MessyHistory
from .in_process import PROBE, InProcess

_OPTIONS = {
    "warning": ["--bad-if", "contain NaN"],
    "latency": ["--metric", "latency"],
    "server good-if": ["--good-if", "Paris"],
    "server bad-if": ["--bad-if", "Lyon"],
    "server benchmark": ["--metric-regex", r"Mean TTFT \(ms\): +([\d.]+)"],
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
        self._executor = None if real_processes else InProcess(settings)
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
            self._run(MESSY_MODEL="other" if "changed variable" in troubles else "own")
        request.write_text("own")
        if "a right mark" in troubles:
            number = history.random.randrange(1, len(self._shas) - 1)
            started = self._run("--max-runs", "4")
            mark = "bad" if history.has(number, "bug") else "good"
            self._command(["mark", started.get("id", ""), self._shas[number], mark], {})
        for budget in _SMALL_BUDGETS if "small budgets" in troubles else ():
            if (result := self._run("--max-runs", str(budget))).get("culprit"):
                return result
        return self._run()

    def _configuration(self) -> dict[str, object]:
        # A busy machine must not look like a hang.
        settings: dict[str, object] = {"min_timeout": 300, "wheels": {"index": str(self._folder), "commits": "none"}}
        if stale := self._history.stale:
            inputs = ["native/"] if stale == "forgotten" else ["native/", "include/"]
            settings["build"] = {"command": project.BUILD, "inputs": inputs}
        return settings

    def _run(self, *options: str, **variables: str) -> Mapping[str, Any]:
        kind, shas = self._history.kind, self._shas
        words = ["run", "--repo", "repo", "--good", shas[0], "--bad", shas[-1], "--json", *options]
        words += _OPTIONS.get(kind, [])
        if kind.startswith("server"):
            words += ["--serve", f"FAULT={kind.removeprefix('server ')} {sys.executable} -S serve.py"]
        words += ["--", sys.executable, "-S", str(self._folder / "check.py")]
        words += [str(self._folder / "request.txt")] if "changed file" in self._history.troubles else []
        out, err = self._command(words, {"MESSY_MODEL": "own", **variables})
        (self._folder / "output.txt").write_text(err + out)
        return dict(json.loads(out)) if out.strip() else {"error": err[-300:]}

    def _command(self, words: list[str], variables: Mapping[str, str]) -> tuple[str, str]:
        variables = {**os.environ, **self._variables, **variables}
        if not self._executor:
            command = [sys.executable, "-m", "bisectbot", *words]
            done = subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, text=True)
            return done.stdout, done.stderr
        with contextlib.ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.getsignal(number))
            stack.enter_context(contextlib.chdir(self._folder))
            stack.enter_context(mock.patch.dict(os.environ, variables))
            stack.enter_context(mock.patch.object(sys, "argv", ["bisectbot", *words]))
            out = stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            err = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
            with contextlib.suppress(SystemExit):
                main(self._executor)
        return out.getvalue(), err.getvalue()
