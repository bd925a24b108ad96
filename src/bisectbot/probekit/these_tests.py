"""A pytest plugin for running the same tests at many commits: `pytest -p probekit.these_tests ID...`.

pytest refuses to run anything if one id doesn't exist, or if one file can't be imported. With this,
a test that the commit lacks is skipped, and the others run. Ids may be percent-encoded.
"""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pytest


def pytest_configure(config: Any) -> None:
    wanted = [unquote(word).removeprefix("./") for word in config.args]
    files = dict.fromkeys(test.partition("::")[0] for test in wanted)
    config.args[:] = [file for file in files if Path(file).exists()]
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0  # the project's own settings may hold -x
    config.pluginmanager.register(_Selection(config, wanted))


class _Absent(pytest.Item):
    def runtest(self) -> None:
        pytest.skip("this commit doesn't have it")


class _Selection:
    def __init__(self, config: Any, wanted: list[str]) -> None:
        self._config = config
        self._wanted = wanted
        self._broken: list[str] = []  # what couldn't be collected
        self._absent: list[str] = []

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._broken.append(self._config.cwd_relative_nodeid(report.nodeid) or ".")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        wanted, found, kept = set(self._wanted), set(), []
        for item in items:
            selecting = wanted & _selectors(self._config.cwd_relative_nodeid(item.nodeid))
            if selecting:
                found |= selecting
                kept.append(item)
        items[:] = kept
        missing = [test for test in self._wanted if test not in found]
        self._absent = [test for test in missing if _selectors(test).isdisjoint(self._broken)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        """Only now, so that no hook of the project's meets an item that is no function."""
        for test in self._absent:
            file, separator, name = test.partition("::")
            path = Path(file).absolute()
            root = self._config.rootpath
            inside = path.relative_to(root).as_posix() if path.is_relative_to(root) else file
            session.items.append(_Absent.from_parent(session, name=name or file, nodeid=inside + separator + name))


def _selectors(test: str) -> set[str]:
    """The test itself, and its function, class, file and folders."""
    function = test.partition("[")[0]
    names = function.split("::")
    folders = {folder.as_posix() for folder in Path(names[0]).parents}
    return {test, *folders, *("::".join(names[: count + 1]) for count in range(len(names)))}
