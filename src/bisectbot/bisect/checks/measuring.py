"""Did the suspect change what is measured, or only the measuring stick?

A test that was loosened for a while, or a benchmark that was made lighter, hides a bug. The commit
that restores it then beats its parent, and undoing it cures the bad end, though it broke nothing.
"""

from collections.abc import Iterator, Sequence

from ...engine.linear_space import Arm
from ...engine.loop import OutOfBudgetError
from ...engine.searching import search
from ...history.trees import Tree
from ...stats.model import Ending
from ...text import listed
from ..changes import files_of, patched
from ..measuring_files import in_use, is_a_script, only_measures, rewritten
from ..space import CommitSpace
from .suspect import CheckResult, Suspect

_MOST_EDITS = 3  # of the measuring files, around which to look for a commit that satisfies them


def check_measuring_files(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    paths = _measuring_files(suspect)
    if not paths:
        return
    span, parent, files = suspect.span, suspect.parents[0], listed(paths, 3)
    may_be_the_product = not all(map(only_measures, paths))

    def was_hidden() -> bool:
        """Whether the parent has the change already, by the older end's own standard."""
        return _has_the_change(suspect, parent, paths, span.old) is True

    if may_be_the_product and not was_hidden():
        return
    revealed = _has_the_change(suspect, parent, paths, suspect.sha)
    if revealed is False:
        yield CheckResult(name, "confirmed", f"its parent differs from it with its {files} too")
        return
    if revealed is None and not was_hidden():
        yield CheckResult(name, "skipped", f"its parent can't be tested with its {files}")
        return
    untestable = False
    for start in _places_to_start(suspect, paths):
        state = _has_the_change(suspect, start, paths, span.new)
        if state is False:
            yield _look_further_back(suspect, name, paths, start)
            return
        untestable = untestable or state is None
    if untestable and was_hidden():
        detail = f"it changes {files}, and with the older end's version its parent behaves as it does"
        advice = f"An earlier commit may be to blame. To run one {files} everywhere, use `--probe` or `--test-from`."
        yield CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,))
    elif not may_be_the_product:
        detail = f"no earlier commit that was tried with the new {files} differs from it"
        summary = f"The cause is its change to {files}, which does the measuring."
        yield CheckResult(name, "noted", detail, summary=summary)


def _measuring_files(suspect: Suspect) -> list[str]:
    """Only where the suspect may have revealed something, so that a plain search makes no run here."""
    repository, probe = suspect.repository, suspect.space.experiment.probe
    old, parent, own = (suspect.variant(sha).commit for sha in (suspect.span.old, suspect.parents[0], suspect.sha))
    root = suspect.evidence.judge.signature.root
    test = (root and root.test) or ""
    at_the_parent = suspect.evidence.at(suspect.space.nodes[suspect.parents[0]])
    if test and any(seen.tests and seen.tests.outcome(test) == "not collected" for seen in at_the_parent):
        return []  # it adds the test
    ours = {file.inside for file in probe.files if file.replaces}
    changed = [path for path in repository.changed_files(parent, own) if path not in ours and path.isprintable()]
    tree = Tree(repository, parent)
    if all(only_measures(path) and path in tree.files for path in changed):
        return changed
    # Where the verdict is a number or an assertion, a script may hold the standard itself.
    has_a_standard = suspect.space.problem.metric or (root and root.cause.kind == "AssertionError")
    edits = rewritten(repository, in_use(changed, probe, tree, test), (old, parent, own))
    if measuring := list(filter(only_measures, edits)):
        return measuring
    return [path for path, takes_back in edits.items() if takes_back or (has_a_standard and is_a_script(path))]


def _has_the_change(suspect: Suspect, sha: str, paths: Sequence[str], version: str) -> bool | None:
    """Whether a commit behaves as the suspect does, given another's files. None if it can't be tested."""
    repository, fails = suspect.repository, suspect.should_fail(suspect.sha)
    held = files_of(repository, suspect.variant(version).commit, paths)
    variant = patched(repository, suspect.variant(sha), [held])
    for known, state in ((suspect.sha, True), (suspect.parents[0], False)):
        if not repository.changed_files(suspect.variant(known).commit, variant.commit):
            return state
    broken = suspect.trials.state_of(Arm(f"{sha[:9]} with {held.name}", variant)).broken
    return None if broken is None else broken == fails


def _places_to_start(suspect: Suspect, paths: Sequence[str]) -> list[str]:
    """The older end may be too old for the new files, so commits around their last edits follow it."""
    old, parent = suspect.span.old, suspect.parents[0]
    wanted = [f":(literal){path}" for path in paths]
    edits = suspect.repository.git("rev-list", f"-{_MOST_EDITS}", f"{old}..{parent}", "--", *wanted).split()
    around = [sha for edit in edits if edit in suspect.space.nodes for sha in (*suspect.span.parents[edit][:1], edit)]
    return list(dict.fromkeys([old, *around]))


def _look_further_back(suspect: Suspect, name: str, paths: Sequence[str], start: str) -> CheckResult:
    held = files_of(suspect.repository, suspect.variant(suspect.span.new).commit, paths)
    space, files = suspect.space.starting_at(start, [held]), listed(paths, 3)
    if all(map(only_measures, paths)):
        detail = f"{suspect.label} changes {files}, so from then on every commit ran the same version"
        summary = f"{suspect.label} only revealed it, by changing {files}."
        return CheckResult(name, "noted", detail, summary=summary, search_again=space)
    # A workaround that was removed looks just the same, and then the suspect is to blame.
    earlier = _candidates(suspect, space)
    detail = f"it changes {files}, and with one version of that everywhere, the change comes earlier"
    advice = (
        f"If {files} only measures, the earlier candidate is to blame, and `--probe` runs one version of it "
        f"everywhere. If it is part of the product, {suspect.sha[:9]} is to blame."
    )
    return CheckResult(name, "contradicted", detail, acquits=True, advice=(advice,), other_candidates=earlier)


def _candidates(suspect: Suspect, space: CommitSpace) -> tuple[str, ...]:
    _, conclusion = search(space, suspect.trials.loop)
    if conclusion.ending is Ending.BUDGET:
        raise OutOfBudgetError
    found = conclusion.nodes if conclusion.ending in (Ending.CULPRIT, Ending.RANGE) else ()
    return tuple(space.names[node] for node in found)
