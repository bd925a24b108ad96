"""Every test gets a home and a folder of its own, and no way to reach GitHub or a wheel index."""

import io
import os
import re

import pytest
from hypothesis import settings
from rich.console import Console

from bisectbot.reports import as_json, html, markdown, terminal
from bisectbot.store.store import Store
from bisectbot.system.home import Home
from support.inside import Notices

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, request):
    nowhere = tmp_path / "nowhere"
    for name in list(os.environ):
        # Without cached bytecode each of the many processes that the tests start takes a second longer.
        if name.startswith(
            ("BUILDKITE_", "GITHUB_", "GH_", "GIT_", "CCACHE_", "VLLM_", "TORCH_", "PYTHONDONTWRITEBYTECODE")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("UV_CACHE_DIR", raising=False)
    variables = {
        "BISECTBOT_HOME": tmp_path / "home",
        "GITHUB_API_URL": nowhere.as_uri(),
        "BUILDKITE_API_URL": nowhere.as_uri(),
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
        "GIT_CONFIG_NOSYSTEM": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OPENBLAS_NUM_THREADS": "1",
    }
    if not request.node.get_closest_marker("real_index"):
        variables |= {"UV_DEFAULT_INDEX": nowhere.as_uri(), "UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "gitconfig").write_text(f'[url "{nowhere.as_uri()}/"]\n\tinsteadOf = https://github.com/\n')
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _every_result_can_be_shown(_isolated):
    """Searches in this process reach the rarer results, which no command's test does."""
    before = Notices.made
    yield
    for search in Store(Home.default()).searches() if Notices.made > before else ():
        if search.result:
            terminal.print_result(Console(file=io.StringIO()), search.result)
            for render in (as_json.result_json, html.result_html, markdown.result_markdown):
                render(search.result)


def pytest_xdist_auto_num_workers():
    return 2 * len(os.sched_getaffinity(0))  # the tests often wait for a process


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("BISECTBOT_TEST_SLOW"):
        pytest.skip("opt-in: set BISECTBOT_TEST_SLOW=1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every rig, so there a test that skips for the lack of one would be a silent loss."""
    report = yield
    optional = re.search("opt-in|could not import 'torch'", str(report.longrepr)) if report.skipped else None
    if report.skipped and not optional and os.environ.get("BISECTBOT_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report
