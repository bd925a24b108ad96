"""The whole of `env`, from a request to a result."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..bisect.advice import with_advice
from ..builds.cache import Cache
from ..builds.environments.uv_runner import running_uv
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.result import Explanation, explain, result_of
from ..engine.searching import search
from ..engine.space import Evidence
from ..engine.trials import Trials
from ..envdiff.causes import find_causes
from ..envdiff.differences import Comparison
from ..envdiff.fitting import fit
from ..envdiff.index import OpenUv
from ..envdiff.reading import read_side
from ..errors import Mistake
from ..model.request import EnvRequest
from ..model.results import Check, Result
from ..stats.model import Conclusion, Ending
from ..system.processes import Launcher
from ..text import listed, plural
from .parts import Context, open_loop, open_parts


def find_cause(request: EnvRequest, context: Context) -> Result:
    good, bad = read_side(Path(request.good), "good"), read_side(Path(request.bad), "bad")
    launcher, log = Launcher(context.cancel, context.sandbox), context.home.logs("index") / "uv.log"
    open_uv = partial(running_uv, Cache(context.home.cache), launcher, log)
    with open_parts(request, context, [request.rev]) as parts:
        builds, experiment, plain = parts.builds, parts.workloads.own, parts.variant(parts.commits[0])
        untried = "; ".join(fit(good, bad, plain, builds, open_uv))
        comparison = Comparison(good, bad, plain, builds, experiment, parts.rules)
        if not comparison.differences:
            rest = f" These can't be tried: {untried}." if untried else ""
            raise Mistake(f"{request.good} and {request.bad} don't differ in any setting or package.{rest}")
        sides = [comparison.variant(changes) for changes in ((), comparison.differences)]
        for side in sides:
            builds.check(side, parts.commits)
        recipes = [parts.executor.machines.recipe(side.settings).identity() for side in sides]
        key = parts.key("env", [side.key for side in sides], recipes)
        parts.released.adopt_env(key, sides, comparison.differences, comparison.name_of, comparison.variant)
        title = f"{experiment.probe.name} at {request.rev}, {Path(request.good).name} against {Path(request.bad).name}"
        command = request.command_line()
        with open_loop(parts, key, title, command, request.fresh, request.max_runs, request.max_time) as loop:
            journal = loop.journal
            if request.fresh:
                journal.stop_sharing()
            by_kind = Counter(one.kind for one in comparison.differences)
            kinds = [f"{count} in {kind}" for kind, count in by_kind.items()]
            among = plural(len(comparison.differences), "difference")
            commit = journal.commit(parts.commits[0])
            journal.begin(f"the cause among {among} ({', '.join(kinds)}) at {commit.label}; {builds.recipe.name}")
            for warning in _warnings(request, comparison, untried):
                context.listener.notice(warning)
            evidence, result = _investigate(comparison, loop, open_uv)
            result = with_advice(parts.described(result), evidence, parts.repository, builds)
            noted = [Check(name="not tried", state="noted", detail=untried)] if untried else []
            return journal.finish(result.but(command=command, checks=(*result.checks, *noted)))


def _warnings(request: EnvRequest, comparison: Comparison, untried: str) -> list[str]:
    warnings = [f"Not tried: {untried}."] if untried else []
    if comparison.builds != request.builds:
        warnings.append("The sides differ in how they are built, so both are built from source.")
    if inherited := comparison.inherited():
        warnings.append(f"This shell sets {listed(inherited)}, so the side that gives no value takes the shell's.")
    has_a_build = comparison.catalog.keys_of(comparison.variant(())).build
    if not has_a_build and any(one.kind == "build_env" for one in comparison.differences):
        warnings.append("The project has no build step, so `build_env` changes nothing.")
    return warnings


def _investigate(comparison: Comparison, loop: Loop, open_uv: OpenUv) -> tuple[Evidence, Result]:
    """The sides are first searched as if they were a commit and its parent. That also shows how often each fails."""
    journal, sides = loop.journal, comparison.line([(), comparison.differences], "testing the two sides")
    evidence, conclusion = search(sides, loop)
    if conclusion.ending is Ending.CULPRIT:
        on_bad, on_good = (evidence.proof(1, node) for node in (1, 0))
        detail = f"the bad side {on_bad}; the good side {on_good.removeprefix('fails ')}"
        proof = Check(name="interleaved runs", state="confirmed", detail=detail)
        try:
            blame = find_causes(Trials(loop, evidence, 1, ""), comparison, proof, conclusion.confidence, open_uv)
        except OutOfBudgetError:
            conclusion = Conclusion(Ending.BUDGET)
        else:
            explanation = Explanation("environment", blame.summary, tuple(blame.advice))
            found = {"causes": blame.causes, "checks": blame.checks}
            if blame.causes:
                return evidence, result_of(
                    journal, evidence, explanation, blame.confidence, ending="environment", **found
                )
            unproven = replace(explanation, outcome="inconclusive")
            return evidence, result_of(journal, evidence, unproven, 0.0, ending=Ending.UNPROVEN, **found)
    explanation = explain(journal, evidence, conclusion)
    if conclusion.ending is Ending.END_UNTESTABLE and comparison.in_empty_environments:
        advice = "Each side runs in a new environment, with only its own packages and the configuration's."
        explanation = replace(explanation, advice=(*explanation.advice, advice))
    return evidence, result_of(journal, evidence, explanation, conclusion.confidence, ending=conclusion.ending)
