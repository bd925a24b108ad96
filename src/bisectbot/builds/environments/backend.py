"""Ask a project's build backend for the metadata that its files don't state, as pip would. Nothing is compiled."""

import importlib.metadata
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...history.git import git_paths
from ...system import untrusted
from ...text import digest, last_line
from .. import outputs
from ..cache import Entry, Facts, Kind
from ..recipe import BuildJob, Unbuildable
from .install import provide
from .lines import parsed
from .projects import Metadata, PythonProject
from .resolution import Wanted

# Prints what the backend needs besides, or else has it write the metadata. The hooks are those of PEP 517.
_ASK = """
import functools, importlib, json, os, sys
folder, name, paths, into, may_ask = json.loads(sys.argv[1])
os.chdir(folder)
sys.path[:1] = map(os.path.abspath, paths)
module, _, inner = name.partition(":")
backend = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
more = may_ask and getattr(backend, "get_requires_for_build_wheel", list)()
if more:
    print("\\nIt also requires", json.dumps(more))
else:
    backend.prepare_metadata_for_build_wheel(into)
"""


@dataclass(frozen=True)
class Computed:
    metadata: Metadata
    written: Entry  # Python files that the backend wrote into the checkout, such as a _version.py


def ask_backend(job: BuildJob, commit: str, project: PythonProject, like: Wanted) -> Computed:
    """Its tools get the date and the Python of `like`. This may check `commit` out, and then `job.commit` anew."""

    def make(folder: Path) -> Facts:
        job.check_out(commit)
        try:
            # Old tools may not run on this Python, and today's may not take an old project.
            for as_of in dict.fromkeys([like.as_of, None]):
                tools = Wanted(project.build_requires, (), as_of, like.pythons, named_indexes=like.named_indexes)
                if not (failure := _run_hooks(job, project, tools, folder / "metadata")):
                    break
            else:
                raise Unbuildable(f"its build backend can't give its metadata: {failure}", folder.name)
            new = git_paths(job.checkout, "ls-files", "-z", "--others", "--", "*.py", ":!build", ":!.eggs")
            return outputs.save(job.checkout, new, folder) | {"label": f"the metadata of {commit[:9]}"}
        finally:
            job.check_out(job.commit)

    entry = job.use(Kind.TOOL, "metadata-" + digest(commit, project.folder, like.pythons[0]), make, outputs.intact)
    info = next((entry.path / "metadata").glob("*.dist-info"))
    if not all(untrusted.is_file(entry.path, path) for path in info.iterdir() if not path.is_dir()):
        raise Unbuildable("its build backend gave links in place of its metadata", entry.key)
    return Computed(_read(info), entry)


def _run_hooks(job: BuildJob, project: PythonProject, tools: Wanted, into: Path, may_ask: bool = True) -> str | None:
    """Returns what went wrong, if anything did."""
    key = "backend-" + digest(sorted(tools.lines), tools.pythons, tools.as_of and f"{tools.as_of:%Y-%m}")
    try:
        python = provide(job, key, lambda: tools, "a project's build tools", kind=Kind.TOOL).python
    except Unbuildable as error:
        return str(error)
    into.mkdir(exist_ok=True)
    orders = json.dumps([project.folder, project.backend, project.backend_path, str(into), may_ask])
    done = job.run([python, "-B", "-c", _ASK, orders], {"PYTHONPATH": ""}, [into])
    if done.ok and (more := re.findall(r"^It also requires (.*)", done.output, re.M)):
        return _run_hooks(job, project, replace(tools, lines=[*tools.lines, *json.loads(more[-1])]), into, False)
    return None if done.ok else last_line(done.output)


def _read(folder: Path) -> Metadata:
    found = importlib.metadata.Distribution.at(folder)
    points: dict[str, dict[str, str]] = defaultdict(dict)
    for point in found.entry_points:
        points[point.group][point.name] = point.value
    lines = found.requires or []
    return Metadata(
        found.name,
        found.version,
        ",".join(found.metadata.get_all("Requires-Python") or ()),
        [line for line in lines if not _names_an_extra(line)],
        {extra: _lines_of(extra, lines) for extra in found.metadata.get_all("Provides-Extra") or ()},
        points,
    )


def _names_an_extra(line: str) -> bool:
    return bool(re.search(r";.*\bextra\b", line))


def _lines_of(extra: str, lines: Sequence[str]) -> list[str]:
    chosen = []
    for requirement in filter(None, map(parsed, filter(_names_an_extra, lines))):
        if requirement.marker and requirement.marker.evaluate({"extra": extra}):
            requirement.marker = None
            chosen.append(str(requirement))
    return chosen
