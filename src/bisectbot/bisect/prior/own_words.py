"""Which words are the user's or the failure's, and not ours, a path's or a report's boilerplate."""

import functools
import re
from collections.abc import Iterable

from ...probe.catalog import BUNDLED
from ...probe.code_run import without_frames
from ...probe.probe import PROBEKIT, Probe
from .diffs import words_in

_LONGEST_PROBE_TEXT = 100_000
# Not a URL's path, nor a route such as /v1/chat/completions.
_ABSOLUTE_PATH = re.compile(r"""(?<![\w:/.])(?!/v\d)(?:/[^\s/'"(),:]+){2,}""")
# What an issue's template asks for: the output of collect_env, and boxes to tick.
_BOILERPLATE = re.compile(
    r"""^\#+\ (?:Your\ current\ environment|Before\ submitting).*?(?=^\#{2,}\ |\Z)
    | ^(?:Collecting\ environment\ information|PyTorch\ version\s*:).*?(?=^```|</details>|^\#{2,}\ |\Z)
    | ^(?:\#{2,}\ |\s*-\ \[[\ xX]\])[^\n]*""",
    re.X | re.M | re.S,
)


def of_the_user(probe: Probe, typed: Iterable[str], reports: Iterable[str]) -> set[bytes]:
    """`typed` is what the command line gave, and `reports` are the texts of --hint."""
    scripts = [file for file in probe.files if file.script and file.path.parent != BUNDLED]
    texts = [file.data[:_LONGEST_PROBE_TEXT].decode(errors="replace") for file in scripts]
    texts += [_BOILERPLATE.sub(" ", without_frames(report)) for report in reports]
    return _words([*texts, *typed])


def of_the_failure(probe: Probe, messages: Iterable[str]) -> set[bytes]:
    """A bundled probe words a part of the message itself."""
    bundled = [file.data for file in probe.files if file.path.parent == BUNDLED]
    ours = words_in(b" ".join(bundled)) | _words_of_the_kit() if bundled else set()
    return _words(messages) - ours


def _words(texts: Iterable[str]) -> set[bytes]:
    text = _ABSOLUTE_PATH.sub(" ", "\n".join(texts))
    return words_in(text.encode(errors="replace"))


@functools.cache
def _words_of_the_kit() -> set[bytes]:
    return words_in(b" ".join(path.read_bytes() for path in PROBEKIT.rglob("*.py")))
