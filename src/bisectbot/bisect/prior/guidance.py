"""All that guides a search of commits and decides nothing: the prior, and what a run may borrow."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ...builds.recipe import Keys
from ...engine.build_catalog import BuildCatalog
from ...engine.journal import runs_of
from ...engine.progress import LeadingSuspect
from ...engine.rules import Rules
from ...engine.space import Evidence
from ...errors import Mistake
from ...history.contents import Parents
from ...history.ranges import Range
from ...history.repository import Repository
from ...logparse.output import errors_in
from ...model.failures import Error, Rank
from ...model.observations import Observation
from ...model.request import Request
from ...model.variants import Variant
from ...probe.code_run import frames_in
from ...probe.experiment import Experiment
from ...stats.borrowed_choice import misleading
from ...stats.decide import Search
from ...stats.graph import Ints
from ...stats.model import FLAKY_IF_UNKNOWN, Phase, Problem, Verdict
from ...stats.prior import TRUST_IN_WORDING, Clue, weights_from
from ..older_commits import AUTO
from . import error_text, own_words, weights
from .diffs import Diff, read_diffs
from .flakiness import share_of_flaky_bugs
from .user_hints import suspected_commits
from .weights import Pointer

_PARTS = ("the source, so only the proof needs a build", "the packages", "the native build")
_MOST_SHOWN = 3
_WORTH_SHOWING = 0.02  # of the belief
_LIKELY = 0.5
_LAST_LINES = 10
# A trace shows only Python, so it is made if at least this share of the commits change some.
_MOSTLY_PYTHON = 0.3
# A traced run is slower, which a short range doesn't pay back.
_FEWEST_TO_TRACE = 64


class SearchedCommits(Protocol):
    """What guidance reads of a search of commits."""

    request: Request
    rules: Rules
    repository: Repository
    builds: BuildCatalog
    experiment: Experiment
    base: Variant
    span: Range
    problem: Problem

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def parents(self) -> Parents: ...


class Guidance:
    def __init__(self, space: SearchedCommits) -> None:
        self._space = space
        self._request = space.request
        self._failure: object = None
        self._pointers: list[Pointer] = []
        self._problem = space.problem

    def check_suspects(self, notice: Callable[[str], None]) -> None:
        """Refuse a suspect that doesn't exist, before any work."""
        for suspect in self._request.suspect:
            named = suspected_commits(self._space.repository, self._diffs, self._subjects, suspect)
            if not named and self._request.good != AUTO:
                notice(f"--suspect {suspect} names no commit in the range, and is ignored.")

    def problem(self, evidence: Evidence) -> Problem:
        """The space's problem, with what the runs so far add to the prior."""
        verdict = evidence.verdict_of_a_hint
        own_failure = next((seen for seen in evidence.at_bad if verdict(seen) is Verdict.FAIL), None)
        failed = own_failure or _failure_without_shortcuts(evidence)
        traces = (seen for step, seen in evidence.hints if step.phase is Phase.TRACE)
        # A run that broke down in another way may have stopped short of the code that matters.
        ran = next((seen.ran for seen in traces if verdict(seen) in (Verdict.FAIL, Verdict.PASS)), {})
        harmless = {frame for seen in evidence.at_good[:1] if seen.passed for frame in seen.frames}
        frames = [frame for frame in failed.frames if frame not in harmless] if failed else []
        usual = {error.text for seen in evidence.at_good if seen.passed for error in seen.errors}
        errors = [error for error in failed.errors if error.text not in usual] if failed else []
        failure = frames, errors, ran, own_failure is None, len(evidence.at_good[:1])
        if self._failure != failure:
            self._failure = failure
            said = _only_at_the_bad_end(evidence, failed) if failed else []
            self._pointers = self._find_pointers(errors, said, frames, ran)
            clues = map(self._clue, self._pointers)
            flaky = FLAKY_IF_UNKNOWN
            if own_failure and self._follows_an_error:
                wording = self._pointers[0]
                is_newly_worded = bool(errors) and wording.trust == TRUST_IN_WORDING
                flaky = share_of_flaky_bugs(own_failure, evidence.cause_of(own_failure), is_newly_worded)
            self._problem = replace(self._unweighted, weights=weights_from(clues), flaky=flaky)
        return self._problem

    def _find_pointers(
        self, errors: Sequence[Error], said: Sequence[str], frames: Sequence[tuple[str, str]], ran: weights.Code
    ) -> list[Pointer]:
        """The most telling first, since the first reasons are the ones shown.

        `said` is the end of the failure's output. It stands in for errors, as when curl prints a refusal.
        """
        diffs, probe = self._diffs, self._space.experiment.probe
        own = [error.line for error in errors if error.rank is not Rank.AFTERMATH]
        messages = own or [*said, *self._reported_errors]
        places = {(error.place.file, error.place.source) for error in errors if error.place}
        words = self._words_of_the_user | own_words.of_the_failure(probe, own)
        return [
            error_text.by_wording(diffs, messages),
            error_text.by_missing_name(diffs, messages),
            error_text.by_raising_line(diffs, places),
            *self._by_the_user,
            weights.by_traceback(diffs, frames, "the traceback"),
            weights.by_trace(diffs, ran, self._changing(0) | self._changing(1)),
            weights.by_words(diffs, self._subjects, words),
            weights.by_size(diffs, self._changing(1)),
        ]

    def leading_suspects(self, evidence: Evidence) -> tuple[LeadingSuspect, ...]:
        """The likeliest commits that some clue points to."""
        belief, found = evidence.search.belief, []
        chances = belief.culprit / max(float(belief.culprit.sum()), 1e-300)
        for node in np.argsort(-chances, kind="stable")[:_MOST_SHOWN].tolist():
            sha = self._space.names[node]
            reasons = [pointer.reasons[sha] for pointer in self._pointers if sha in pointer.reasons]
            if reasons and chances[node] >= _WORTH_SHOWING and node in belief.still_possible:
                found.append(LeadingSuspect(sha, self._subjects[sha][:300], float(chances[node]), tuple(reasons[:2])))
        return tuple(found)

    def likely_culprit(self, evidence: Evidence) -> LeadingSuspect | None:
        """The commit that holds most of the belief, once the bad end has been seen to fail."""
        search = evidence.search
        node = int(search.belief.culprit.argmax())
        sha, chance = self._space.names[node], float(search.belief.culprit[node])
        has_failed = search.tally.fails[search.problem.bad] or _failure_without_shortcuts(evidence)
        if chance < _LIKELY or sha not in self._subjects or not has_failed:
            return None
        reasons = [pointer.reasons[sha] for pointer in self._pointers if sha in pointer.reasons]
        return LeadingSuspect(sha, self._subjects[sha][:300], chance, tuple(reasons[:2]))

    @property
    def _follows_an_error(self) -> bool:
        """Otherwise an error that the bad end prints may have nothing to do with the verdict."""
        rule = self._space.rules.criterion
        return not (rule.metric or rule.bad_if or rule.good_if or rule.any_failure)

    def _clue(self, pointer: Pointer) -> Clue:
        scores = np.array([pointer.scores.get(sha, 0.0) for sha in self._space.names])
        # Nothing is known of the commits from outside the range, so they keep their share.
        outside = np.array([sha not in self._diffs for sha in self._space.names])
        return Clue(np.where(outside, scores[~outside].mean(), scores), pointer.trust)

    @cached_property
    def _unweighted(self) -> Problem:
        python = sum(any(path.endswith(".py") for path in diff.files) for diff in self._diffs.values())
        commits = len(self._diffs)
        traceable = commits >= _FEWEST_TO_TRACE and python >= _MOSTLY_PYTHON * commits
        problem = replace(self._space.problem, traceable=traceable)
        build = self._space.builds.config.build
        every_commit_is_built = self._space.base.settings.build_each_commit or (build and not build.inputs)
        if self._request.no_borrow or every_commit_is_built or not any(groups.any() for groups in self._layers):
            return problem
        # A recipe that names what its native code is compiled against needs no new build for another package.
        names_them = self._space.builds.recipe.project.compiled_against
        fits = [(keys.compiled_against if names_them else ()) or keys.environment for keys in self._keys]
        return replace(problem, borrowable=self._layers, compatible=_numbered(fits))

    @cached_property
    def _keys(self) -> list[Keys]:
        keys = self._space.builds.keys(self._space.parents, self._space.base.settings)
        return [keys[sha] for sha in self._space.names]

    @cached_property
    def _layers(self) -> list[Ints]:
        return [_numbered([keys.environment for keys in self._keys]), _numbered([keys.build for keys in self._keys])]

    def _changing(self, layer: int) -> set[str]:
        """The commits that need another environment (0) or build (1) than their parents, unless all of them do."""
        changes = replace(self._space.problem, borrowable=self._layers[layer : layer + 1]).layer_changes[0]
        return set() if changes.all() else {self._space.names[node] for node in np.flatnonzero(changes).tolist()}

    @cached_property
    def _diffs(self) -> dict[str, Diff]:
        span = self._space.span
        inside = [sha for sha in self._space.names if sha != span.old and sha not in span.bases]
        # The commit that wrote the probe shares its words and its traceback, and is no likelier for that.
        own = [file.inside for file in self._space.experiment.probe.files if file.inside and file.script]
        return read_diffs(self._space.repository, inside or [span.new], own)

    @cached_property
    def _subjects(self) -> dict[str, str]:
        return {sha: commit.subject for sha, commit in self._space.repository.commits(self._diffs).items()}

    @cached_property
    def _words_of_the_user(self) -> set[bytes]:
        request = self._request
        typed = [*request.command, request.serve or "", *request.params.values()]
        return own_words.of_the_user(self._space.experiment.probe, typed, request.hint_texts)

    @cached_property
    def _reported_errors(self) -> list[str]:
        """Those of --hint, and the text that the user looks for. They serve until a run has shown its own."""
        errors = (error for text in self._request.hint_texts for error in errors_in(text))
        reported = [error.line for error in errors if error.rank is not Rank.AFTERMATH]
        return [*reported, *filter(None, [self._request.bad_if, self._request.expect])]

    @cached_property
    def _by_the_user(self) -> list[Pointer]:
        named = {}
        for suspect in self._request.suspect:
            with suppress(Mistake):
                named[suspect] = suspected_commits(self._space.repository, self._diffs, self._subjects, suspect)
        frames = [frame for text in self._request.hint_texts for frame in frames_in(text)]
        return [weights.by_name(named), weights.by_traceback(self._diffs, frames, "the hint")]


def _failure_without_shortcuts(evidence: Evidence) -> Observation | None:
    """For a search with shortcuts whose own bad end has yet to run."""
    bad = evidence.space.reference()[1]
    if evidence.at_bad or not bad.shortcuts:
        return None
    exact = runs_of(bad.but(shortcuts=()), evidence.entries)
    return next((seen for seen in exact if seen.failed), None)


def _only_at_the_bad_end(evidence: Evidence, failed: Observation) -> list[str]:
    usual = {line for seen in evidence.at_good[:1] for line in evidence.last_lines(seen)}
    return [line for line in evidence.last_lines(failed) if line not in usual][-_LAST_LINES:]


def learnt_by_borrowing(search: Search) -> str:
    if misleading(search.belief):
        return "Runs on borrowed builds don't behave as the commits' own do, so borrowing has stopped."
    return "" if search.follows is None else f"The failure follows {_PARTS[search.follows]}."


def _numbered(values: Sequence[object]) -> Ints:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])
