"""If a commit and its parent ran with different patches, a patch could be to blame for the difference."""

from collections.abc import Iterator
from dataclasses import replace

from ...engine.linear_space import Arm
from ...model.variants import Variant
from ...text import listed
from ..changes import patched
from ..undoing import WHOLE, undone
from .suspect import CheckResult, Suspect


def check_same_patches(suspect: Suspect, name: str) -> Iterator[CheckResult]:
    pair = [suspect.variant(sha) for sha in (suspect.sha, *suspect.parents)]
    carried = list(map(_names, pair))
    some, common = set.union(*carried), set.intersection(*carried)
    changes = [change for change in suspect.space.carried if change.name in some]
    authors = tuple(change.commit for change in changes if change.commit and change.commit in suspect.space.nodes)
    if not suspect.is_named:
        if some:
            detail = f"its ends ran with {listed(sorted(some))}, so that may be the cause too"
            doubtful = list(dict.fromkeys(_doubtful(suspect)))
            summary = ""
            if doubtful:
                shas = listed(sha[:9] for sha in doubtful)
                summary = f"{shas} had the same effect earlier and can't be fully reverted, so it can't be ruled out."
            yield CheckResult(name, "noted", detail, summary=summary, other_candidates=(*authors, *doubtful))
        return
    if some == common:
        return
    for names in (some, common):
        wanted = [replace(change, only=None) for change in changes if change.name in names]
        own, *parents = (patched(suspect.repository, one.but(patches=()), wanted) for one in pair)
        if all(_names(one) == names for one in (own, *parents)) and all(_differ(suspect, own, one) for one in parents):
            detail = f"it differs from its parent also when both carry {listed(sorted(names)) or 'none'}"
            yield CheckResult(name, "confirmed", detail, patches=tuple(patch.name for patch in own.patches))
            return
    odd = listed(sorted(some - common))
    detail = f"it and its parent couldn't be told apart with the same patches, so {odd} may be the cause"
    yield CheckResult(name, "contradicted", detail, acquits=True, other_candidates=authors)


def _doubtful(suspect: Suspect) -> Iterator[str]:
    """Commits that we revert, but not exactly after the range. It may only have moved their bug out of reach."""
    for change in suspect.space.carried:
        for sha, parent in change.undoes:
            if sha in suspect.space.nodes and change.only is None:
                made = undone(suspect.repository, sha, parent, suspect.sha, WHOLE)
                if made.left_out:
                    yield sha


def _names(variant: Variant) -> set[str]:
    return {patch.name for patch in variant.patches}


def _differ(suspect: Suspect, own: Variant, parent: Variant) -> bool:
    arms = [Arm(f"{one.source[:9]} with the same patches", one) for one in (own, parent)]
    return bool(suspect.trials.differ(*arms[:: -1 if suspect.span.fix else 1])[0])
