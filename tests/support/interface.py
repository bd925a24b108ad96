"""What scripts can rely on, as plain lists of names."""

import json
from typing import get_args

from pydantic import BaseModel

from . import broken_server, octokit
from .command import script
from .repositories import line

_HOLD_USERS_NAMES = ("params", "machine")  # or this machine's facts
_REPORT = "It worked in v0.6.1 and fails in v0.6.4:\n```\nvllm serve facebook/opt-125m\n```\nValueError: no\n"


def options_of(command, name="bisectbot"):
    """Each command's options. One that takes a value ends in `=`."""
    words = []
    for option in command.params:
        if option.param_type_name == "option":
            words += [word if option.is_flag else f"{word}=" for word in option.opts]
    found = {name: " ".join(words)}
    for verb, inner in getattr(command, "commands", {}).items():
        found |= options_of(inner, f"{name} {verb}")
    return found


def keys_of_model(kind, prefix=""):
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return {key for inner in get_args(kind) for key in keys_of_model(inner, prefix)}
    keys = set()
    for name, field in kind.model_fields.items():
        keys |= {prefix + name, *keys_of_model(field.annotation, f"{prefix}{name}.")}
    return keys


def keys_in(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, prefix)}
    keys = set()
    for name, inner in value.items() if isinstance(value, dict) else ():
        keys.add(prefix + name)
        if name not in _HOLD_USERS_NAMES:
            keys |= keys_in(inner, f"{prefix}{name}.")
    return keys


def json_keys(folder, run):
    """The keys that each command prints. `run(*words)` runs one, in `folder`."""
    keys = {}

    def ask(name, *words, command=None):
        printed = run(*words, "--json", *(["--", "sh", "-c", command] if command else [])).json
        assert ("error" in printed) == (name == "error"), printed
        keys[name] = keys_in(printed)
        return printed

    repo = line(folder / "line", 4, lambda number: {"native": "same"})
    script(folder / "watched.sh", "# --- probe\n# metric: ms\n# ---\necho ms: 1")
    script(folder / "broken.sh", "exit 1")
    files = {
        "bisectbot.yaml": "sandbox: never",
        "build.yaml": "build: {command: cp native out, inputs: [native], outputs: [out]}",
        "good.yaml": "env: {MODE: safe}",
        "bad.yaml": "env: {MODE: fast}",
        "report.txt": _REPORT,
        "event.json": json.dumps(octokit.event("created")),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    here, quick = ["--repo", repo.path], ["--confidence", "0.6"]
    ends = [*here, "--good", "good", "--bad", "bad", *quick]
    fails = '[ "$(cat n)" != 1 ] || exit 125; [ "$(cat n)" -lt 3 ] || { echo ValueError: large; exit 1; }'

    ask("plan", "plan", *ends, "--suspect", repo[3], command=fails)
    stopped = ask("stopped", "run", *ends, "--max-runs", "3", command=fails)["id"]
    ask("mark", "mark", stopped, repo[1], "skip")
    ask("unfinished status", "status", stopped)
    ask("run", "run", *ends, command=fails)
    ask("finished status", "status", stopped)
    ask("explain", "explain", stopped)
    ask("logs", "logs", stopped)
    ask("report", "report", stopped)
    for form in (["--markdown"], ["--html", "page.html"], ["--git-bisect-log"]):
        ask(f"report {form[0]}", "report", stopped, *form)
    ask("metric", "run", *ends, "--metric", "ms", "--max-runs", "12", command="echo ms: $(($(cat n) / 3 + 1))")
    ask("check", "check", "bad", *here, command=fails)
    ask("check several", "check", "good", "bad", *here, command=fails)
    sides = ["--good", "good.yaml", "--bad", "bad.yaml"]
    ask("env", "env", "--rev", "good", *here, *sides, *quick, command="[ $MODE = safe ]")
    ask("watch", "watch", "--once", *here, "--probe", "watched.sh", "--probe", "broken.sh")
    ask("status", "status")
    ask("build", "build", "bad", *here, "--config", "build.yaml")
    ask("cache list", "cache", "list")
    ask("cache prune", "cache", "prune", "--all")
    ask("probes list", "probes", "list")
    ask("probes show", "probes", "show", "throughput")
    ask("probes new", "probes", "new", "mine")
    ask("triage", "triage", "report.txt")
    ask("doctor", "doctor")
    ask("bot handle", "bot", "handle", "--event", "event.json")
    for name, words in broken_server.lay_out(folder)[1].items():
        ask(name, *words)
    ask("error", "status", "nothing")
    return keys
