"""Look for a healthy gap after the suspect: a later commit at which its bug was gone."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ...builds.cache import Kind
from ...engine.linear_space import Arm
from ...history.lines import line_between
from ...history.rewrites import most_telling_first, rewrites
from ...history.transplants import transplant
from ...history.writers import writers
from ...model.results import Earlier
from ...text import listed, plural
from ..undoing import WHOLE, Undoing, undoing
from .suspect import MAKE_THEM_TESTABLE, CheckResult, Suspect
from .together import in_batches

_NAME = "later commits"
# Each place costs a run. Commits that only edit beside the suspect's lines get fewer.
_MOST_REWRITES, _MOST_BESIDE, _MOST_SPREAD = 8, 2, 12
_MOST_REVERTS, _MOST_EDITORS = 2, 4
_MOST_BUILDS = 2  # slow ones
_MOST_MOVES = 3  # from one file to another, that the writers of a line are followed through
# How often a bug is taken to have ended and come back within one range. It is an assumption, and errs high.
_COMES_BACK = 0.05
TAKEN_OVER = 0.01  # and how often a second cause came before the first was mended, which leaves no gap


def check_writers(suspect: Suspect, cure: Undoing) -> Iterator[CheckResult]:
    """The lines that `cure` undoes are the cause. Was the bug absent just before a later commit wrote them?"""
    wrote, beside = writers_of(suspect, cure)
    before = newest_first(suspect, _parents_of(suspect, wrote))
    reverts = _reverts(suspect, cure.variant.source)
    near = newest_first(suspect, _parents_of(suspect, beside))
    chosen = [*reverts, *_spread(before, _MOST_REWRITES), *near[:_MOST_BESIDE]]
    # Lines that nearly every commit rewrites may be what cured. Then the writers don't show where to look.
    is_vague = bool(cure.made.overwritten) and len(near) > _MOST_BESIDE
    if cure.made.overwritten:  # it took away later commits' edits too, and one of those may have ended the bug
        found = rewrites(suspect.repository, suspect.parents[0], suspect.sha, cure.variant.source)
        chosen += [one.sha for one in itertools.islice(most_telling_first(found), _MOST_REWRITES) if one.share]
    chosen = list(dict.fromkeys(chosen))[: len(reverts) + _MOST_REWRITES]
    looks = Looks(suspect)
    if healthy := looks.find_healthy(newest_first(suspect, chosen)):
        yield gone_at(suspect, healthy)
        return
    if cure.made.overwritten and looks.untestable:
        # Those may hide its fix, and the cure may be owed to a line that was deleted nearby, which has no writer.
        editors = newest_first(suspect, _parents_of(suspect, editors_of_its_files(suspect, cure)))
        if healthy := looks.find_healthy([sha for sha in editors if sha not in looks.asked][:_MOST_EDITORS]):
            yield gone_at(suspect, healthy)
            return
    for sha in looks.untestable:
        if (sha in before or sha in reverts) and _lacks_the_cause(suspect, cure, sha):
            yield from filter(None, [_hidden_gap(suspect, sha)])
    untested = len(set(before) - set(looks.unchanged))
    if looks.unchanged or untested:
        detail = looks.said("where its lines are edited")
        detail += f"; not tested at {untested:,} more" if untested else ""
        doubt = _COMES_BACK * untested / max(1, len(before))
        doubt = max(doubt, TAKEN_OVER) if is_vague else doubt
        yield CheckResult(_NAME, "confirmed" if looks.unchanged else "skipped", detail, at_most=1 - doubt)


def check_reverts(suspect: Suspect) -> Iterator[CheckResult]:
    """A commit that undoes the change is the likeliest place for a gap, and one run there may save a search."""
    if healthy := Looks(suspect).find_healthy(newest_first(suspect, _reverts(suspect, suspect.span.new))):
        yield gone_at(suspect, healthy)


def check_for_a_gap(suspect: Suspect, start: str) -> CheckResult:
    """From `start` to the end: first where its lines are edited, and then wherever the longest gap could hide."""
    repository, end, looks = suspect.repository, suspect.span.new, Looks(suspect)
    line = line_between(repository, start, end)
    found = rewrites(repository, suspect.parents[0], suspect.sha, end)
    telling = list(itertools.islice(most_telling_first(found), _MOST_REWRITES))
    chosen = [one.sha for one in telling if one.share]
    chosen += [one.sha for one in telling if not one.share][:_MOST_BESIDE]
    if healthy := looks.find_healthy(newest_first(suspect, chosen)):
        return gone_at(suspect, healthy)
    for one in found:
        is_suspicious = one.undoes and one.sha in looks.untestable and not _is_intact(suspect, one.sha)
        if is_suspicious and (hidden := _hidden_gap(suspect, one.sha)):
            return hidden
    allowed = (1 - suspect.trials.confidence) / _COMES_BACK
    for _ in range(_MOST_SPREAD):
        known = {start, end, *looks.unchanged, *suspect.seen_with_the_change()}
        missed = _chance_to_miss(line, known)
        places = _middles(line, known | looks.asked)[: suspect.width]
        if missed <= allowed or not places or len(looks.asked) >= len(chosen) + _MOST_SPREAD:
            break
        if healthy := looks.find_healthy(places):
            return gone_at(suspect, healthy)
    known = {start, end, *looks.unchanged, *suspect.seen_with_the_change()}
    between, does = line[1:-1], "passes" if suspect.span.fix else "fails"
    count = sum(sha in known for sha in between)
    detail = (
        f"no healthy gap was found after {start[:9]}: it still {does} at {count:,} "
        f"of the {plural(len(between), 'commit')} from there to the end{looks.borrowing}. "
        "With no cure at the end, a short gap or a second cause may have been missed, as the confidence allows"
    )
    doubt = TAKEN_OVER + _COMES_BACK * _chance_to_miss(line, known)
    return CheckResult(_NAME, "noted", detail, at_most=1 - doubt)


def gone_at(suspect: Suspect, sha: str) -> CheckResult:
    did = "fixed it" if suspect.span.fix else "broke it"
    return CheckResult(
        "an earlier cause",
        "noted",
        f"{suspect.label} {did} first, but that had ended by {sha[:9]}, so the search went on from there",
        summary=f"{suspect.label} {did} earlier, and that had ended by {sha[:9]}.",
        search_again=suspect.space.starting_at(sha),
        earlier=as_earlier(suspect),
    )


def as_earlier(suspect: Suspect) -> tuple[Earlier, ...]:
    if not suspect.is_named:
        return ()
    return (Earlier(commit=suspect.sha, kind="fixed" if suspect.span.fix else "broke"),)


class Looks:
    """Tests of later commits. Where one takes a build, a borrowed run first shows whether that is needed."""

    def __init__(self, suspect: Suspect) -> None:
        self._suspect, self._builds, self._borrowed = suspect, 0, 0
        self.asked: set[str] = set()
        self.unchanged: list[str] = []
        self.untestable: list[str] = []

    def find_healthy(self, shas: Sequence[str]) -> str | None:
        suspect = self._suspect
        self.asked.update(shas)
        wanted = (sha for sha in shas if self._needs_its_own_run(sha))
        marked = [sha for sha in shas if suspect.mark_on(sha)]
        arms = ((sha, Arm("a later commit", suspect.variant(sha))) for sha in wanted)
        for sha in itertools.chain(marked, (sha for sha, _, _ in in_batches(suspect, arms))):
            has_it = suspect.has_the_change(sha)
            if has_it is False:
                return sha
            (self.unchanged if has_it else self.untestable).append(sha)
        return None

    def _needs_its_own_run(self, sha: str) -> bool:
        suspect = self._suspect
        if suspect.mark_on(sha):
            return False
        variant = suspect.variant(sha)
        if suspect.trials.has_run(variant) or not suspect.builds.unmade(variant) - {Kind.WHEEL}:
            return True
        if stand_in := suspect.on_a_borrowed_build(sha):
            fails = suspect.should_fail(suspect.sha)
            hint = suspect.trials.state_of(Arm("a later commit", stand_in, borrowed=True), expected=fails)
            if hint.broken == fails:
                self._borrowed += 1
                self.unchanged.append(sha)
                return False
            if hint.broken is not None:
                return True
        if not suspect.takes_a_slow_build(variant):
            return True
        self._builds += 1
        return self._builds <= _MOST_BUILDS

    @property
    def borrowing(self) -> str:
        return f" ({self._borrowed:,} on a borrowed build)" if self._borrowed else ""

    def said(self, where: str) -> str:
        if not self.unchanged:
            return f"no commit was tested {where}"
        does = "passes" if self._suspect.span.fix else "fails"
        shas = listed(sha[:9] for sha in reversed(self.unchanged))
        return f"it still {does} at {shas}, {where}{self.borrowing}"


def writers_of(suspect: Suspect, cure: Undoing) -> tuple[set[str], set[str]]:
    """Of the lines that the cure removes, and of those beside it.

    git follows a line only within its file, so where one arrived from another, it is asked again.
    """
    repository, wrote, beside = suspect.repository, set[str](), set[str]()
    at = cure.variant.source
    for _ in range(_MOST_MOVES):
        plain = suspect.space.base.but(source=at)
        undone = undoing(repository, suspect.sha, suspect.parents[0], plain, cure.way).variant.commit
        changed = repository.changed_files(at, undone)
        # Python that never ran can't have made the difference.
        paths = frozenset(path for path in changed if not suspect.is_idle(path)) or None
        found, near = writers(repository, suspect.sha, at, undone, paths)
        wrote, beside = wrote | found, beside | near
        earlier = newest_first(suspect, _parents_of(suspect, found))
        if not earlier:
            break
        at = earlier[-1]
    return wrote, beside


def editors_of_its_files(suspect: Suspect, cure: Undoing) -> list[str]:
    """The oldest first. They are more than the writers, since a commit that only deleted lines wrote none."""
    repository, at = suspect.repository, cure.variant.source
    paths = repository.changed_files(suspect.variant(at).commit, cure.variant.commit)
    feed = "--\n" + "".join(f":(literal){path}\n" for path in paths if path.isprintable())
    words = "rev-list", "--stdin", "--full-history", "--topo-order", "--reverse", f"{suspect.sha}..{at}"
    return [sha for sha in repository.git(*words, feed=feed).split() if sha in suspect.later]


def _reverts(suspect: Suspect, end: str) -> list[str]:
    found = rewrites(suspect.repository, suspect.parents[0], suspect.sha, end)
    return [one.sha for one in found if one.undoes][-_MOST_REVERTS:]


def _parents_of(suspect: Suspect, shas: Iterable[str]) -> set[str]:
    return {parent for sha in shas for parent in suspect.later.get(sha, ())}


def newest_first(suspect: Suspect, shas: Iterable[str]) -> list[str]:
    """Only those between the suspect and the end. The search goes on from where the bug was last absent."""
    between = {sha for sha in shas if sha in suspect.later and sha != suspect.span.new}
    return sorted(between, key=suspect.space.nodes.__getitem__, reverse=True)


def _spread(shas: Sequence[str], count: int) -> list[str]:
    return list(dict.fromkeys(shas[number * len(shas) // count] for number in range(count) if shas))


def _is_intact(suspect: Suspect, sha: str) -> bool:
    """Whether a later commit has all of the suspect's lines, wherever they have moved."""
    left = transplant(suspect.repository, suspect.sha, suspect.parents[0], sha, "A trial", WHOLE)
    return not left.left_out and not left.needless


def _lacks_the_cause(suspect: Suspect, cure: Undoing, sha: str) -> bool:
    """Whether lines that the cure takes away were missing at a commit, and so were written again after it."""
    end = suspect.variant(cure.variant.source).commit
    left = transplant(suspect.repository, end, cure.variant.commit, sha, "A trial", WHOLE)
    # Lines that have been rewritten all along differ at every commit, which says nothing.
    differs = left.left_out and not cure.made.overwritten
    return bool(left.needless or differs) and not _is_intact(suspect, sha)


def _hidden_gap(suspect: Suspect, sha: str) -> CheckResult | None:
    """For an untestable commit that lacks the suspect's change: the bug may have been gone there."""
    line = line_between(suspect.repository, sha, suspect.span.new)
    untestable, testable, stride = 0, len(line) - 1, 1
    while testable - untestable > 1:
        middle = min(untestable + stride, (untestable + testable) // 2)
        has_it = suspect.has_the_change(line[middle])
        if has_it is False:
            return gone_at(suspect, line[middle])
        if has_it is None:
            untestable, stride = middle, 2 * stride
        else:
            testable = middle
    if not suspect.is_named:
        return None
    return CheckResult(
        _NAME,
        "contradicted",
        f"its change is undone or rewritten at {sha[:9]}, which can't be tested, so the bug may have ended for a while",
        acquits=True,
        advice=(MAKE_THEM_TESTABLE,),
        other_candidates=tuple(line[1 : testable + 1]),
    )


def _untested_pieces(line: Sequence[str], known: set[str]) -> list[list[str]]:
    return [list(piece) for is_known, piece in itertools.groupby(line, known.__contains__) if not is_known]


def _chance_to_miss(line: Sequence[str], known: set[str]) -> float:
    """The share of all possible gaps that hold no tested commit."""

    def gaps_in(count: int) -> int:
        return count * (count + 1) // 2

    return sum(gaps_in(len(piece)) for piece in _untested_pieces(line, known)) / max(1, gaps_in(len(line) - 2))


def _middles(line: Sequence[str], known: set[str]) -> list[str]:
    pieces = sorted(_untested_pieces(line, known), key=len, reverse=True)
    return [piece[len(piece) // 2] for piece in pieces]
