"""The probe of every messy history. A line that sets SETTINGS is put before it."""

import importlib
import io
import os
import random
import sys
import unittest
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

Table = dict[str, Any]
FLAKE_RATE = 0.03
SKIP = 125


def main(settings: Table, run: int, ask: Callable[[], str]) -> int:
    """Returns the exit status. Its luck depends only on the history's seed and the run's number."""
    dice = random.Random(f"{settings['seed']} {run}")
    kind = settings["kind"]
    if kind.startswith("server"):
        return client(kind, ask(), dice)
    try:
        app = importlib.import_module("app.main")
        state = app.answer()
    except Exception as error:
        if kind != "silent":
            raise
        return SKIP if isinstance(error, ImportError) else 1

    def say(name: str, failures: int = 0) -> None:
        text = settings[name].replace("$((run % 10))", str(run % 10)).replace("$$", str(4000 + run))
        print(text.replace("${run}", "$run").replace("$run", str(run)).replace("$failures", str(failures)))

    if settings["noisy"] and kind != "silent":
        say("chatter")
        if state.get("noisy"):
            say("harmless")
        if dice.random() < FLAKE_RATE:
            say("flake")
            return 1
    state["wrong"] = is_wrong(settings, state) and dice.random() < settings["rate"]
    if kind == "tests":
        return run_tests(app, state)
    if state.get("unsupported"):
        return SKIP
    if kind == "tool":
        return like_a_tool(settings, state, say)
    if state.get("unrelated"):
        if kind == "silent":
            return 2
        raise ValueError("no slot is free")
    if kind == "traceback":
        app.check(state)
    elif kind == "latency":
        seconds = 1.95 + 0.1 * bool(state.get("slower")) + 0.9 * state["wrong"] + dice.gauss(0, 0.01)
        print(f"latency: {seconds:.2f} s".replace(".", settings["decimal"]))
    elif kind == "warning":
        lines = 60_000 if settings["long log"] and not state.get("quiet") else 1
        noise = "DEBUG 11-05 12:00:01 [core.py:123] waiting for work, nothing in the queue\n" * lines
        print(noise + ("WARNING logits contain NaN\n" if state["wrong"] else "") + noise)
    return int(kind == "silent" and state["wrong"])


def is_wrong(settings: Table, state: Table) -> bool:
    if settings["cache in the home folder"]:
        cached = Path.home() / ".cache" / f"kernel-{state.get('version')}"
        cached.parent.mkdir(parents=True, exist_ok=True)
        if not cached.exists():
            cached.write_text(str(state["wrong"]))
        return cached.read_text() == "True"
    asked = Path(sys.argv[1]).read_text() if settings["changed file"] else os.environ.get("MESSY_MODEL")
    return bool(state.get("other_bug")) if asked == "other" else bool(state["wrong"])


def like_a_tool(settings: Table, state: Table, say: Callable[..., None]) -> int:
    failures = [name for name, fails in (("unrelated", state.get("unrelated")), ("bug", state["wrong"])) if fails]
    for name in failures if settings["is_test_runner"] else failures[:1]:
        say(name)
    if failures:
        say("summary", len(failures))
    return int(settings["status"]) if failures else 0


def run_tests(app: ModuleType, state: Table) -> int:
    class Model(unittest.TestCase):
        def test_batch(self) -> None:
            self.assertFalse(state.get("unrelated"))

        def test_scale(self) -> None:
            if state.get("unsupported"):
                self.skipTest("flaky")
            app.check(state)

    Model.__qualname__ = "Model"
    report = io.StringIO()
    result = unittest.TextTestRunner(report).run(unittest.defaultTestLoader.loadTestsFromTestCase(Model))
    print(report.getvalue())
    return int(not result.wasSuccessful())


def client(kind: str, body: str, dice: random.Random) -> int:
    """Like `curl -s` and most benchmarks, it takes no notice of the status."""
    if kind != "server benchmark":
        print(body)
    elif "error" in body:
        print("Mean TTFT (ms):   0.00")
    else:
        print(f"Mean TTFT (ms):   {(150 if 'Lyon' in body else 100) + dice.gauss(0, 2):.2f}")
    return 0


def ask_the_server() -> str:
    try:
        return str(urllib.request.urlopen(os.environ["BISECTBOT_URL"] + "/answer").read().decode())
    except urllib.error.HTTPError as error:
        return error.read().decode()


if __name__ == "__main__":
    counter = Path(os.environ["BISECTBOT_PROBE_STATE"], "runs")
    number = int(counter.read_text()) + 1 if counter.exists() else 1
    counter.write_text(str(number))
    sys.exit(main(globals()["SETTINGS"], number, ask_the_server))
