"""A plugin that is copied beside a probe: each pytest in the run notes its tests as JUnit XML.

pytest's own --junitxml won't do. It writes nothing if a test crashes or hangs, a second pytest in
the same script overwrites it, and it drops the file's path from a test's id.
So this appends one <testcase> at a time. It needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import os
import re
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_FOLDER = "BISECTBOT_JUNIT"
_NOT_XML = re.compile("\x1b\\[[0-9;]*[mK]|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TEXT = 100_000  # characters, from each end


def pytest_configure(config: Any) -> None:
    # Hidden from xdist's workers, and from any pytest that a test itself starts.
    folder = os.environ.pop(_FOLDER, None)
    if folder is None:
        return
    config.add_cleanup(lambda: os.environ.update({_FOLDER: folder}))
    if os.access(folder, os.W_OK):
        path = Path(folder, f"{time.time_ns()}-{os.getpid()}.xml")
        config.pluginmanager.register(_Recorder(config, path))


class _Recorder:
    def __init__(self, config: Any, path: Path) -> None:
        self._config = config
        self._file = path.open("ab", buffering=0)  # now, since a test may replace `open`
        self._reports: dict[str, list[Any]] = {}
        config.add_cleanup(self._file.close)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._note_outcome(report.nodeid, [report])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._note(nodeid, ElementTree.Element("error", type="unfinished"))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.setdefault(report.nodeid, []).append(report)
        if report.failed or report.when == "teardown":
            self._note_outcome(report.nodeid, self._reports[report.nodeid])
        if report.when == "teardown":
            del self._reports[report.nodeid]

    def _note_outcome(self, nodeid: str, reports: list[Any]) -> None:
        failed = [report for report in reports if report.failed]
        # A subtest's report has a context. One that is skipped doesn't skip the test.
        own = [report for report in reports if not hasattr(report, "context")]
        if failed:
            self._note(nodeid, _failure(failed[0]))
        elif any(report.passed and report.when == "call" for report in own):
            self._note(nodeid, None)
        else:
            self._note(nodeid, ElementTree.Element("skipped"))

    def _note(self, nodeid: str, result: ElementTree.Element | None) -> None:
        case = ElementTree.Element("testcase", name=_clean(self._as_printed(nodeid)))
        if result is not None:
            case.append(result)
        self._file.write(ElementTree.tostring(case, encoding="unicode").encode() + b"\n")

    def _as_printed(self, nodeid: str) -> str:
        """Its path starts where pytest was started. pytest's own method for this changes between releases."""
        root = Path(getattr(self._config, "rootpath", None) or self._config.rootdir)  # before 6.1
        start = Path(self._config.invocation_params.dir)
        if root == start:
            return nodeid
        path, separator, name = nodeid.partition("::")
        return os.path.relpath(root / path, start) + separator + name


def _failure(report: Any) -> ElementTree.Element:
    crash = getattr(report.longrepr, "reprcrash", None)
    failure = ElementTree.Element("failure", message=_clean(crash.message if crash else ""))
    sections = [f"--- {title} ---\n{text}" for title, text in report.sections]
    failure.text = "\n".join(map(_clean, [report.longreprtext, *sections]))
    return failure


def _clean(text: str) -> str:
    if len(text) > 2 * _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}\n{text[-_LONGEST_TEXT:]}"
    return _NOT_XML.sub("", text)
