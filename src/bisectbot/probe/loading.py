"""From a workload, as it was typed, to an experiment: the same with its files read and its parameters checked."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..config.settings import Config
from ..errors import Mistake
from ..history.pull_requests import resolve_now
from ..history.repository import Repository
from ..model.request import Setup, Workload
from ..serving.command import ServerCommand, read_server_command
from .catalog import file_of_repository_test, find_probe, read_test
from .experiment import Experiment
from .header import with_defaults
from .probe import Probe, from_command, server_check
from .tests_from import probe_from, with_its_package

_ENGINE_ARGUMENTS = "vllm/engine/arg_utils.py"
_SPELLED_BY_PROBEKIT = ("attention_backend", "flash_attn_version")


class WorkloadLoader:
    """It reads each workload's files once, so an edit during a search changes none of its runs."""

    def __init__(
        self,
        setup: Setup,
        config: Config,
        repository: Repository,
        commits: Sequence[str],
        folder: Path,
        stored: Probe | None = None,
    ) -> None:
        """The bad end comes last in `commits`. They may be left out unless `needs_repository`."""
        self._setup = setup
        self._config = config
        self._repository = repository
        self._commits = commits
        self._folder = folder
        self.own = self._read(setup, stored)
        self._loaded: dict[Workload | None, Experiment] = {None: self.own}

    def load(self, workload: Workload | None) -> Experiment:
        """None stands for the request's own, as it does in a variant."""
        if workload and workload not in self._loaded:
            same_probe = _what_runs(workload) == _what_runs(self._setup)
            self._loaded[workload] = self._read(workload, self.own.probe if same_probe else None)
        return self._loaded[workload]

    def _read(self, workload: Workload, probe: Probe | None) -> Experiment:
        repository = self._repository
        serve = _server(workload, self._config, repository.local, self._folder)
        if not probe and workload.test_from:
            probe = probe_from(workload, resolve_now(repository, workload.test_from), repository, self._commits)
        if not probe and workload.probe and _is_repository_test(workload, self._folder):
            probe = read_test(workload.probe, repository, self._commits[::-1])
        if not probe:
            probe = _probe(workload, self._config, repository.local, self._folder, serve)
            probe = with_its_package(probe, repository, self._commits)
        if probe.declared.client and not serve:
            raise Mistake(f"The probe {probe.name} is a client. Give it a server, such as --serve 'vllm serve MODEL'.")
        arguments = _engine_arguments(repository, self._commits) if probe.takes_engine_arguments else frozenset()
        return Experiment(
            probe=probe,
            params=with_defaults(probe.header, workload.params, probe.name, arguments),
            criterion=self._setup.for_probe(probe.declared.metric),
            sanitize=workload.sanitize,
            serve=serve,
            engine_arguments=arguments,
        )


def _what_runs(workload: Workload) -> object:
    return workload.probe, workload.command, workload.test_from


def is_for_vllm(workload: Workload, config: Config, folder: Path) -> bool:
    serve = _server(workload, config, None, folder)
    if serve and serve.is_vllm:
        return True
    if workload.command or workload.test_from or _is_repository_test(workload, folder):
        return False
    return _probe(workload, config, None, folder, serve).declared.project == "vllm"


def needs_repository(workload: Workload, config: Config, folder: Path) -> bool:
    """Whether the probe's file, or the names of its parameters, must be read from the commits."""
    if workload.test_from:
        return True
    if workload.command:
        return False
    if _is_repository_test(workload, folder):
        return True
    probe = _probe(workload, config, None, folder, None)
    undeclared = {name.replace("-", "_") for name in workload.params} - probe.declared.params.keys()
    # A typo of a parameter's name is refused at once: copying the repository can take minutes.
    typo = any(
        "_" not in name and difflib.get_close_matches(name, probe.declared.params, 1, 0.75) for name in undeclared
    )
    return probe.takes_engine_arguments and bool(undeclared) and not typo


def _server(workload: Workload, config: Config, root: Path | None, folder: Path) -> ServerCommand | None:
    return read_server_command(workload.serve, root, {**os.environ, **config.env}, folder) if workload.serve else None


def _probe(workload: Workload, config: Config, root: Path | None, folder: Path, serve: ServerCommand | None) -> Probe:
    if workload.probe:
        return find_probe(workload.probe, config.probe_dirs, root, folder)
    if workload.command:
        return from_command(workload.command, root, folder)
    return server_check(bool(serve and serve.is_vllm))


def _is_repository_test(workload: Workload, folder: Path) -> bool:
    return file_of_repository_test(workload.probe or "", folder) is not None


def _engine_arguments(repository: Repository, commits: Sequence[str]) -> frozenset[str]:
    """Every word of the file that defines them: enough to refuse a typo before a build. The probe checks exactly."""
    files = repository.read([(commit, _ENGINE_ARGUMENTS) for commit in commits]) if commits else []
    words = re.findall(r"\w+", " ".join(filter(None, files)))
    return frozenset([*words, *_SPELLED_BY_PROBEKIT] if words else [])
