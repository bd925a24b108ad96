"""Run a probe once in a checkout that is ready, and say what it showed."""

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import MachineFault, Mistake, did_you_mean
from ..history.checkouts import remove_tree
from ..observations import Observation
from ..system import faults
from ..system.processes import Finished, Launcher, NotStarted
from ..text import shorten, without_colours
from . import output, signatures
from .probe import PROBEKIT, PYTHON, File, Probe

SKIP = 125
SANITIZER = "compute-sanitizer"
_SANITIZE = ("--tool=memcheck", "--target-processes=all", "--error-exitcode=1", "--report-api-errors=no")
_PYTEST = ("-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", "--tb=native", "--color=no")
_PYTEST_NOT_COLLECTED = (2, 4, 5)


@dataclass(frozen=True)
class Experiment:
    """What is the same at every commit."""

    probe: Probe
    params: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    expect: str | None = None
    sanitize: bool = False


@dataclass(frozen=True)
class Stage:
    """A commit that is ready to be probed."""

    commit: str
    checkout: Path
    scratch: Path  # emptied for each run
    state: Path  # lasts for the search
    python: Path
    variables: Mapping[str, str]
    path: Sequence[Path]
    python_path: Sequence[Path]
    writable: Sequence[Path]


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
    seen = Observation(
        commit=stage.commit,
        status=done.status,
        timed_out=done.timed_out,
        errors=output.errors_in(done.output),
        value=output.metric_in(done.output, experiment.metric) if experiment.metric and done.ok else None,
        seconds=done.seconds,
        started=not (done.status in (126, 127) and re.search("not found|No such file|denied", done.output[-500:])),
        probe_log=log.name,
    )
    if why := _reported(report, log) or _no_verdict(experiment, done, seen):
        return seen.model_copy(update={"untestable": shorten(why, 400)})
    if seen.passed:
        return seen
    text = f"{without_colours(done.output)}\n{signatures.how_it_ended(seen).line}"
    if experiment.expect and re.search(experiment.expect, text, re.M):
        return seen.model_copy(update={"expected": True})
    # Only where it is the cause: offline machines log many failed lookups that do no harm.
    faults.raise_if_faulty(signatures.causes(seen)[0].line, (faults.NETWORK,), log)
    faults.raise_if_faulty(done.output[-20_000:], (faults.DISK, faults.GPU), log)
    faults.require_disk(stage.checkout)
    return seen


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


def _reported(report: Path, log: Path) -> str | None:
    """Why the probe, or the guard on imports, says that there is no verdict."""
    for path in (report.with_name(f"{report.name}.foreign"), report):
        try:
            said = json.loads(path.read_text(errors="replace")[:100_000])
            kind, reason = said["kind"], str(said["reason"])
        except (OSError, ValueError, KeyError, TypeError):
            continue
        if kind == "mistake":
            raise Mistake(f"The probe refused: {reason}")
        if kind == "fault":
            raise MachineFault(f"The probe can't run on this machine: {reason}\nThe log: {log}")
        return reason
    return None


def _no_verdict(experiment: Experiment, done: Finished, seen: Observation) -> str | None:
    if done.timed_out:
        return None
    last_line = without_colours(done.output[-1000:]).strip().rpartition("\n")[2]
    if done.status == SKIP:
        return "the probe skipped it" + (f": {last_line}" if last_line else " (exit status 125)")
    if experiment.probe.pytest_id is not None:
        if done.status in _PYTEST_NOT_COLLECTED:
            return "the test wasn't collected" + (f": {signatures.causes(seen)[0].line}" if seen.errors else "")
        if done.status in (0, 1) and not re.search(r"\b\d+ (passed|failed)\b", done.output[-5000:]):
            return f"the test didn't run: {last_line}"
    if experiment.metric and done.ok and seen.value is None:
        printed = re.findall(r"(?<!\w)(\w{1,60})[ \t]*[:=][ \t]*[-+.\d]", done.output[-100_000:])
        return f"the probe printed no number for '{experiment.metric}'.{did_you_mean(experiment.metric, printed)}"
    return None
