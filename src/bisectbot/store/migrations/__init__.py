"""Each schema, as a change to the one before. They use no model of today's, since models change and these never do."""

import json
import re
from sqlite3 import Connection
from typing import Any

from .run_log import make_one_log

_TABLES = (
    """CREATE TABLE searches (
        id TEXT PRIMARY KEY, key TEXT NOT NULL, generation INTEGER NOT NULL, title TEXT NOT NULL,
        command TEXT NOT NULL, started REAL NOT NULL, updated REAL NOT NULL, note TEXT NOT NULL, result TEXT,
        UNIQUE (key, generation))""",
    "CREATE TABLE observations (number INTEGER PRIMARY KEY, search TEXT NOT NULL, entry TEXT NOT NULL)",
    "CREATE INDEX observations_by_search ON observations (search)",
    "CREATE TABLE timings (number INTEGER PRIMARY KEY, scope TEXT NOT NULL, seconds REAL NOT NULL)",
    "CREATE INDEX timings_by_scope ON timings (scope)",
    "CREATE TABLE records (topic TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, key))",
)


def _create_tables(db: Connection) -> None:
    for statement in _TABLES:
        db.execute(statement)


def _add_variants_and_purposes(db: Connection) -> None:
    query = "SELECT number, entry, search, command FROM observations LEFT JOIN searches ON id = search"
    for number, text, search_id, command in db.execute(query).fetchall():
        entry = json.dumps(_typed(json.loads(text), search_id, command or ""))
        db.execute("UPDATE observations SET entry = ? WHERE number = ?", (entry, number))


def _typed(old: dict[str, Any], search_id: str, command: str) -> dict[str, Any]:
    """Schema 1 had a free-form `phase`, and for a trial a `suspect` of the form "commit|arm|series"."""
    commit, phase = old["observation"]["commit"], old["phase"]
    suspect, arm, series = (*(old.get("suspect") or "").split("|"), "", "")[:3]
    builds = re.search(r" --builds (source|wheels)\b", command.partition(" -- ")[0])
    variant: dict[str, Any] = {"source": commit, "builds": builds[1] if builds else "auto"}
    purpose = {"kind": "trial", "label": phase, "series": series, "suspect": suspect or None}
    if not arm and phase in ("ends", "search", "proof", "check"):
        purpose |= {"kind": phase, "label": ""}
    elif phase == "build ahead" or arm.startswith("packages of "):
        purpose["kind"] = "prepare"
    elif re.fullmatch(r"[0-9a-f]{20}", arm):
        variant["settings"] = {"schema_1_digest": arm}
        if "," in series:  # a step of a search along a line of settings
            line, _, kind, node = series.split(",")
            purpose |= {"kind": kind, "series": line, "suspect": None if node == "None" else node}
    elif "from source" in arm or arm.endswith("from its wheel"):
        variant["builds"] = "source" if "from source" in arm else "wheels"
    elif arm.endswith(" rebuilt"):
        variant |= {"builds": "source", "cold": f"{search_id}-{commit}"}
    return {"variant": variant, "purpose": purpose, "observation": old["observation"]}


# The schema's version is the number of these that have run. Never edit one that has been released: add another.
MIGRATIONS = (_create_tables, _add_variants_and_purposes, make_one_log)
