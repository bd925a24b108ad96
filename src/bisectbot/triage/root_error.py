"""The error that a report is about."""

import re
from collections.abc import Sequence

from ..logparse.causes import failures_of
from ..logparse.output import errors_in
from ..model.failures import Error, Rank
from ..model.observations import Observation
from .findings import ReportFinding, found_in, quote
from .posts import Post

# A pasted log is often cut off, or has a label above it. These parts of one say nothing of the cause,
# and nor does a benchmark's "Failed requests: 0".
_NO_MESSAGE = re.compile(r"^\W*(?:error|failed|failure)\W*$|^(?:File \"|raise\b)|Traceback \(most|s: +0$", re.I)
# Where no line is an error by itself: one quoted in a sentence, or the last words of torch's native logger.
_QUOTED = re.compile(
    r"""\b[A-Z]\w{2,60}(?:Error|Exception)(?:: [^`\n]{3,200}|\(["'][^\n]{3,200}?["']\))|^\[E\d* [^\]\n]{0,80}\] (.+)""",
    re.M,
)


def root_error(posts: Sequence[Post]) -> ReportFinding | None:
    """The reporter's: another person's log may be of another bug."""
    own = [post for post in posts if post.by_reporter]
    found = [(error, post) for post in own if (error := _cause(post))]
    if found:
        error, post = min(found, key=lambda pair: pair[0].rank > Rank.EXCEPTION)
        value = f"CUDA: {error.text}" if error.rank is Rank.GPU_FAULT else error.line
        return ReportFinding("error", quote(value), quote(error.line), post.number)
    for post in own:
        for said in _QUOTED.finditer(post.prose):
            if not _NO_MESSAGE.search(said[0]):
                return found_in(post, "error", quote(said[1] or said[0]), said)
    return None


def _cause(post: Post) -> Error | None:
    """As a search would find it, had a probe printed the post."""
    log = post.text.replace(post.title, "", 1) if "\n" in post.text else post.text
    errors = tuple(error for error in errors_in(log) if not _NO_MESSAGE.search(error.line))
    return failures_of(Observation(commit="", status=1, errors=errors))[0].cause if errors else None
