"""The words and the masking that every form of a `ci` result shares."""

from collections.abc import Sequence

from ..model.ci import CiResult, Group, SetAside
from ..model.results import Result
from ..text import plural
from .public import Public


def summary_of(result: CiResult) -> str:
    named = [group for group in result.groups if group.result.culprit]
    others = [group for group in result.groups if not group.result.culprit]
    parts = []
    if named:
        tests = len({test for group in named for test in group.tests})
        parts.append(f"{plural(len(named), 'commit')} broke {plural(tests, 'test')}.")
    else:
        parts.append("No commit is named.")
    if others:
        parts.append(f"The search for {plural(sum(len(one.tests) for one in others), 'test')} ended without a name.")
    if result.set_aside:
        parts.append(f"{len(result.set_aside):,} {'is' if len(result.set_aside) == 1 else 'are'} set aside.")
    if not result.complete:
        parts.append("The budget ran out.")
    return " ".join(parts)


def by_reason(set_aside: Sequence[SetAside]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for one in set_aside:
        found.setdefault(one.reason, []).append(one.test)
    return found


def some(tests: Sequence[str], most: int) -> list[str]:
    return list(tests) if len(tests) <= most else [*tests[: most - 1], f"and {len(tests) - most + 1:,} more"]


def proof_of(result: Result) -> str:
    return next((check.detail for check in result.checks if check.name == "interleaved runs"), "")


def public_ci(result: CiResult) -> CiResult:
    """As it may leave this machine. What one search knows to be secret is masked in all of it."""
    whole = Public(Result(id=result.id, outcome="inconclusive", command=result.command))
    groups: list[Group] = []
    for group in result.groups:
        own = Public(group.result)
        whole.masker.secrets |= own.masker.secrets
        words = {name: own.masked(getattr(group, name)) for name in ("tests", "jobs", "notes")}
        groups.append(group.but(result=own.result, **words))
    return result.but(
        groups=tuple(groups),
        set_aside=whole.masked(result.set_aside),
        sources=whole.masked(result.sources),
        command=whole.result.command,
    )
