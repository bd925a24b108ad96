"""Run a probe once in a checkout that is ready."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..history.checkouts import remove_tree
from ..observations import Observation
from ..system.processes import Launcher, NotStarted
from .experiment import Experiment, Stage, Transcript
from .outcome import observe
from .probe import PROBEKIT, PYTHON, File

__all__ = ["SANITIZER", "Experiment", "Stage", "run_probe"]

SANITIZER = "compute-sanitizer"
_SANITIZE = ("--tool=memcheck", "--target-processes=all", "--error-exitcode=1", "--report-api-errors=no")
_PYTEST = ("-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", "--tb=native", "--color=no")


def run_probe(
    experiment: Experiment, stage: Stage, launcher: Launcher, log: Path, timeout: float | None
) -> Observation:
    remove_tree(stage.scratch)
    (stage.scratch / "kit").mkdir(parents=True)
    (stage.scratch / "kit" / "probekit").symlink_to(PROBEKIT)  # importable without the rest of bisectbot
    report = stage.scratch / "report.json"
    command, variables = _command(experiment, stage), _variables(experiment, stage, report)
    try:
        # Not in the workspace: vLLM puts sockets there, and a socket's path holds 107 bytes.
        with tempfile.TemporaryDirectory(prefix="bisectbot-", ignore_cleanup_errors=True) as temporary:
            writable = [stage.checkout, stage.scratch, stage.state, Path(temporary), *stage.writable]
            variables = {"TMPDIR": temporary, **variables}
            done = launcher.run(
                command, cwd=stage.checkout, variables=variables, log=log, timeout=timeout, writable=writable
            )
    except NotStarted as error:
        reason = f"the probe can't be started: {error.filename}: {error.strerror}"
        return Observation(commit=stage.commit, untestable=reason, started=False)
    return observe(experiment, stage, Transcript(done, done.output, done.output), report, log)


def _command(experiment: Experiment, stage: Stage) -> list[str]:
    probe = experiment.probe
    places = _lay_out(probe.files, stage)
    words = [
        str(places[word.path]) if isinstance(word, File) else str(stage.python) if word == PYTHON else word
        for word in probe.words
    ]
    if probe.pytest_id is not None:
        words = [words[0], *_PYTEST, words[1] + probe.pytest_id]
    return [SANITIZER, *_SANITIZE, *words] if experiment.sanitize else words


def _lay_out(files: Sequence[File], stage: Stage) -> dict[Path, Path]:
    """A file from outside the repository runs where it is, unless it or a companion is no longer as it was."""
    copy = not all(file.inside or _unchanged(file) for file in files)
    places = {}
    for file in files:
        outside = stage.scratch / "probe" / file.path.relative_to("/") if copy else file.path
        place = places[file.path] = stage.checkout / file.inside if file.inside else outside
        if place != file.path and (file.replaces or not place.exists()):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)
            place.write_bytes(file.data)
            place.chmod(0o755)
    return places


def _unchanged(file: File) -> bool:
    try:
        return file.path.read_bytes() == file.data
    except OSError:
        return False


def _variables(experiment: Experiment, stage: Stage, report: Path) -> dict[str, str]:
    variables = {"PYTHONUNBUFFERED": "1", **stage.variables}
    sources = [stage.checkout, *(folder for folder in [stage.checkout / "src"] if folder.is_dir())]
    for name, first in (("PATH", stage.path), ("PYTHONPATH", [*stage.python_path, *sources, stage.scratch / "kit"])):
        rest = variables.get(name, os.environ.get(name))
        variables[name] = os.pathsep.join([*map(str, first), *filter(None, [rest])])
    for name, value in experiment.params.items():
        variables["BISECTBOT_PARAM_" + re.sub(r"\W", "_", name).upper()] = value
    if experiment.sanitize:  # torch's allocator hands out parts of large blocks, which would hide a read past the end
        variables |= {"BISECTBOT_SANITIZE": "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    return variables | {
        "BISECTBOT_COMMIT": stage.commit,
        "BISECTBOT_CHECKOUT": str(stage.checkout),
        "BISECTBOT_PARAMS": json.dumps(dict(experiment.params)),
        "BISECTBOT_PROBE_STATE": str(stage.state),
        "BISECTBOT_REPORT": str(report),
    }
