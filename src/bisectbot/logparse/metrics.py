"""The number that a search follows: read from the output, and made comparable from one run to the next."""

import math
import re

from ..model.observations import Observation, Reading
from ..text import without_colours
from . import units
from .log_lines import masked

# As in German: 1,95 and 1.234,5. Three digits after a lone comma are taken for thousands.
_DECIMAL_COMMA = r"[-+]?(?:\d{1,3}(?:\.\d{3})+,\d++|\d+,(?:\d\d?|\d{4,})(?!\d))(?![,.]\d)"
_DECIMAL_POINT = r"[-+]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = rf"{_DECIMAL_COMMA}|{_DECIMAL_POINT}|[-+]?(?i:nan|inf)\b"
_WORD = r"(?:[^\W\d]++|%)"
# A word before a colon is the next number's name.
_QUANTITY = re.compile(
    rf"({_NUMBER})[ \t]?((?:[kKMG] (?={_WORD}))?{_WORD}?(?:(?: ?/ ?| per ){_WORD})?)(?<![ ])(?![ \t]*[:=][ \t]*[-+.\d])"
    rf"|({_NUMBER})"
)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)(?![\d:])")
# The word just before the name, unless that is the value or the unit of another number.
_QUALIFIER = re.compile(r"(?:([:=] ?|[:=] ?[-+.,\d]+ ))?([^\s:=,;|()\[\]{}\"']+)[ ./-]$")
_MOST_READINGS = 20


def readings_in(output: str, name: str) -> tuple[Reading, ...]:
    """The last number under each label that ends with the name, such as `latency` and `p99 latency`.
    The best comes first: the one labelled with just the name, or else the last one printed."""
    text, found = without_colours(output), dict[str, tuple[int, str]]()
    pattern = rf"""(?<!\w){re.escape(name)}(?: ?[(\[]([^\n)\]]{{1,20}})[)\]])?["']?[ \t]*[:=][ \t]*(?=(?:{_NUMBER}))"""
    for match in re.finditer(pattern, text):
        before, inside = text[max(0, match.start() - 40) : match.start()].rpartition("\n")[2], match[1] or ""
        unit = inside if units.is_unit(inside) else ""
        label = " ".join(filter(None, (_qualifier(before), name, "" if unit == inside else f"({inside})")))
        found[label] = match.end(), unit
    labels = sorted(found, key=lambda label: (label != name, not label.endswith(name), -found[label][0]))
    readings = [
        _reading(text[at : at + 80], label, unit) for label in labels[:_MOST_READINGS] for at, unit in [found[label]]
    ]
    return tuple(filter(None, readings)) if readings and readings[0] else ()


def readings_matching(output: str, pattern: str) -> tuple[Reading, ...]:
    """The first group of the last match, with the unit that follows it."""
    text = without_colours(output)
    last = next(reversed(list(re.finditer(pattern, text, re.M))), None)
    if not last or not (bare := _reading((last[1] or "").strip(), pattern)):
        return ()
    with_unit = _reading(text[last.start(1) : last.end(1) + 40].strip(), pattern)
    # A pattern such as ([\d.]+) stops in the middle of 1,95 or of 1,204. In a row of CSV, it is right to.
    cut_at_a_comma = last.end() == last.end(1) and re.match(r",\d", text[last.end() : last.end() + 2])
    in_a_row = text[: last.start(1)].endswith(",")
    if with_unit and (with_unit.value == bare.value or (cut_at_a_comma and not in_a_row)):
        return (with_unit,)
    return (bare,)


def _reading(text: str, label: str, unit: str = "") -> Reading | None:
    """The quantity at the start of the text: `12.5`, `3 GiB`, `1m30s` or `0:01:30`."""
    if clock := _CLOCK.match(text):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return Reading(label=label, value=3600 * hours + 60 * minutes + seconds, unit="s")
    match = _QUANTITY.match(text)
    if not match or not math.isfinite(value := _value(match[1] or match[3])):
        return None
    printed = match[2] or ""
    unit = printed if printed and units.is_unit(printed) else unit
    if printed in ("h", "hr", "m", "min") and (rest := _reading(text[match.end() :].lstrip(" "), label)):
        whole = units.converted(value, unit, rest.unit)
        if whole is not None:
            value, unit = whole + rest.value, rest.unit
    return Reading(label=label, value=value, unit=unit)


def _value(number: str) -> float:
    if re.fullmatch(_DECIMAL_COMMA, number):
        return float(number.replace(".", "").replace(",", "."))
    return float(number.replace(",", ""))


def comparable(seen: Observation, first: Observation | None) -> Observation:
    """The run with its value under the label and in the unit of the first run. Untestable if it has no such value."""
    if not (seen.passed and seen.readings and first and first.readings):
        return seen
    wanted = first.readings[0]
    same = next((one for one in seen.readings if one.label == wanted.label), None)
    if same is None:
        why = f"the probe printed '{seen.readings[0].label}', and not '{wanted.label}' as in its first run"
    elif (value := units.converted(same.value, same.unit, wanted.unit)) is None:
        why = f"the unit of '{wanted.label}' changed from {wanted.unit or 'none'} to {same.unit or 'none'}"
    else:
        return seen.but(value=value, readings=(wanted.but(value=value),))
    return seen.but(value=None, readings=(), untestable=why)


def _qualifier(before: str) -> str:
    match = _QUALIFIER.search(before)
    if not match or (match[1] and (len(match[1]) == 1 or units.is_unit(match[2]))):
        return ""
    word = match[2].lower()
    if re.fullmatch(r"(p|top-?)[\d.]+|[\d.]+(th|%)", word):
        return word
    return masked(word) if re.match(r"[^\W\d]", word) else ""
