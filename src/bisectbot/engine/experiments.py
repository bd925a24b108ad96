"""From the options that were typed to what runs at each commit."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ..config.settings import Config
from ..errors import Mistake
from ..history.repository import Repository
from ..probe.catalog import file_of_repository_test, find_probe, read_test
from ..probe.experiment import Experiment
from ..probe.header import with_defaults
from ..probe.probe import Probe, from_command, server_check
from ..serving.command import ServerCommand, read_server_command
from .request import Setup

_ENGINE_ARGUMENTS = "vllm/engine/arg_utils.py"
_SPELLED_BY_PROBEKIT = ("attention_backend", "flash_attn_version")


def is_for_vllm(setup: Setup, config: Config) -> bool:
    if (serve := _server(setup, config, None)) and serve.is_vllm:
        return True
    return not _is_repository_test(setup) and _probe(setup, config, None, serve).declared.project == "vllm"


def needs_repository(setup: Setup, config: Config) -> bool:
    """Whether the probe's file, or the names of its parameters, must be read from the commits."""
    if _is_repository_test(setup):
        return True
    probe = _probe(setup, config, None, None)
    undeclared = {name.replace("-", "_") for name in setup.params} - probe.declared.params.keys()
    # A typo of a parameter's name is refused at once: copying the repository can take minutes.
    typo = any(
        "_" not in name and difflib.get_close_matches(name, probe.declared.params, 1, 0.75) for name in undeclared
    )
    return probe.takes_engine_arguments and bool(undeclared) and not typo


def experiment_of(
    setup: Setup, config: Config, repository: Repository, commits: Sequence[str], stored: Probe | None = None
) -> Experiment:
    """The bad end comes last in `commits`. They may be left out unless `needs_repository`."""
    serve = _server(setup, config, repository.local)
    if stored:
        probe = stored
    elif setup.probe and _is_repository_test(setup):
        probe = read_test(setup.probe, repository, commits[::-1])
    else:
        probe = _probe(setup, config, repository.local, serve)
    if probe.declared.client and not serve:
        raise Mistake(f"The probe {probe.name} is a client. Give it a server, such as --serve 'vllm serve MODEL'.")
    engine_arguments = _engine_arguments(repository, commits) if probe.takes_engine_arguments else frozenset()
    judged_otherwise = setup.expect or setup.any_failure or setup.no_metric or setup.bad_if or setup.good_if
    own_metric = "metric" if setup.metric_regex else None if judged_otherwise else probe.declared.metric
    return Experiment(
        probe,
        with_defaults(probe.header, setup.params, probe.name, engine_arguments),
        setup.metric or own_metric,
        setup.expect,
        setup.sanitize,
        bad_if=setup.bad_if,
        good_if=setup.good_if,
        metric_regex=setup.metric_regex,
        serve=serve,
        engine_arguments=engine_arguments,
    )


def _server(setup: Setup, config: Config, root: Path | None) -> ServerCommand | None:
    return read_server_command(setup.serve, root, {**os.environ, **config.env}) if setup.serve else None


def _probe(setup: Setup, config: Config, root: Path | None, serve: ServerCommand | None) -> Probe:
    if setup.probe:
        return find_probe(setup.probe, config.probe_dirs, root)
    return from_command(setup.command, root) if setup.command else server_check(bool(serve and serve.is_vllm))


def _is_repository_test(setup: Setup) -> bool:
    return file_of_repository_test(setup.probe or "") is not None


def _engine_arguments(repository: Repository, commits: Sequence[str]) -> frozenset[str]:
    """Every word of the file that defines them: enough to refuse a typo before a build. The probe checks exactly."""
    sources = (
        list(filter(None, repository.read([(commit, _ENGINE_ARGUMENTS) for commit in commits]))) if commits else []
    )
    return frozenset([*re.findall(r"\w+", " ".join(sources)), *_SPELLED_BY_PROBEKIT] if sources else [])
