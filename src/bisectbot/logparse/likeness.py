"""Two errors that read alike may be two bugs, and two that read differently may be one."""

import re

from ..model.failures import Error, Place, Rank
from .log_lines import LONGEST_TEXT

# Their message names the cause, and they surface wherever the program happens to be.
_ANYWHERE = re.compile(r"\w*(Import|ModuleNotFound|Memory|Recursion|Timeout)\w*")
_WORD = re.compile(r"[^\W\d]\w*")
_NAME = re.compile(r"""(?<!\w)['"`]([^'"`]+)['"`]|(\b[A-Za-z]\w*[_A-Z\d]\w*)""")
_FEWEST_WORDS = 3
# What masking leaves of the end of a version such as 0.6.3.dev12+g1a2b3c4.
_VERSION_SUFFIX = re.compile(r"(?<=\.#)(?:(?:a|b|rc|post|dev)#)*(?:\+[\w#.]*[\w#])?")
_ITEM = re.compile(r"""'[^']*'|"[^"]*\"""")
_LIST = re.compile(rf"(?<!\w)((?:{_ITEM.pattern})(?:(?:,? and |, )(?:{_ITEM.pattern}))*)")
# The values that would have been accepted. "Supported:" must begin a clause, since what follows
# "is not supported:" is the value that was refused.
_CHOICE = rf"(?:{_ITEM.pattern}|[\w#/-]+(?:\.[\w#/-]+)*)"
_CHOICES = re.compile(
    r"(?P<lead>\b(?:choo?se from|(?:be|expected) one of):?"
    r"|(?:[.,;] |\()(?:the )?(?:supported|available|valid)(?: \w+){0,3}:)"
    r" ?(?:dict_keys)?[(\[{ ]*"
    rf"{_CHOICE}(?:(?:,? (?:and|or) |, ?){_CHOICE})*"
    r"""(?:,? ?(?:['"][^'"]*)?$|[)\]} ]*(?:\.$)?)""",  # the text may be cut inside the list
    re.I,
)
_PART_OF_AN_ITEM = re.compile(r""",? ?(['"][^'"]*)?""")


def raised_apart(one: Error, other: Error) -> bool:
    """Whether they come from different code. A function is seldom both renamed and moved."""
    first, second = one.place, other.place
    if not (first and second) or one.rank is not Rank.EXCEPTION or _ANYWHERE.fullmatch(one.kind):
        return False
    same_file, same_source = first.file == second.file, first.source == second.source
    if first.function == second.function:
        return not same_file and (first.function == "<module>" or not same_source)
    # Any number of functions have a bare `raise NotImplementedError`.
    return not (same_file and same_source and one.text)


def is_reworded(one: Error, other: Error) -> bool:
    """Whether they are one error, with a message that a commit has rewritten or added to."""
    if one.kind != other.kind or one.rank is not other.rank or raised_apart(one, other):
        return False
    shorter, longer = sorted((one.text, other.text), key=len)
    if _gains_a_sentence(shorter, longer) or _only_its_data_aged(shorter, longer):
        return True
    if not (one.place and other.place and _in_one_function(one.place, other.place)):
        return False
    if not (_names(shorter) <= _names(longer) or _names(longer) <= _names(shorter)):
        return False  # they are about different things
    few, many = _WORD.findall(shorter.lower()), _WORD.findall(longer.lower())
    shared = set(few) & set(many)
    same_source = one.place.source == other.place.source
    if len(few) == len(many) and len(set(few) - shared) == 1:
        return False  # one word differs: a value, or a check beside the other
    if one.place.line == other.place.line and not same_source:
        return any(len(word) > 3 for word in shared)
    # One line of source gives two messages if its values differ, or its text is on the next line.
    if same_source and not one.place.source.endswith("("):
        return False
    return len(shared) >= max(_FEWEST_WORDS, 0.6 * len(set(few)))


def _gains_a_sentence(shorter: str, longer: str) -> bool:
    """What follows a colon is a cause, and may be another one."""
    start = shorter.rstrip(".!")
    goes_on = longer.startswith(start) and re.match(r"[.!;]( |$)| \(| - ", longer[len(start) :])
    return bool(goes_on) and len(_WORD.findall(start)) >= _FEWEST_WORDS


def _only_its_data_aged(one: str, other: str) -> bool:
    """A message may quote the version, the valid choices, or another list that grows.

    A name that takes another's place is not such a change: the message is then about another thing.
    """
    first, first_is_cut = _wording_and_lists(one)
    second, second_is_cut = _wording_and_lists(other)
    if first_is_cut:
        second = second[: len(first)]
    if second_is_cut:
        first = first[: len(second)]
    if len(first) != len(second) or _singular(first[::2]) != _singular(second[::2]):
        return False
    if len(_WORD.findall(" ".join(first[::2]))) < _FEWEST_WORDS:
        return False
    for place in range(1, len(first), 2):
        few, many = sorted((set(_ITEM.findall(parts[place])) for parts in (first, second)), key=len)
        # New items push others past the cut, so there most of them must do.
        is_cut = place == len(first) - 1
        if not (few <= many or (is_cut and len(few & many) > len(few) / 2)):
            return False
    return True


def _wording_and_lists(text: str) -> tuple[list[str], bool]:
    """Wording and lists of quoted names in turns, and whether the last list was cut short."""
    without_choices = _CHOICES.sub(r"\g<lead>", text)
    parts = _LIST.split(_VERSION_SUFFIX.sub("", without_choices))
    if len(text) >= LONGEST_TEXT and len(parts) > 1 and _PART_OF_AN_ITEM.fullmatch(parts[-1]):
        return parts[:-1], True
    return parts, False


def _singular(wording: list[str]) -> list[str]:
    return [re.sub(r"(?<=[a-z]{3})s(?=:)", "", part) for part in wording]


def _in_one_function(first: Place, second: Place) -> bool:
    both_raise = all(place.source.startswith(("raise ", "assert ")) for place in (first, second))
    return both_raise and (first.file, first.function) == (second.file, second.function)


def _names(text: str) -> set[str]:
    return {quoted or bare for quoted, bare in _NAME.findall(text)}
