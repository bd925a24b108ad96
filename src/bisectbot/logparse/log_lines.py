"""One line of a log, without the parts that differ from one run to the next."""

import re

LONGEST_TEXT = 300

_LEVEL = r"(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL)"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    r"\s*+(?:"
    r"\[(?:rank|default)\d+\]:|\([\w:.= -]{0,60}?pid=\d+[^)]{0,60}\)|"  # torchrun; vLLM's and Ray's workers
    rf"\[?(?:\d{{4}}[-/])?\d\d[-/]\d\d[ T]{_TIME}(?:Z|[+-]\d\d:?\d\d)?\]?(?: [-|])?|\[?{_TIME}\]?|"
    rf"\[?{_LEVEL}\]?(?=[\s:]):?(?:[\w.]+:(?!\s))?(?: [-|])?|\[[IWE]\d* [^\]]*\]|[IWE]\d{{4}} {_TIME}\s+\d+|"
    r"\[?[\w./-]+\.(?:py|cc|cpp):\d+\]|\[\d+(?:,\d+)?\](?:<\w+>)?:?|"
    rf"\[pod/[\w./-]+\]|[A-Z][a-z]{{2}} [ \d]\d {_TIME} [\w.-]+ [\w.-]+\[\d+\]:|"  # kubectl; the journal
    r"(?:[A-Z][\w (),-]{0,60}: +)?\d{1,3}%(?:\|[^|]*| Completed )\| [^\]]{0,200}\]|"  # a progress bar ends no line
    r"[\w.-]+ +(?:::|\|)(?= )|[|+](?= )|E(?= {2})|={9}(?= )"  # containers; exception groups; pytest; the sanitizer
    r")"
)
_MASKS = (
    # A file's name says which is meant; its folder differs from one checkout to the next.
    (re.compile(r"(?<![\w/.@+-])(?:~|[\w.@+-]++)?(?:/(?![\w.@+-]+\.[a-z]{1,12}\b(?![\w/@+-]))[\w.@+-]++)+/?"), "PATH/"),
    (
        re.compile(
            r"\btmp\w{6,}|\b0x[0-9a-f]+\b|(?<![a-z\d])(?=\w{7})(?=[a-f-]{0,40}\d)[0-9a-f]{7,}(?:-[0-9a-f]{4,})*\b", re.I
        ),
        "#",
    ),
    # The digits in fp8, float16 or sm90 are part of a name.
    (
        re.compile(r"((?:\b(?:b?float|b?fp?|u?int|sm|[vV])\d\w*))|[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-?\b(?:nan|inf)\b"),
        lambda match: match[1] or "#",
    ),
    (re.compile(r"#(?:[,\s]+(?:#|\.\.\.))+"), "#"),
)


def masked(message: str) -> str:
    for pattern, mask in _MASKS:
        message = pattern.sub(mask, message)
    return " ".join(message.split())[:LONGEST_TEXT]


def without_prefixes(line: str) -> tuple[str, str]:
    """What loggers put in front of a line, and the rest."""
    end = 0
    for _ in range(12):
        if not (prefix := _PREFIX.match(line, end)):
            break
        end = prefix.end()
    return line[:end], line[end:].rstrip()
