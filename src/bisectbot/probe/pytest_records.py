"""Have every pytest in a run record its tests, and read those records afterwards."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..logparse.junit import Case, read_junit
from ..system import untrusted

PLUGIN = "bisectbot_junit"
_FOLDER = "junit"
_PYTESTS_OWN = "junit.xml"
_HIDES_THE_PLUGIN = re.compile(r"\bPYTHONPATH=|PYTEST_DISABLE_PLUGIN_AUTOLOAD")


def install_recorder(
    scratch: Path,
    kit: Path,
    script: str,
    given: Mapping[str, str],
) -> dict[str, str]:
    """Gives the variables for the run. `kit` is a folder on its PYTHONPATH.

    pytest finds the plugin by an entry point, which can't break a pytest that doesn't see it.
    If the probe's `script` may hide it, pytest is also asked for its own JUnit file.
    """
    shutil.copy(Path(__file__).with_name("junit_plugin.py"), kit / f"{PLUGIN}.py")
    package = kit / f"{PLUGIN}-0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {PLUGIN}\nVersion: 0\n")
    (package / "entry_points.txt").write_text(f"[pytest11]\n{PLUGIN} = {PLUGIN}\n")
    (scratch / _FOLDER).mkdir()
    variables = {"BISECTBOT_JUNIT": str(scratch / _FOLDER)}
    has_options = "PYTEST_ADDOPTS" in {**os.environ, **given} or "no:junitxml" in script
    if _HIDES_THE_PLUGIN.search(script) and not has_options:
        variables["PYTEST_ADDOPTS"] = f"--junitxml={shlex.quote(str(scratch / _PYTESTS_OWN))}"
    return variables


def pytest_script(python: Path, kit: Path) -> str:
    """A `pytest` that is this Python's, and records its tests whatever the caller has set."""
    path = f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(str(kit))}'
    return f'#!/bin/sh\n{path} exec {shlex.quote(str(python))} -m pytest -p {PLUGIN} "$@"\n'


def recorded_tests(scratch: Path) -> list[Case] | None:
    """None if no pytest has recorded anything."""
    files = sorted((scratch / _FOLDER).glob("*.xml"))
    if not files:
        with suppress(ValueError):
            return read_junit(untrusted.read_text(scratch, scratch / _PYTESTS_OWN).encode())
        return None
    cases: list[Case] = []
    for path in files:
        text = untrusted.read_text(scratch, path)
        # pytest may have been killed in the middle of a record.
        finished = text[: text.rfind("\n<testcase ") + 1]
        for records in (text, finished):
            try:
                found = read_junit(f"<testsuite>{records}</testsuite>".encode())
            except ValueError:
                continue
            cases += {case.test: case for case in found}.values()  # a test's last record counts
            break
    return cases
