"""The Python projects that `requirements` names, laid out as if they were installed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..history.repository import Repository
from ..system import logs, untrusted
from ..system.untrusted import remove_tree
from . import outputs
from .environments import CommitEnvironments, as_installed
from .environments.backend import Computed, ask_backend
from .environments.projects import PythonProject
from .environments.requirements import Requirements, RequirementsReader
from .recipe import BuildJob, Unbuildable


def lines_to_add(repository: Repository, commit: str) -> str | None:
    """Advice for a Python project that is run with no environment of its own."""

    def fill(requirements: Requirements) -> None:
        requirements.add("pyproject.toml")
        if not (requirements.lines or requirements.computed):
            requirements.add("requirements.txt")

    found = RequirementsReader(repository, fill).at(commit)
    files = [*found.files[:1], *{"requirements.txt"}.intersection(found.files[1:])]
    line = f"`requirements: [{', '.join(files)}]`"
    return (
        f"To give each commit its own dependencies, metadata and scripts, add {line} to bisectbot.yaml."
        if files
        else None
    )


def computed_metadata(job: BuildJob, environments: CommitEnvironments) -> dict[str, Computed]:
    """By folder, for each project whose files leave some of it to the build backend. This may clean the checkout."""
    found = {}
    for project in environments.requirements.at(job.commit).projects:
        stated = project.metadata
        if None in (stated.name, stated.version, stated.entry_points):
            try:
                found[project.folder] = ask_backend(job, job.commit, project, environments.wanted(job.commit))
            except Unbuildable as error:
                logs.note(job.log, f"Going on with what the project's files state, since {error}")
    return found


def lay_out(
    job: BuildJob, projects: Sequence[PythonProject], computed: Mapping[str, Computed]
) -> tuple[Path, tuple[Path, ...]]:
    """Returns a folder for PATH, and those for PYTHONPATH."""
    folder = job.workspace / "site"
    remove_tree(folder)
    roots = [folder]
    for project in projects:
        _lay_out_one(job, folder, project, computed.get(project.folder))
        roots += [path for root in project.source_roots if (path := job.checkout / root).is_dir()]
    return folder / "bin", tuple(roots)


def _lay_out_one(job: BuildJob, folder: Path, project: PythonProject, computed: Computed | None) -> None:
    metadata = computed.metadata if computed else project.metadata
    if computed:
        outputs.restore(computed.written, job.checkout)
    version = as_installed.version_from_tags(job.checkout, job.commit)
    if metadata.name:
        as_installed.write_metadata(folder, replace(metadata, version=metadata.version or str(version)))
    for path in (job.checkout / name for name in project.version_files):
        if path.suffix == ".py" and path.parent.is_dir() and not path.exists():
            as_installed.write_version_file(untrusted.to_write(job.checkout, path), version)
    for path in (job.checkout / name for name in project.scripts):
        if untrusted.is_file(job.checkout, path):
            as_installed.write_script(folder, path.name, path.read_bytes())
