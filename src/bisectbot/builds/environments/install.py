"""Make an environment in the cache: from its record if it has one, so that it is the same as before."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import MachineFault
from ...system import locks
from ...system.processes import Finished, ask
from ...text import shorten
from ..cache import Entry, Facts, Kind
from ..recipe import BuildJob, Environment, Unbuildable
from . import records
from .explanations import failed_build
from .pythons import describe, interpreter
from .repair import Unresolvable
from .resolution import Resolution, Wanted, resolve, resolve_again
from .resolver import index_files
from .uv_runner import Uv, complaint, explanation, running_uv

Examine = Callable[[Path], Facts]  # more facts about a new environment, given its Python


def uv(job: BuildJob, *words: str | Path, writable: Sequence[Path] = ()) -> Finished:
    """One command, which may write in the workspace's tmp/ too."""
    with running_uv(job.cache, job.launcher, job.log, installs=True) as own:
        return own.run(*words, writable=[job.workspace / "tmp", *writable])


def resolved(job: BuildJob, key: str, wanted: Callable[[], Wanted]) -> Resolution:
    """Installs nothing."""
    with locks.exclusive(job.cache.root / "locks" / f"resolve-{key}.lock", job.launcher.cancel):
        if known := records.recorded(key):
            return known
        job.activity("resolving its requirements")
        with running_uv(job.cache, job.launcher, job.log) as uv, _blaming_the_commit(key):
            return records.record(key, resolve(uv, wanted()))


def provide(
    job: BuildJob,
    key: str,
    wanted: Callable[[], Wanted],
    label: str,
    examine: Examine = lambda _: {},
    kind: Kind = Kind.ENVIRONMENT,
) -> Environment:
    def make(folder: Path) -> Facts:
        resolution = _create(job, folder, resolved(job, key, wanted))
        python = folder / "bin" / "python"
        facts = describe(python, job.launcher) | examine(python)
        flush(folder)
        dated = f", as of {resolution.as_of[:10]}" if resolution.as_of else ""
        return facts | {"label": label + dated, "resolution": resolution.model_dump()}

    def healthy(entry: Entry) -> bool:
        if "resolution" not in entry.facts or not (entry.path / "bin" / "python").exists():
            return False
        made = Resolution.model_validate(entry.facts["resolution"])
        return made.pins == (records.recorded(key) or records.record(key, made)).pins

    entry = job.use(kind, key, make, healthy)
    resolution = records.recorded(key)
    return Environment(entry.path / "bin" / "python", entry.facts, entry.path, resolution.repairs if resolution else ())


def flush(folder: Path) -> None:
    """Get a large new entry onto the disk before its marker is."""
    ask(["sync", "--file-system", folder], timeout=600)


def _create(job: BuildJob, folder: Path, resolution: Resolution) -> Resolution:
    job.activity("making the environment")
    key = folder.name
    unbuildable: dict[str, str] = {}
    with running_uv(job.cache, job.launcher, job.log, installs=True) as uv:
        python = interpreter(resolution.python)
        done = uv.run("venv", "--no-project", "--python", python, folder, writable=[folder])
        if not done.ok:
            raise MachineFault(f"uv can't make an environment with Python {python}: {complaint(done.output)}")
        # In a sandbox the environment is read-only to probes, so they couldn't cache bytecode themselves.
        options = ["--compile-bytecode"] if job.launcher.sandbox.confine else []
        while not (done := _install(uv, folder, resolution, options)).ok:
            # The index may have lost a release since, and whether a source release builds shows only now.
            if failure := failed_build(explanation(done.output)):
                unbuildable.update([failure])
            with _blaming_the_commit(key):
                again = resolve_again(uv, resolution, unbuildable)
            if again.pins == resolution.pins:
                raise Unbuildable(f"its requirements don't install: {complaint(done.output)}", key)
            resolution = again
    return records.record(key, resolution)


def _install(uv: Uv, folder: Path, resolution: Resolution, options: Sequence[str]) -> Finished:
    files = [uv.write("pins.txt", [*resolution.options, *resolution.pins]), *index_files(uv, resolution.extra_indexes)]
    words = [f"--requirement={file}" for file in files]
    return uv.run(
        "pip", "install", "--no-deps", "--python", folder / "bin" / "python", *options, *words, writable=[folder]
    )


@contextmanager
def _blaming_the_commit(key: str) -> Iterator[None]:
    try:
        yield
    except Unresolvable as error:
        raise Unbuildable(f"its requirements don't resolve: {shorten(str(error), 500)}", key, certain=True) from error
