"""What a failed run of uv says about the index."""

import pytest
from packaging.version import Version

from bisectbot.builds.cache import Cache
from bisectbot.builds.environments.pythons import RUNNING
from bisectbot.builds.environments.releases import list_releases
from bisectbot.builds.environments.resolver import ResolverInput
from bisectbot.builds.environments.uv_runner import running_uv
from bisectbot.errors import MachineFault
from bisectbot.system.processes import Launcher
from support.package_index import wheel


def releases(lab, tmp_path, failures):
    """The index hangs up so many times, and then answers."""
    lab.index.add(*wheel("kernels", "1.0"))
    lab.index.pages["/kernels/"] = [*[None] * failures, lab.index.pages["/kernels/"]]
    with running_uv(Cache(tmp_path / "cache"), Launcher(), tmp_path / "log") as uv:
        return list_releases(uv, ResolverInput(RUNNING, ("kernels",)))


@pytest.mark.slow
def test_a_request_that_uv_repeats_with_success_is_no_fault(lab, tmp_path):
    assert releases(lab, tmp_path, failures=1) == [Version("1.0")]
    assert "Transient request failure" in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_one_that_keeps_failing_is(lab, tmp_path):
    with pytest.raises(MachineFault, match="The network failed"):
        releases(lab, tmp_path, failures=99)
