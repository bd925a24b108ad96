"""The whole of `env`, from a request to a result."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..commits.endings import Explanation
from ..commits.result import MOST_CONFIDENCE
from ..commits.run import give_the_ends_another_chance, opening
from ..engine.journal import open_journal
from ..engine.narrowing import OutOfBudgetError
from ..engine.workbench import Context, Workbench
from ..errors import Mistake
from ..results import Check, Measure, Result
from ..search.model import Ending, Verdict
from ..search.proof import proof_counts
from ..system.cancelling import Cancel
from ..text import listed, plural
from .causes import Blame, find_causes
from .differences import Mixer
from .endings import OUT_OF_BUDGET, explain
from .fitting import fit
from .reading import read_side
from .request import Comparison
from .trials import SideTrials


def compare(request: Comparison, context: Context) -> Result:
    good, bad = read_side(Path(request.good), "good"), read_side(Path(request.bad), "bad")
    bench = Workbench(request, context, [request.rev])
    untried = "; ".join(fit(bench, good, bad))
    mixer = Mixer(bench, good, bad)
    if not mixer.differences:
        rest = f" These can't be tried: {untried}." if untried else ""
        raise Mistake(f"{request.good} and {request.bad} don't differ in any setting or package.{rest}")
    sides = [mixer.bench(mixer.settings(changes)) for changes in ((), mixer.differences)]
    for side in sides:
        side.check(bench.commits)
    key = bench.key("env", bench.commits, [side.key() for side in sides], list(map(repr, mixer.differences)))
    title = f"{bench.probe.name} at {request.rev}, {Path(request.good).name} against {Path(request.bad).name}"
    with open_journal(bench, key, title, request.command_line(), request.fresh) as journal:
        give_the_ends_another_chance(journal)
        kinds = ", ".join(
            f"{count} in {kind}" for kind, count in Counter(one.kind for one in mixer.differences).items()
        )
        among, commit = plural(len(mixer.differences), "difference"), journal.commit(bench.commits[0])
        context.listener.notice(
            opening(journal, f"the cause among {among} ({kinds}) at {commit.label}; {bench.recipe.name}.")
        )
        for warning in _warnings(bench, mixer, untried):
            context.listener.notice(warning)
        trials = SideTrials(request, mixer, journal, Cancel(context.cancel, request.max_time))
        result = _investigate(trials)
        noted = [Check(name="not tried", state="noted", detail=untried)] if untried else []
        return journal.finish(result.model_copy(update={"checks": (*result.checks, *noted)}))


def _warnings(bench: Workbench, mixer: Mixer, untried: str) -> list[str]:
    warnings = [f"Not tried: {untried}."] if untried else []
    if mixer.builds != bench.setup.builds:
        warnings.append("The sides differ in how they are built, so both are built from source.")
    if inherited := mixer.inherited():
        warnings.append(f"This shell sets {listed(inherited)}, so the side that gives no value takes the shell's.")
    builds = mixer.is_vllm or bench.context.config.build
    if not builds and any(one.kind == "build_env" for one in mixer.differences):
        warnings.append("The project has no build step, so `build_env` changes nothing.")
    return warnings


def _investigate(trials: SideTrials) -> Result:
    conclusion, search = trials.compare_the_sides()
    if conclusion.ending is not Ending.CULPRIT:
        return _result(trials, explain(trials, conclusion, search), conclusion.ending, conclusion.confidence)
    on_bad, on_good = (proof_counts(search.samples, 1, node) for node in (1, 0))
    detail = f"the bad side fails {on_bad.fails} of {on_bad.runs}; the good side {on_good.fails} of {on_good.runs}"
    try:
        blame = find_causes(trials, Check(name="interleaved runs", state="confirmed", detail=detail))
    except OutOfBudgetError:
        return _result(trials, OUT_OF_BUDGET, Ending.BUDGET)
    explanation = Explanation("environment", blame.summary, tuple(blame.advice))
    if not blame.causes:
        return _result(trials, replace(explanation, outcome="inconclusive"), Ending.UNPROVEN, blame=blame)
    return _result(trials, explanation, "environment", trials.confidence, blame)


def _result(
    trials: SideTrials, explanation: Explanation, ending: str, confidence: float = 0.0, blame: Blame | None = None
) -> Result:
    journal, judge, scale = trials.journal, trials.judge(), trials.scale
    bench, at_bad = journal.bench, trials.seen(trials.bad)
    (sha,) = bench.commits
    failures = [seen for seen in at_bad if seen.failed and judge.verdict(seen) is Verdict.FAIL]
    return Result(
        id=journal.id,
        outcome=explanation.outcome,
        confidence=min(confidence, max(MOST_CONFIDENCE, trials.confidence)),
        causes=tuple(blame.causes if blame else ()),
        checks=tuple(blame.checks if blame else ()),
        summary=explanation.summary,
        advice=explanation.advice,
        ending=ending,
        repository=bench.repository.name,
        good=sha,
        bad=sha,
        probe=bench.probe.name,
        params=bench.params,
        command=trials.request.command_line(),
        failure=judge.detail(failures[0]) if failures else None,
        metric=Measure(name=str(bench.metric), good=scale.good, bad=scale.bad, noise=scale.noise) if scale else None,
        machine=next((seen.machine for seen in at_bad if seen.machine), bench.runner.hardware()),
        logs=str(journal.logs),
        commits=journal.commits([sha]),
        runs=tuple(map(judge.run, journal.entries)),
    )
