"""Run a probe's test, and give its verdict in the form that the driver reads."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from . import verdicts
from .params import Params, read_params
from .verdicts import ProbeExit

Test = Callable[[Params], str | None]
NO_VERDICT = 125


def run(test: Test, control: Mapping[str, str] | None = None) -> NoReturn:
    """Call `test` with the probe's parameters, and exit. A test that returns is good; it may return its evidence.

    `control` holds parameter values under which the bug can't show. A failed test is repeated with
    them, and the commit is untestable if that fails too. A pass needs no control, and pays for none.
    """
    try:
        evidence = _controlled(test, read_params(), control)
    except ProbeExit as verdict:
        sys.exit(_announce(verdict))
    print(f"good: {evidence}" if evidence else "good", flush=True)
    sys.exit(0)


def _controlled(test: Test, params: Params, control: Mapping[str, str] | None) -> str | None:
    try:
        return _attempt(test, params)
    except ProbeExit as verdict:
        if control and verdict.kind in ("bad", "crash"):
            name = ", ".join(f"{key}={value}" if value else f"no {key}" for key, value in control.items())
            print(f"Running the control ({name}).", flush=True)
            with verdicts.control(name):
                test(params.replace(control))
        raise


def _attempt(test: Test, params: Params) -> str | None:
    try:
        evidence: object = test(params)
    except Exception:
        sys.stdout.flush()
        traceback.print_exc()
        verdicts.crash("the test raised an exception")
    # Or `return False` would be good, and so would a coroutine that never ran.
    if not (evidence is None or isinstance(evidence, str)):
        verdicts.mistake(f"the test returned {type(evidence).__name__}; return text or nothing, or call probekit.bad")
    return evidence


def _announce(verdict: ProbeExit) -> int:
    if verdict.kind == "bad":
        print(f"ProbeFailure: {verdict.reason}", flush=True)
        return 1
    if verdict.kind == "crash":
        # No ProbeFailure line: it would hide the root cause, which the driver takes from the log.
        print(f"bad: {verdict.reason}; see the log above", flush=True)
        return 1
    print(f"{verdict.kind}: {verdict.reason}", flush=True)
    if report := os.environ.get("BISECTBOT_REPORT"):
        Path(report).write_text(json.dumps({"kind": verdict.kind, "reason": verdict.reason}))
    return NO_VERDICT
