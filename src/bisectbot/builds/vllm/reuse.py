"""Compile only what changed: take each other component from a wheel or a cached build that has the same inputs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ...history.contents import blobs_at
from ...system import logs
from ..cache import Entry, Facts, Kind
from ..recipe import BuildJob
from .cmake_wrapper import STOPPED
from .components import Component, owners
from .external_projects import ExternalProject, external_projects
from .inputs import outside
from .source import SetupScript

# Each donor may cost a download and a run of CMake.
_MOST_DONORS = 4


@dataclass(frozen=True)
class Donor:
    """A commit whose wheel or build may hold some of the components."""

    commit: str
    differs_in: frozenset[str]  # native inputs
    entry: Callable[[], Entry | None]


@dataclass
class Reused:
    files: dict[str, Path] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)  # by component, for all of them
    targets: list[str] = field(default_factory=list)  # that needn't be built


class _NoRecords(Exception):
    pass


class Reuse:
    def __init__(
        self, job: BuildJob, setup: SetupScript, inputs: Sequence[str], records_key: Callable[[str], str]
    ) -> None:
        """`job.native_of` is checked out. `records_key` gives the key under which a commit's components are kept."""
        self._job, self._setup, self._inputs, self._records_key = job, setup, inputs, records_key
        self._configured: str | None = None  # the commit that the checkout is configured for
        self._projects: list[ExternalProject] = []  # that commit's

    def prepare(self, donors: Sequence[Donor]) -> Reused:
        """Leaves the checkout ready to compile the rest. The donors come nearest first."""
        job, reused = self._job, Reused()
        wanted, skip_downloads = self._components(job.native_of)
        missing, tried = {one.name: one for one in wanted}, 0
        for donor in donors:
            hopeful = [one for one in missing.values() if one.fingerprint and donor.differs_in.isdisjoint(one.reads)]
            if hopeful and tried < _MOST_DONORS:
                tried += 1
                if entry := donor.entry():
                    for name in self._take(hopeful, donor, entry, reused):
                        del missing[name]
        if self._configured != job.native_of or not reused.origins:
            job.check_out(job.native_of)
            self._projects = _set_aside(job.checkout, skip_downloads) if reused.origins else []
        for project in self._projects:
            if project.name in missing:
                project.put_back(job.checkout)
        to_build = {name for one in missing.values() for name in one.targets}
        reused.targets = sorted({name for one in wanted for name in one.targets} - to_build)
        reused.origins = dict.fromkeys(missing, "compiled") | reused.origins
        return reused

    def _take(self, wanted: Sequence[Component], donor: Donor, entry: Entry, reused: Reused) -> list[str]:
        theirs = self._components(donor.commit)[0]
        fingerprints = {one.name: one.fingerprint for one in theirs}
        same = [one for one in wanted if one.fingerprint == fingerprints.get(one.name)]
        made_by = {file: {one.name for one in owners(file, theirs)} for file in entry.facts["files"]}
        # A donor may lack a part, as a wheel for an older CUDA does.
        has_files = {name for names in made_by.values() for name in names}
        has_library = {name for file, names in made_by.items() if file.endswith(".so") for name in names}
        taken = [
            one.name for one in same if one.name in (has_files if one.external else has_library) or not one.targets
        ]
        # The rest is setup.py's own work, or that of a script which we couldn't follow. A file that is made again wins.
        same_setup = bool(taken) and "setup.py" not in donor.differs_in
        tracked = blobs_at(self._job.repository, self._job.native_of, list(made_by))
        for file, names in made_by.items():
            edited_otherwise = tracked.get(file) != entry.facts.get("tracked", {}).get(file)
            if (names.intersection(taken) or (same_setup and not names)) and not edited_otherwise:
                reused.files.setdefault(file, entry.path / file)
        for name in taken:
            earlier = entry.facts.get("libraries", {}).get(name, "compiled")
            own = f"wheel {entry.facts['wheel']}" if entry.kind is Kind.WHEEL else f"build {donor.commit[:9]}"
            reused.origins[name] = own if earlier == "compiled" else earlier
        return taken

    def _components(self, commit: str) -> tuple[list[Component], bool]:
        """And whether its build does without the downloads of the scripts that have to run. Empty if unsure."""

        def make(_: Path) -> Facts:
            self._job.activity(f"listing the libraries of {commit[:9]}")
            for skip_downloads in (True, False):
                self._job.check_out(commit)
                self._configured, self._projects = commit, _set_aside(self._job.checkout, skip_downloads)
                stopped = STOPPED in self._setup.configure().output
                configuration = self._setup.configuration()
                if stopped and not configuration.needs_a_skipped_download:
                    # These records serve every commit with the same inputs, whatever its other files hold.
                    unkeyed = outside(self._inputs, self._job.checkout)
                    found = [
                        asdict(one if unkeyed.isdisjoint(one.reads) else replace(one, fingerprint=None))
                        for one in configuration.components(self._projects)
                    ]
                    return {"label": f"the libraries of {commit[:9]}", "components": found, "skip": skip_downloads}
                if not any(project.adds_to_vllms_libraries for project in self._projects):
                    break
            raise _NoRecords

        try:
            facts = self._job.use(Kind.TOOL, self._records_key(commit), make).facts
        except _NoRecords:
            logs.note(self._job.log, f"CMake's records of {commit} can't be had, so none of its libraries is reused")
            return [], False
        return [Component(**one) for one in facts["components"]], facts["skip"]


def _set_aside(checkout: Path, skip_downloads: bool) -> list[ExternalProject]:
    """Keep CMake from downloading the external projects."""
    projects = external_projects(checkout)
    for project in projects:
        if not project.adds_to_vllms_libraries:
            project.leave_out(checkout)
        elif skip_downloads:
            project.skip_download(checkout)
    return projects
