"""What a probe needs beside the tested environment, which itself stays as it was resolved."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..builds import environments
from ..builds.cache import Facts, Kind
from ..builds.recipe import BuildJob, ReadyCheckout, Unbuildable
from ..errors import MachineFault
from ..probe.probe import Probe
from ..probe.pytest_needs import PytestNeeds, pytest_needs
from ..system import untrusted
from ..text import digest, listed

_GRACE = timedelta(days=14)  # a pin can land before its release is uploaded


@dataclass(frozen=True)
class Tools:
    python_path: Sequence[Path] = ()
    python: Path | None = None  # for the probe, in place of the tested one


def tools_for(probe: Probe, site: BuildJob, prepared: ReadyCheckout) -> Tools:
    return Tools(_pytest_folders(probe, site, prepared), _probe_python(probe, site))


def _pytest_folders(probe: Probe, site: BuildJob, prepared: ReadyCheckout) -> list[Path]:
    """A folder for PYTHONPATH with pytest and what the tests import, as far as the environment lacks them."""
    if not probe.uses_pytest:
        return []
    described = environments.describe(prepared.python, site.launcher)
    needs, installed = pytest_needs(probe, site.checkout), sorted(described["packages"])
    if not (missing := sorted(needs.packages.difference(installed))):
        return []
    changed = needs.file and site.repository.git("log", "-1", "--format=%ct", site.commit, "--", needs.file)
    as_of = f"{datetime.fromtimestamp(int(changed), UTC) + _GRACE:%Y-%m-%dT%H:%M:%SZ}" if changed else None

    def make(folder: Path) -> Facts:
        site.activity(f"installing {listed(missing)}")
        # If the commit's versions can't be had for that date, they may for today.
        for date in dict.fromkeys((as_of, None)):
            if _install(site, folder, prepared.python, missing, needs, installed, date):
                return {"label": listed(missing)}
        if needs.file:
            raise Unbuildable(f"what its tests need from {needs.file} doesn't install: {listed(missing)}")
        raise MachineFault(f"{prepared.python} has no pytest, and installing it failed. The log: {site.log}")

    key = digest(described["version"], missing, needs.constraints, installed, as_of)
    return [site.use(Kind.TOOL, f"pytest-{key}", make).path / "packages"]


def _install(
    site: BuildJob,
    folder: Path,
    python: Path,
    packages: Collection[str],
    needs: PytestNeeds,
    installed: Collection[str],
    as_of: str | None,
) -> bool:
    untrusted.to_write(folder, folder / "constraints.txt").write_text(
        "".join(f"{line}\n" for line in needs.constraints.values())
    )
    # A second copy of one of these would come first on the path, and be tested in place of the environment's.
    untrusted.to_write(folder, folder / "installed.txt").write_text(
        "".join(f'{name}; sys_platform == "never"\n' for name in installed)
    )
    words: list[str | Path] = ["--python", python, "--target", folder / "packages"]
    # uv splits these options' values at spaces, which a URL doesn't have.
    words += ["--constraint", (folder / "constraints.txt").as_uri(), "--override", (folder / "installed.txt").as_uri()]
    words += ["--exclude-newer", as_of] if as_of else []
    return environments.uv(site, "pip", "install", *words, *packages, writable=[folder]).ok


def _probe_python(probe: Probe, site: BuildJob) -> Path | None:
    """The Python of an environment with the packages that the probe's header lists: one for all commits."""
    if not (packages := probe.declared.packages):
        return None

    key, wanted = f"probe-{digest(sys.version, packages)}", environments.Wanted(pins=packages)
    try:
        return environments.provide(site, key, lambda: wanted, listed(packages), kind=Kind.TOOL).python
    except Unbuildable as error:
        raise MachineFault(f"The probe's own environment can't be made: {error}") from error
