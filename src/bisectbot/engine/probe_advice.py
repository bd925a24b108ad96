"""What a result adds when the probe or its set-up, and no commit, may be at fault."""

import re
import sys

from ..builds.python_project import lines_to_add
from ..model.observations import Observation
from ..probe.probe_trouble import missing_module
from ..stats.model import Verdict
from .space import Evidence, Space


def lacking_at_an_end(evidence: Evidence) -> tuple[str, str] | None:
    """A warning and the advice for it, if an end fails for want of a module that is not the project's own."""
    space = evidence.space
    for which, runs in (("bad", evidence.at_bad), ("good", evidence.at_good)):
        name = next(filter(None, (_missing(evidence, seen) for seen in runs if not seen.passed)), None)
        # Its own metadata, unlike its own modules, can be missing through no fault of a commit.
        uninstalled = any("No package metadata" in error.line for seen in runs for error in seen.errors)
        if not name or name in sys.stdlib_module_names or (not uninstalled and _is_own_module(evidence, name)):
            continue
        warning = f"This may be the set-up, and no bug: the {which} {space.end} fails for want of the module `{name}`."
        config = space.bench.context.config
        if config.python:
            advice = f"Install it for {config.python}, or use `packages` in place of `python`. Then add `--fresh`."
        else:
            advice = own_requirements(space) or "To install it, list its package in bisectbot.yaml: `packages: [NAME]`."
        return warning, advice
    return None


def lacking_in_between(evidence: Evidence) -> str | None:
    """Advice, if commits couldn't be tested for want of a module that one fixed environment doesn't have."""
    names = {_missing(evidence, seen) for seen in evidence.untestable().values()} - {None, *sys.stdlib_module_names}
    foreign = any(not _is_own_module(evidence, str(name)) for name in names)
    return own_requirements(evidence.space) if foreign else None


def own_requirements(space: Space) -> str | None:
    """The configuration that would give a Python project its own environment, if it has none."""
    bench, config = space.bench, space.bench.context.config
    if config.requirements or config.python or bench.recipe.project.package:
        return None
    return lines_to_add(bench.repository, space.reference()[1].source)


def varying_statuses(evidence: Evidence) -> str | None:
    """Advice for a probe that prints no error, so that its failures differ only in their exit status."""
    judge, root = evidence.judge, evidence.judge.signature.root
    if not root or root.cause.kind != "(exit)" or judge.setup.sought_output:
        return None
    others = (entry.observation for entry in evidence.entries if judge.verdict(entry.observation) is Verdict.OTHER)
    statuses = {seen.status for seen in others if judge.signature.cause(seen).cause.kind in ("(exit)", "(signal)")}
    if not statuses:
        return None
    return (
        f"The probe prints no error, so only exit status {root.cause.text} counted as the bug, and not "
        f"{', '.join(map(str, sorted(statuses)))}. If every failure is the bug, add `--any-failure`."
    )


def one_build_for_both_ends(evidence: Evidence) -> str | None:
    """Advice for ends that don't differ, where a forgotten input would have given them the same build."""
    bench, (good, bad) = evidence.space.bench, evidence.space.reference()
    if bench.setup.builds == "none":
        return "No native code ran. If the bug needs any, search without `--builds none`."
    if not bench.context.config.build or good.source == bad.source:
        return None
    if bench.keys_of(good).build != bench.keys_of(bad).build:
        return None
    return (
        "Both ends ran on one build, since they agree on `build.inputs`. If the build reads any other file, "
        "add it there and search again."
    )


def _missing(evidence: Evidence, seen: Observation) -> str | None:
    return missing_module(evidence.judge.signature.cause(seen).cause)


def _is_own_module(evidence: Evidence, module: str) -> bool:
    git, pattern = evidence.space.bench.repository.git, rf"(^|/){re.escape(module)}(/__init__)?\.(pyx?|so)$|^{module}/"
    listings = (git("ls-tree", "-r", "--name-only", variant.source) for variant in evidence.space.reference())
    return any(re.search(pattern, listing, re.M) for listing in listings)
