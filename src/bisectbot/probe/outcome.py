"""From what a run printed, and how it ended, to an observation."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import MachineFault, Mistake, did_you_mean
from ..logparse import endings, metrics, output, replies
from ..logparse.causes import failures_of, how_it_ended, key_of
from ..logparse.junit import Case, outcomes_of
from ..model.failures import Error, Rank
from ..model.observations import SKIP, Observation, Reading, Where
from ..system import faults, untrusted
from ..text import shorten, without_colours
from . import probe_trouble
from .code_run import own_frames
from .experiment import Experiment, Stage, Transcript
from .pytest_records import recorded_tests
from .rereading import READER

_SUMMARIES = 1_000_000  # the last characters, in which to look for what test runners sum up
_LAST_LINES = 10  # stand in for the cause where no exception gives one
_PYTEST_NOT_COLLECTED = (2, 4, 5)


def observe(experiment: Experiment, stage: Stage, ran: Transcript, report: Path, log: Path) -> Observation:
    """Raises if the run shows that the machine failed, or that the probe was given a wrong parameter."""
    criterion, done = experiment.criterion, ran.done
    matched_in = _where_it_matches(criterion.bad_if, ran)
    verdicts = _verdicts_from_output(experiment, ran, bool(matched_in))
    if verdicts and done.status in (0, SKIP):
        done = replace(done, status=1)
    not_found = done.status in (126, 127) and re.search("not found|No such file|denied", done.output[-500:])
    if not done.ok and (where := probe_trouble.syntax_error_in_files(done.output, experiment.probe.files)):
        raise Mistake(f"The probe has a syntax error: {where}")
    unparsed = not done.ok and probe_trouble.syntax_error_in_inline_code(done.output)
    readings = _readings(experiment, ran.everything) if done.ok else ()
    tests = recorded_tests(stage.scratch)
    checks_replies = tests is not None or experiment.probe.uses_the_kit
    counts = None if checks_replies else _replies(ran)
    needs_replies = experiment.serve is not None and not (checks_replies or experiment.probe.is_curl_that_fails)
    last_said, crash = endings.last_words(ran.answer)
    seen = Observation(
        commit=stage.commit,
        status=done.status,
        own_status=ran.done.status if matched_in else None,
        timed_out=done.timed_out,
        errors=(*verdicts, *_errors(replace(ran, done=done), tests or (), counts)),
        tests=None if tests is None else outcomes_of(tests),
        matched_in=matched_in,
        replies=counts,
        replies_unseen=needs_replies and counts is None,
        skips=endings.skipped_tests(without_colours(ran.answer[-_SUMMARIES:])),
        last_said=last_said,
        crash=crash,
        value=readings[0].value if readings else None,
        readings=readings,
        reader=READER,
        frames=own_frames(done.output, stage.checkout),
        seconds=done.seconds,
        started=bool(matched_in) or not (not_found or unparsed),
        probe_log=log.name,
    )
    why = _reported(report, log)
    if not why and not matched_in:
        why = _no_verdict(experiment, replace(ran, done=done), seen)
    if why:
        return seen.but(untestable=shorten(why, 400))
    if criterion.expect:  # also in a run that passed, whose client may have swallowed an error
        ending = "" if seen.passed else how_it_ended(seen).line
        seen = seen.but(matched_in=_where_it_matches(criterion.expect, ran, ending))
    if seen.passed:
        return seen
    if seen.matched_in:
        return seen.but(expected=True)
    claim = _blames_the_machine(seen, done.output, stage.checkout, log)
    return seen.but(untestable=claim, blames_the_machine=True) if claim else seen


def _replies(ran: Transcript) -> dict[str, int] | None:
    if ran.server_failed:
        return None
    return replies.in_benchmark(without_colours(ran.answer)) if ran.replies is None else dict(ran.replies)


def _errors(ran: Transcript, tests: Sequence[Case], counts: dict[str, int] | None) -> list[Error]:
    """The server's replies say whether the errors in its log matter."""
    # The errors of a passing run are those to ignore in a failing one, so none may be left out.
    errors = list(output.errors_in(ran.everything if ran.done.ok else ran.done.output, tests))
    if ran.server_failed and ran.done.timed_out:  # or it would read like a request that hangs
        return [*errors, replies.NEVER_READY]
    if not counts:
        return errors
    in_the_log = {key_of(error) for error in output.errors_in(ran.while_serving) if error.rank is Rank.EXCEPTION}
    if replies.errors_among(counts):
        if not in_the_log:
            return [*replies.as_errors(counts, ran.answer), *errors]
        return [error.but(logged=True) if key_of(error) in in_the_log else error for error in errors]
    broke_off = ran.done.timed_out or any(error.rank is Rank.AFTERMATH and not error.test for error in errors)
    if ran.done.ok or broke_off:
        return errors
    # It answered every request, so it survived whatever it logged. What is wrong is the answer.
    return list(output.errors_in(ran.answer, tests))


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
    full_disk = faults.suspicion(ending, (faults.DISK,), checkout, log)
    return full_disk or faults.claim_in(why, (faults.NETWORK, faults.SERVICE))


def _verdicts_from_output(experiment: Experiment, ran: Transcript, bad_if_matches: bool) -> list[Error]:
    criterion, verdicts = experiment.criterion, []
    if bad_if_matches:
        line = shorten(f"the output matches '{criterion.bad_if}'", 300)
        verdicts.append(Error(rank=Rank.VERDICT, kind="--bad-if", text="", line=line))
    # Not the server's log, which repeats the request. Ranked low, so that an exception is told from a wrong answer.
    if criterion.good_if and ran.done.ok and not _search(criterion.good_if, ran.answer):
        line = shorten(f"the output doesn't match '{criterion.good_if}'", 300)
        verdicts.append(Error(rank=Rank.MESSAGE, kind="--good-if", text="", line=line))
    return verdicts


def _where_it_matches(pattern: str | None, ran: Transcript, ending: str = "") -> tuple[Where, ...]:
    if not pattern:
        return ()
    answer = f"{ran.answer}\n{ending}" if ending else ran.answer
    parts: dict[Where, str] = {"answer": answer, "log": ran.while_serving, "start": ran.while_starting}
    found = tuple(where for where, text in parts.items() if (text or where == "answer") and _search(pattern, text))
    if not found and ran.everything != ran.answer and _search(pattern, f"{ran.everything}\n{ending}"):
        return ("log",)  # the match reaches from one part into the next
    return found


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
    if done.ok and seen.tests is None and (line := endings.no_test_ran(without_colours(ran.answer[-_SUMMARIES:]))):
        return f"the test didn't run: {line}"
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
        if seen.tests is None and experiment.probe.pytest_id is not None:
            return "the test didn't run: pytest didn't start"
        if seen.tests is not None and not seen.tests.that("passed") and not seen.tests.that("failed"):
            skipped = len(seen.tests.that("skipped"))
            return f"the test didn't run: {skipped} skipped" if skipped else "the test didn't run: pytest ran none"
        if seen.status == 0 and seen.tests is not None and not seen.tests.that("passed") and not seen.errors:
            return "the test didn't run: pytest ended in the middle of it"
    return None
