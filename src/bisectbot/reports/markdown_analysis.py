"""What `explain` found, as parts of a comment on GitHub."""

from collections.abc import Iterator

from ..model.analyses import Analysis
from ..model.results import Result
from . import analysis_phrases as phrases
from . import diffs
from .escaping import block, code, folded, link, prose, whole_block
from .phrases import MARKS, github_page

_HUNK_CHARACTERS = 3000
_REVERT_CHARACTERS = 16_000


def analysis_parts(result: Result, analysis: Analysis) -> Iterator[str]:
    """The most wanted first, since a comment may not have room for all."""
    yield f"### {prose(analysis.summary)}"
    yield "\n".join(f"- {line}" for line in _facts(result, analysis))
    for hunk in analysis.hunks[: diffs.MOST_HUNKS]:
        text = "\n".join(line for _, line in diffs.lines_of(hunk.diff, characters=_HUNK_CHARACTERS))
        yield (
            f"{code(hunk.path)} {diffs.TIED * hunk.tied}".rstrip() + f"\n\n{block(text, 2 * _HUNK_CHARACTERS, 'diff')}"
        )
    if (rest := len(analysis.hunks) - diffs.MOST_HUNKS) > 0:
        yield f"And {rest:,} more, which {code(f'bisectbot explain {analysis.id} --json')} lists."
    if analysis.revert:
        # A patch that was cut or masked would no longer apply.
        shown = whole_block(analysis.revert, _REVERT_CHARACTERS, "diff")
        yield (
            folded("The tested revert, for <code>git apply</code>", shown)
            if shown
            else prose(phrases.get_revert(analysis))
        )
    checks = (f"- {MARKS[one.state]} {prose(f'{one.name}: {one.detail}', 600)}" for one in analysis.checks[:20])
    yield folded(f"How this was tested: {phrases.effort(analysis)}", "\n".join(checks))


def _facts(result: Result, analysis: Analysis) -> Iterator[str]:
    if inside := analysis.inside:
        home = github_page(inside)
        commits = "".join(
            f"\n  - {link(sha[:9], home and f'{home}/commit/{sha}')} {code(inside.commits[sha].subject, 120)}"
            for sha in inside.candidates[: diffs.MOST_HUNKS]
        )
        yield f"**Inside {code(analysis.pin or '', 80)}:** {prose(inside.summary, 600)}{commits}"
    if result.kind != "fix":
        yield f"**Revert:** {prose(phrases.revert(result, analysis))}"
    yield f"**Releases:** {prose(phrases.affected(analysis))}"
