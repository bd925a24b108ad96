"""From what a run printed, and how it ended, to an observation."""

import json
import re
from dataclasses import replace
from pathlib import Path

from ..errors import MachineFault, Mistake, did_you_mean
from ..logparse import metrics, output
from ..logparse.causes import failures_of, how_it_ended
from ..logparse.junit import outcomes_of
from ..model.failures import Error, Rank
from ..model.observations import Observation, Reading
from ..system import faults, untrusted
from ..text import shorten, without_colours
from . import probe_trouble
from .code_run import own_frames
from .experiment import Experiment, Stage, Transcript
from .pytest_records import recorded_tests
from .rereading import READER

SKIP = 125
_LAST_LINES = 10  # stand in for the cause where no exception gives one
_PYTEST_NOT_COLLECTED = (2, 4, 5)


def observe(experiment: Experiment, stage: Stage, ran: Transcript, report: Path, log: Path) -> Observation:
    """Raises if the run shows that the machine failed, or that the probe was given a wrong parameter."""
    verdict = _verdict_from_output(experiment, ran)
    matched = verdict is not None and verdict.rank is Rank.VERDICT
    done = replace(ran.done, status=1) if verdict and ran.done.status in (0, SKIP) else ran.done
    not_found = done.status in (126, 127) and re.search("not found|No such file|denied", done.output[-500:])
    if not done.ok and (where := probe_trouble.syntax_error_in_files(done.output, experiment.probe.files)):
        raise Mistake(f"The probe has a syntax error: {where}")
    unparsed = not done.ok and probe_trouble.syntax_error_in_inline_code(done.output)
    readings = _readings(experiment, ran.everything) if done.ok else ()
    tests = recorded_tests(stage.scratch)
    printed = ran.everything if done.ok else done.output
    seen = Observation(
        commit=stage.commit,
        status=done.status,
        timed_out=done.timed_out,
        # The errors of a passing run are those to ignore in a failing one, so none may be left out.
        errors=(*filter(None, [verdict]), *output.errors_in(printed, tests or ())),
        tests=None if tests is None else outcomes_of(tests),
        value=readings[0].value if readings else None,
        readings=readings,
        reader=READER,
        frames=own_frames(done.output, stage.checkout),
        seconds=done.seconds,
        started=matched or not (not_found or unparsed),
        probe_log=log.name,
    )
    if why := _reported(report, log) or (None if matched else _no_verdict(experiment, replace(ran, done=done), seen)):
        return seen.but(untestable=shorten(why, 400))
    if seen.passed:
        return seen
    text = f"{ran.everything}\n{how_it_ended(seen).line}"
    if _search(experiment.criterion.expect, text) if experiment.criterion.expect else matched:
        return seen.but(expected=True)
    claim = _blames_the_machine(seen, done.output, stage.checkout, log)
    return seen.but(untestable=claim, blames_the_machine=True) if claim else seen


def _blames_the_machine(seen: Observation, printed: str, checkout: Path, log: Path) -> str | None:
    """Only the cause counts: a machine that is offline, or has no GPU, logs many complaints that do no harm."""
    cause = failures_of(seen)[0].cause
    chain = [
        error for error in seen.errors if error.chained and (error.caught, error.test) == (cause.caught, cause.test)
    ]
    why = "\n".join(error.line for error in (cause, *chain))
    last_lines = printed[-5000:].strip().splitlines()[-_LAST_LINES:] if cause.rank > Rank.EXCEPTION else []
    ending = "\n".join([why, *(line for line in last_lines if "warn" not in line.lower())])
    faults.raise_if_faulty(ending, (faults.GPU, faults.DRIVER, faults.GPU_TAKEN), log)
    return faults.suspicion(ending, (faults.DISK,), checkout, log) or faults.claim_in(why, (faults.NETWORK,))


def _verdict_from_output(experiment: Experiment, ran: Transcript) -> Error | None:
    if experiment.criterion.bad_if and _search(experiment.criterion.bad_if, ran.everything):
        line = shorten(f"the output matches '{experiment.criterion.bad_if}'", 300)
        return Error(rank=Rank.VERDICT, kind="--bad-if", text="", line=line)
    # Not the server's log, which repeats the request. Ranked low, so that an exception is told from a wrong answer.
    if experiment.criterion.good_if and ran.done.ok and not _search(experiment.criterion.good_if, ran.answer):
        line = shorten(f"the output doesn't match '{experiment.criterion.good_if}'", 300)
        return Error(rank=Rank.MESSAGE, kind="--good-if", text="", line=line)
    return None


def _search(pattern: str, text: str) -> bool:
    return re.search(pattern, without_colours(text), re.M) is not None


def _readings(experiment: Experiment, text: str) -> tuple[Reading, ...]:
    if experiment.criterion.metric_regex:
        return metrics.readings_matching(text, experiment.criterion.metric_regex)
    return metrics.readings_in(text, experiment.criterion.metric) if experiment.criterion.metric else ()


def _reported(report: Path, log: Path) -> str | None:
    """Why the probe, or the guard on imports, says that there is no verdict."""
    for path in (report.with_name(f"{report.name}.foreign"), report):
        try:
            said = json.loads(untrusted.read_text(report.parent, path)[:100_000])
            kind, reason = said["kind"], str(said["reason"])
        except (OSError, ValueError, KeyError, TypeError):
            continue
        if kind == "mistake":
            raise Mistake(f"The probe refused: {reason}")
        if kind == "fault":
            raise MachineFault(f"The probe can't run on this machine: {reason}\nThe log: {log}")
        return reason
    return None


def _no_verdict(experiment: Experiment, ran: Transcript, seen: Observation) -> str | None:
    if (done := ran.done).timed_out:
        return None
    last_line = without_colours(done.output[-1000:]).strip().rpartition("\n")[2]
    if done.status == SKIP:
        return "the probe skipped it" + (f": {last_line}" if last_line else " (exit status 125)")
    ran_pytest = experiment.probe.is_pytest or (seen.tests is not None and not seen.tests.that("passed"))
    if ran_pytest and not ran.server_failed and (why := _not_tested(experiment, ran, seen)):
        return why
    if experiment.criterion.metric_regex and done.ok and seen.value is None:
        return f"the probe printed no number that matches '{experiment.criterion.metric_regex}'."
    if experiment.criterion.metric and done.ok and seen.value is None:
        printed = re.findall(r"(?<!\w)(\w{1,60})[ \t]*[:=][ \t]*[-+.\d]", done.output[-100_000:])
        metric = experiment.criterion.metric
        return f"the probe printed no number for '{metric}'.{did_you_mean(metric, printed)}"
    return None


def _not_tested(experiment: Experiment, ran: Transcript, seen: Observation) -> str | None:
    if seen.status in _PYTEST_NOT_COLLECTED and not (
        experiment.criterion.expect and _search(experiment.criterion.expect, ran.answer)
    ):
        cause = failures_of(seen)[0].cause
        # In a command, as for `git bisect run`, code that fails as it is imported is a failure like any other.
        if experiment.probe.pytest_id is not None or cause.rank > Rank.EXCEPTION or cause.kind == "ModuleNotFoundError":
            return "the test wasn't collected" + (f": {cause.line}" if seen.errors else "")
    elif seen.status in (0, 1):
        if missing := re.search(r"fixture '\w+' not found|async def functions are not natively supported", ran.answer):
            return f"the test didn't run: {missing[0]}"
        if seen.tests is not None and not seen.tests.that("passed") and not seen.tests.that("failed"):
            skipped = len(seen.tests.that("skipped"))
            return f"the test didn't run: {skipped} skipped" if skipped else "the test didn't run: pytest ran none"
        if seen.status == 0 and seen.tests is not None and not seen.tests.that("passed") and not seen.errors:
            return "the test didn't run: pytest ended in the middle of it"
    return None
