"""The whole of `env`, from a request to a result."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..engine.journal import open_journal
from ..engine.loop import Loop, OutOfBudgetError
from ..engine.request import Comparison
from ..engine.result import Explanation, explain, result_of
from ..engine.searching import search
from ..engine.trials import Trials
from ..engine.workbench import Context, Workbench
from ..envdiff.causes import find_causes
from ..envdiff.differences import Mixer
from ..envdiff.fitting import fit
from ..envdiff.reading import read_side
from ..errors import Mistake
from ..model.results import Check, Result
from ..stats.model import Conclusion, Ending
from ..text import listed, plural


def compare(request: Comparison, context: Context) -> Result:
    good, bad = read_side(Path(request.good), "good"), read_side(Path(request.bad), "bad")
    with Workbench(request, context, [request.rev]) as bench:
        untried = "; ".join(fit(bench, good, bad))
        mixer = Mixer(bench, request, good, bad)
        if not mixer.differences:
            rest = f" These can't be tried: {untried}." if untried else ""
            raise Mistake(f"{request.good} and {request.bad} don't differ in any setting or package.{rest}")
        sides = [mixer.variant(changes) for changes in ((), mixer.differences)]
        for side in sides:
            bench.check(bench.commits, like=side)
        of_the_sides = [bench.key(like=side) for side in sides]
        key = bench.key("env", bench.commits, of_the_sides, list(map(repr, mixer.differences)))
        title = f"{bench.probe.name} at {request.rev}, {Path(request.good).name} against {Path(request.bad).name}"
        with open_journal(bench, key, title, request.command_line(), request.fresh) as journal:
            kinds = (f"{count} in {kind}" for kind, count in Counter(one.kind for one in mixer.differences).items())
            among, commit = plural(len(mixer.differences), "difference"), journal.commit(bench.commits[0])
            journal.begin(f"the cause among {among} ({', '.join(kinds)}) at {commit.label}")
            for warning in _warnings(bench, mixer, untried):
                context.listener.notice(warning)
            mixer.journal = journal
            result = _investigate(mixer, Loop(journal, request.max_runs, request.max_time))
            noted = [Check(name="not tried", state="noted", detail=untried)] if untried else []
            return journal.finish(result.but(checks=(*result.checks, *noted)))


def _warnings(bench: Workbench, mixer: Mixer, untried: str) -> list[str]:
    warnings = [f"Not tried: {untried}."] if untried else []
    if mixer.builds != bench.setup.builds:
        warnings.append("The sides differ in how they are built, so both are built from source.")
    if inherited := mixer.inherited():
        warnings.append(f"This shell sets {listed(inherited)}, so the side that gives no value takes the shell's.")
    if any(one.kind == "build_env" for one in mixer.differences) and not bench.keys_of(mixer.variant(())).build:
        warnings.append("The project has no build step, so `build_env` changes nothing.")
    return warnings


def _investigate(mixer: Mixer, loop: Loop) -> Result:
    """The sides are first searched as if they were a commit and its parent. That also shows how often each fails."""
    journal, sides = loop.journal, mixer.line([(), mixer.differences], "testing the two sides")
    evidence, conclusion = search(sides, loop)
    if conclusion.ending is Ending.CULPRIT:
        on_bad, on_good = (evidence.proof(1, node) for node in (1, 0))
        detail = f"the bad side {on_bad}; the good side {on_good.removeprefix('fails ')}"
        proof = Check(name="interleaved runs", state="confirmed", detail=detail)
        try:
            blame = find_causes(Trials(loop, evidence, 1, ""), mixer, proof, conclusion.confidence)
        except OutOfBudgetError:
            conclusion = Conclusion(Ending.BUDGET)
        else:
            explanation = Explanation("environment", blame.summary, tuple(blame.advice))
            found = {"causes": blame.causes, "checks": blame.checks}
            if blame.causes:
                return result_of(journal, evidence, explanation, blame.confidence, ending="environment", **found)
            unproven = replace(explanation, outcome="inconclusive")
            return result_of(journal, evidence, unproven, 0.0, ending=Ending.UNPROVEN, **found)
    explanation = explain(journal, evidence, conclusion)
    if conclusion.ending is Ending.END_UNTESTABLE and mixer.in_empty_environments:
        advice = "Each side runs in a new environment, with only its own packages and the configuration's."
        explanation = replace(explanation, advice=(*explanation.advice, advice))
    return result_of(journal, evidence, explanation, conclusion.confidence, ending=conclusion.ending)
