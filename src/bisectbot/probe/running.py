"""Run a probe once in a checkout that is ready."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..model.observations import Observation
from ..system import shared_memory
from ..system.needed_folders import may_be_shown
from ..system.processes import Finished, Launcher, NotStarted
from ..system.untrusted import remove_tree
from ..userfiles.placing import place_files, place_named, with_places
from ..userfiles.snapshots import File
from .code_run import install_tracer, read_trace
from .doings import noting_doings
from .experiment import Experiment, Stage, Transcript
from .lifetime import RunCommand, Serving, server_log
from .models_in_sandbox import own_caches, showing_models
from .outcome import observe
from .own_home import enter_home
from .probe import PROBEKIT, PYTHON, SERVER_CHECK, Probe
from .pytest_records import PLUGIN, install_recorder, pytest_script
from .python_guard import in_our_environment, in_the_users_environment
from .sanitizer import UNDER_THE_SANITIZER

_REPORT = "report.json"
_TRACER = "tracer"
_PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", PLUGIN, "--tb=native", "--color=no")


def run_probe(
    experiment: Experiment, stage: Stage, launcher: Launcher, log: Path, timeout: float | None
) -> Observation:
    def run() -> Observation:
        return _run_once(experiment, stage, launcher, log, timeout)

    if launcher.confines:
        return run()
    if stage.environment:
        return in_our_environment(stage.environment, run, launcher.cancel)
    return in_the_users_environment(stage.python, run)


def _run_once(
    experiment: Experiment, stage: Stage, launcher: Launcher, log: Path, timeout: float | None
) -> Observation:
    launcher, own, folders = _surroundings(experiment, stage, launcher, log)
    variables, report = own | set_up(experiment, stage), stage.scratch / _REPORT
    try:
        # Not in the workspace: vLLM puts sockets there, and a socket's path holds 107 bytes.
        with (
            tempfile.TemporaryDirectory(prefix="bisectbot-", ignore_cleanup_errors=True) as temporary,
            shared_memory.vllms_buffer(stage.scratch) as named_for_us,
            noting_doings(launcher, stage, [*folders, Path(temporary)], "|" in experiment.text) as doings,
        ):
            writable = [*folders, Path(temporary)]
            common = {"TMPDIR": temporary, **named_for_us, **variables, **doings.variables}
            stage = replace(stage, variables={**stage.variables, **doings.variables})

            def run(
                launcher: Launcher,
                command: Sequence[str],
                variables: Mapping[str, str],
                log: Path,
                timeout: float | None,
            ) -> Finished:
                return launcher.run(
                    command,
                    cwd=stage.checkout,
                    variables={**common, **variables},
                    log=log,
                    timeout=timeout,
                    writable=writable,
                )

            ran = _transcript(experiment, stage, doings.launcher, run, log, timeout)
            done_besides = doings.noted()
    except NotStarted as error:
        reason = f"the probe can't be started: {error.filename}: {error.strerror}"
        return Observation(commit=stage.commit, untestable=reason, started=False)
    seen = observe(experiment, stage, ran, report, log).but(**done_besides)
    if stage.traced:
        seen = seen.but(ran=read_trace(stage.scratch / _TRACER, stage.checkout))
    return seen.but(server_log=server_log(log).name) if server_log(log).exists() else seen


def shell_in(experiment: Experiment, stage: Stage, launcher: Launcher, log: Path) -> Callable[[Sequence[str]], int]:
    """Gives the function that runs a command on the terminal, with all that a probe would have."""
    launcher, own, folders = _surroundings(experiment, stage, launcher, log)
    variables = own | set_up(experiment, stage)
    return lambda command: launcher.interactive(command, stage.checkout, variables, folders)


def _surroundings(
    experiment: Experiment, stage: Stage, launcher: Launcher, log: Path
) -> tuple[Launcher, dict[str, str], list[Path]]:
    """A launcher that shows what the probe reads, variables, and the folders that it may write."""
    writable = [stage.checkout, stage.scratch, stage.state, *stage.writable]
    variables: dict[str, str] = {}
    if stage.home and "HOME" not in stage.variables:
        shell = {**launcher.sandbox.offered, **stage.variables}
        variables |= enter_home(stage.home, shell, launcher.confines)
        writable.append(stage.home)
    if launcher.confines:
        outside = [file.path for file in experiment.probe.files if not file.inside]
        outside += [path for part in (experiment.probe, experiment.serve) if part for path in part.named.in_place]
        launcher = launcher.showing(stage.scratch.parent, PROBEKIT, *filter(may_be_shown, outside))
        if stage.downloads:
            launcher = showing_models(launcher, stage.downloads, log)
            caches = own_caches(stage.downloads)
            variables |= {name: str(folder) for name, folder in caches.items()}
            writable += caches.values()
    return launcher, variables, writable


def _transcript(
    experiment: Experiment, stage: Stage, launcher: Launcher, run: RunCommand, log: Path, timeout: float | None
) -> Transcript:
    command, sanitizer = _command(experiment.probe, stage), UNDER_THE_SANITIZER * experiment.sanitize
    launcher = replace(launcher, keep=experiment.patterns)
    named = [part.named for part in (experiment.probe, experiment.serve) if part]
    place_named(named, stage.checkout, stage.scratch.with_name("copies"))
    command = [with_places(word, named, stage.checkout) for word in command]
    # A probe with an environment of its own gets nothing of the tested one's.
    own = {"PYTHONPATH": str(stage.scratch / "kit")} if stage.probe_python else {}
    if experiment.serve is None:
        done = run(launcher, [*sanitizer, *command], own, log, timeout)
        return Transcript(done, done.output, done.output)
    place_files([file for file in experiment.serve.files if file.inside], stage.checkout, stage.scratch)
    line = replace(experiment.serve.line, text=with_places(experiment.serve.text, named, stage.checkout))
    server = replace(experiment.serve, line=line)
    ran = Serving(server, stage, launcher, run, sanitizer, log, timeout).with_client(command, own)
    return replace(ran, answer=ran.everything) if experiment.probe.name == SERVER_CHECK else ran


def _command(probe: Probe, stage: Stage) -> list[str]:
    places = place_files(probe.files, stage.checkout, stage.scratch)
    python = str(stage.probe_python or stage.python)
    words = [
        str(places[word.path]) if isinstance(word, File) else python if word == PYTHON else word for word in probe.words
    ]
    return words if probe.pytest_id is None else [words[0], *_PYTEST, words[1] + probe.pytest_id]


def _pytest_on_path(stage: Stage) -> Path:
    """A folder whose `pytest` is the commit's Python's, whatever the shell's is."""
    folder = stage.scratch / "bin"
    folder.mkdir()
    for name in ("pytest", "py.test"):
        (folder / name).write_text(pytest_script(stage.python, stage.scratch / "kit"))
        (folder / name).chmod(0o755)
    return folder


def set_up(experiment: Experiment, stage: Stage) -> dict[str, str]:
    """Empty the scratch folder, and return the variables that a probe gets."""
    remove_tree(stage.scratch)
    (stage.scratch / "kit").mkdir(parents=True)
    (stage.scratch / "kit" / "probekit").symlink_to(PROBEKIT)  # importable without the rest of bisectbot
    variables = {"PYTHONUNBUFFERED": "1", **stage.variables}
    variables |= install_recorder(stage.scratch, stage.scratch / "kit", experiment.text, variables)
    sources = [stage.checkout, *(folder for folder in [stage.checkout / "src"] if folder.is_dir())]
    path = [_pytest_on_path(stage), *stage.path] if experiment.probe.uses_pytest else stage.path
    tracer = [install_tracer(stage.scratch / _TRACER)] if stage.traced else []
    for name, first in (("PATH", path), ("PYTHONPATH", [*tracer, *stage.python_path, *sources, stage.scratch / "kit"])):
        rest = variables.get(name, os.environ.get(name))
        variables[name] = os.pathsep.join([*map(str, first), *filter(None, [rest])])
    header = experiment.probe.header
    params = {name: value for name, value in experiment.params.items() if header is None or name in header.params}
    if undeclared := experiment.params.keys() - params.keys():
        arguments = {name: _typed(experiment.params[name]) for name in sorted(undeclared) if experiment.params[name]}
        variables["BISECTBOT_ENGINE_ARGUMENTS"] = json.dumps(arguments)
    for name, value in params.items():
        variables["BISECTBOT_PARAM_" + re.sub(r"\W", "_", name).upper()] = value
    if experiment.sanitize:  # torch's allocator hands out parts of large blocks, which would hide a read past the end
        variables |= {"BISECTBOT_SANITIZE": "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    return variables | {
        "BISECTBOT_COMMIT": stage.commit,
        "BISECTBOT_CHECKOUT": str(stage.checkout),
        "BISECTBOT_PARAMS": json.dumps(params),
        "BISECTBOT_PROBE_STATE": str(stage.state),
        "BISECTBOT_REPORT": str(stage.scratch / _REPORT),
    }


def _typed(text: str) -> object:
    """An engine argument: a number, a switch, JSON, or else text."""
    try:
        return json.loads({"true": "true", "false": "false"}.get(text.strip().lower(), text))
    except ValueError:
        return text
