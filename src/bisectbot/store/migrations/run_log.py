"""Schema 3: one log of runs, and each search's request as JSON."""

import json
import shlex
from sqlite3 import Connection
from typing import Any

RELEASED = "released:"  # starts each key that `released_keys.py` has yet to replace
ONLY_A_COMMAND = "released-command"  # the topic of what `released_commands.py` reads
UNKNOWN_SETTINGS = "BISECTBOT_SCHEMA_1_SETTINGS"
_TABLES = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, search TEXT NOT NULL, scope TEXT, ended REAL NOT NULL,
        variant TEXT NOT NULL, observation TEXT NOT NULL)""",
    "CREATE INDEX runs_by_scope ON runs (scope)",
    """CREATE TABLE search_runs (
        number INTEGER PRIMARY KEY, search TEXT NOT NULL, run INTEGER NOT NULL, purpose TEXT NOT NULL,
        workload TEXT NOT NULL)""",
    "CREATE INDEX search_runs_by_search ON search_runs (search)",
    "CREATE INDEX search_runs_by_run ON search_runs (run)",
    "ALTER TABLE searches ADD COLUMN seconds REAL NOT NULL DEFAULT 0",
)
_SWITCHES = ("any_failure", "no_metric", "sanitize", "cold", "no_borrow")
_LISTS = ("tolerate", "hint", "suspect", "skip", "patch")


def make_one_log(db: Connection) -> None:
    for statement in _TABLES:
        db.execute(statement)
    for number, search_id, text in db.execute("SELECT number, search, entry FROM observations").fetchall():
        _move_run(db, number, search_id, json.loads(text))
    db.execute("DROP TABLE observations")
    # The key of an `explain` holds only ids, and is the same today.
    db.execute("UPDATE searches SET key = ? || key WHERE command NOT LIKE 'bisectbot explain %'", (RELEASED,))
    searches = db.execute("SELECT id, command FROM searches WHERE command LIKE 'bisectbot run %'")
    for search_id, command in searches.fetchall():
        row = db.execute("SELECT value FROM records WHERE topic = 'origin' AND key = ?", (search_id,)).fetchone()
        topic, record = ("origin", _origin(json.loads(row[0]))) if row else (ONLY_A_COMMAND, {})
        text = json.dumps(record | {"request": _request(command)})
        db.execute(
            "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (topic, key) DO UPDATE SET value = excluded.value",
            (topic, search_id, text),
        )


def _origin(old: dict[str, Any]) -> dict[str, Any]:
    """A sandbox now shows only what it lists, and works that out anew. What was hidden stays so."""
    sandbox = {name: old["sandbox"][name] for name in ("withhold_secrets", "confine", "hidden")}
    if sandbox["confine"]:
        sandbox["hidden"] += [f"{old['folder']}/{name}" for name in ("bot.env", ".env", "bisectbot.yaml")]
    kept = {name: value for name, value in old.items() if name not in ("experiment", "probe_digest")}
    return kept | {"sandbox": sandbox, "experiment_digest": RELEASED + old["experiment"]}


def _move_run(db: Connection, number: int, search_id: str, entry: dict[str, Any]) -> None:
    """It gets no scope, since those releases didn't record all that a run depended on."""
    variant, seen = entry["variant"], entry["observation"]
    if name := variant.get("settings", {}).get("schema_1_digest"):
        variant["settings"] = {"env": {UNKNOWN_SETTINGS: name}}
    db.execute(
        "INSERT INTO runs VALUES (?, ?, NULL, 0, ?, ?)", (number, search_id, json.dumps(variant), json.dumps(seen))
    )
    purpose = json.dumps(entry["purpose"])
    db.execute("INSERT INTO search_runs VALUES (?, ?, ?, ?, 'null')", (number, search_id, number, purpose))
    seconds = seen.get("seconds", 0) + sum(seen.get("made", {}).values())
    db.execute("UPDATE searches SET seconds = seconds + ? WHERE id = ?", (seconds, search_id))


def _request(command: str) -> dict[str, Any]:
    words = iter(shlex.split(command)[2:])
    request: dict[str, Any] = {}
    for flag in words:
        name = flag.removeprefix("--").replace("-", "_")
        if flag == "--":
            request["command"] = list(words)
        elif flag == "--set":
            key, _, value = next(words, "").partition("=")
            request.setdefault("params", {})[key] = value
        elif name in _LISTS:
            request.setdefault(name, []).append(next(words, ""))
        else:
            request[name] = True if name in _SWITCHES else next(words, "")
    return request
