"""What a result adds when the probe or its set-up, and no commit, may be at fault."""

import re
import shlex
import sys

from ..builds.python_project import lines_to_add
from ..engine.build_catalog import BuildCatalog
from ..engine.space import Evidence
from ..history.repository import Repository
from ..model.observations import Observation
from ..model.request import Request
from ..model.results import Result
from ..probe.probe_trouble import missing_module
from ..stats.model import Ending, Verdict
from .space import CommitSpace

_PYTHON_BUILD = "python setup.py build_ext --inplace"


def with_advice(result: Result, evidence: Evidence, repository: Repository, builds: BuildCatalog) -> Result:
    advice = None
    if result.outcome != "environment" and (lacking := _lacking_at_an_end(evidence, repository)):
        which, module = lacking
        warning = f"This may be the set-up, and no bug: the {which} fails for want of the module `{module}`."
        if result.culprit and which == "bad end":  # its parent passes without the module
            warning = f"It makes the probe need the module `{module}`, which isn't installed."
        result = result.but(summary=f"{result.summary} {warning}")
        advice = _how_to_install(repository, builds, result.bad)
    elif result.outcome == "range" and _lacking_in_between(evidence, repository):
        advice = own_requirements(repository, builds, result.bad)
    elif result.outcome == "range":
        advice = _varying_messages(evidence)
    elif result.outcome in ("not_reproduced", "good_fails"):
        advice = _one_build_for_both_ends(evidence, builds)
    statuses = None if "--any-failure" in "".join(result.advice) else _varying_statuses(evidence)
    return result.but(advice=(*filter(None, [statuses, advice]), *result.advice))


def with_advice_on_building(result: Result, evidence: Evidence, space: CommitSpace) -> Result:
    """For a bad end that doesn't build: the search in which the build is the probe."""
    if result.ending != Ending.END_UNTESTABLE or not any(seen.probe_log for seen in evidence.at_good):
        return result
    if not evidence.at_bad or any(seen.probe_log or not seen.started for seen in evidence.at_bad):
        return result
    build, asked = space.builds.config.build, space.request
    if not build and not space.builds.recipe.project.package:
        return result
    command = build.command if build else _PYTHON_BUILD
    exports = [f"export {name}={shlex.quote(value)}; " for name, value in space.builds.config.build_env.items()]
    request = Request(
        good=asked.good,
        bad=asked.bad,
        repo=asked.repo,
        config=asked.config,
        builds="none",
        command=("sh", "-c", "".join([*exports, command])),
    )
    advice = f"If the build's failure is the bug, make the build the probe: `{request.command_line()}`"
    return result.but(advice=(*result.advice, advice))


def own_requirements(repository: Repository, builds: BuildCatalog, commit: str) -> str | None:
    """The configuration that would give a Python project its own environment, if it has none."""
    if builds.config.requirements or builds.config.python or builds.uses_images or builds.recipe.project.package:
        return None
    return lines_to_add(repository, commit)


def _how_to_install(repository: Repository, builds: BuildCatalog, commit: str) -> str:
    if builds.uses_images:
        return "An image gets nothing added. Use images that hold it, or search without --image."
    if python := builds.config.python:
        return f"Install it for {python}, or use `packages` in place of `python`. Then add `--fresh`."
    lines = own_requirements(repository, builds, commit)
    return lines or "To install it, list its package in bisectbot.yaml: `packages: [NAME]`."


def _lacking_at_an_end(evidence: Evidence, repository: Repository) -> tuple[str, str] | None:
    """The end that fails for want of a module that is not the project's own, and that module."""
    for which, runs in (("bad", evidence.at_bad), ("good", evidence.at_good)):
        name = next(filter(None, (_missing(evidence, seen) for seen in runs if not seen.passed)), None)
        if not name or name in sys.stdlib_module_names:
            continue
        # Its own metadata, unlike its own modules, can be missing through no fault of a commit.
        uninstalled = any("No package metadata" in error.line for seen in runs for error in seen.errors)
        if uninstalled or not _is_own_module(evidence, repository, name):
            return f"{which} {evidence.space.end}", name
    return None


def _lacking_in_between(evidence: Evidence, repository: Repository) -> bool:
    """Whether commits couldn't be tested for want of a module that one fixed environment doesn't have."""
    names = {_missing(evidence, seen) for seen in evidence.untestable().values()} - {None, *sys.stdlib_module_names}
    return any(not _is_own_module(evidence, repository, str(name)) for name in names)


def _varying_statuses(evidence: Evidence) -> str | None:
    """Advice for a probe that prints no error, so that its failures differ only in their exit status."""
    judge, root = evidence.judge, evidence.judge.signature.root
    if not root or root.cause.kind != "(exit)" or judge.criterion.sought_output:
        return None
    others = (entry.observation for entry in evidence.entries if judge.verdict(entry.observation) is Verdict.OTHER)
    statuses = {seen.status for seen in others if judge.signature.cause(seen).cause.kind in ("(exit)", "(signal)")}
    if not statuses:
        return None
    return (
        f"The probe prints no error, so only exit status {root.cause.text} counted as the bug, and not "
        f"{', '.join(map(str, sorted(statuses)))}. If every failure is the bug, add `--any-failure`."
    )


def _varying_messages(evidence: Evidence) -> str | None:
    """Advice for a line that fails with other values. Only a person can say whether that is one bug or two."""
    judge, root = evidence.judge, evidence.judge.signature.root
    if not root or not root.cause.place or judge.criterion.sought_output:
        return None
    for seen in evidence.untestable().values():
        other = judge.signature.cause(seen).cause
        if judge.verdict(seen) is not Verdict.OTHER or not other.place:
            continue
        same_line = other.place.but(line=root.cause.place.line) == root.cause.place
        if same_line and other.kind == root.cause.kind and other.text != root.cause.text:
            return (
                "Untestable commits fail at the same line as the bad end, with another message. If that is the "
                "same bug, add `--expect` with a pattern that matches both messages."
            )
    return None


def _one_build_for_both_ends(evidence: Evidence, builds: BuildCatalog) -> str | None:
    """Advice for ends that don't differ, where a forgotten input would have given them the same build."""
    good, bad = evidence.space.reference()
    if bad.builds == "none":
        return "No native code ran. If the bug needs any, search without `--builds none`."
    if not builds.config.build or good.source == bad.source or builds.keys_of(good).build != builds.keys_of(bad).build:
        return None
    return (
        "Both ends ran on one build, since they agree on `build.inputs`. If the build reads any other file, "
        "add it there and search again."
    )


def _missing(evidence: Evidence, seen: Observation) -> str | None:
    return missing_module(evidence.judge.signature.cause(seen).cause)


def _is_own_module(evidence: Evidence, repository: Repository, module: str) -> bool:
    pattern = rf"(^|/){re.escape(module)}(/__init__)?\.(pyx?|so)$|^{module}/"
    listings = (repository.git("ls-tree", "-r", "--name-only", end.source) for end in evidence.space.reference())
    return any(re.search(pattern, listing, re.M) for listing in listings)
