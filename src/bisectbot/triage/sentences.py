"""What one sentence says of each version in it. In the patterns, § stands for a version or a list of versions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .cues import ALIKE, CONDITION, HEDGE, NEGATION, OPPOSITE, OTHER_VERSION, Stance, stance_of, stances_in, words
from .mentions import Mention, release_number

# A `baseline` is compared with, or gone back to. A version that is only `named` has no verdict near
# it, and an `unsure` one has a verdict that can't be trusted. `shown` is by collect_env, a log or a title.
Role = Literal["good", "bad", "baseline", "named", "unsure", "shown"]
Reading = tuple[Mention, Role]

_LISTING = re.compile(r"(?:[\s,/&()]|\b(?:and|or|nor|also|as well as|in|on|with|vllm|version)\b|[和与及或])*", re.A)
_NAMING = re.compile(
    r"(?:\b(?:the |vllm[\w/-]{0,20}|versions?|releases?|docker|images?|tag)|版本|镜像|[ :@'\"]|(?<![<>])=){1,12}§", re.A
)
_CLAUSES = re.compile(
    r"[,;()]| - |\b(?:but|while|whereas|however|(?:al)?though|yet|and|so|because|which|then|unlike)\b|"
    r" (?=try (?:that|this|it)\b)|(?<=fine) (?=(?:on|in|with) § it )|但是?|不过|然而|而|却",
    re.A,
)
_THAN = (
    r"(?:\b(?:(?<!older )(?<!newer )(?<!later )(?<!earlier )than|compared? (?:to|with)|relative to|as in|vs\.?|versus)|"
    r"比|相比于?)(?: \w+){0,3}[ (]+"
)
_COMPARISON = re.compile(
    rf"§(?=[^§]{{0,80}}?(?:{_THAN}|\b(?:but|while|whereas)\b[^§]{{0,40}})§)|"
    r"(?P<move>(?:\bfrom|[从由]) [^§]{0,25}§(?=[^§]{0,25}(?:\bto\b|到|至)[^§]{0,25}§)|§(?= (?:-*>|=>|to) §))",
    re.A,
)
_BASELINE = re.compile(rf"(?:{_THAN}|(?:upgrad|updat|regress|migrat|switch|mov)\w*(?: to §)? from [^§]{{0,40}})§", re.A)
_WENT_BACK = words(
    r"downgrad\w+|revert\w*|roll\w* ?back|back to|pin(?:ned|ning)?", "降级|回退|回滚|退回|降到|换回|降回"
)
_UPGRADED = words(r"upgrad\w+|updat\w+|switch\w*|mov\w+", "升级|更新")
_BEFORE = re.compile(r"(?:\b(?:before|prior to|(?:older|earlier|lower) than|below)|<|低于) §|§ ?(?:之前|以前)", re.A)
# "Broken after 0.6.1" and "worked until 0.6.1" leave open on which side 0.6.1 itself is.
_OPEN_ENDED = re.compile(r"(?:\b(?:after|until|till|(?:newer|later|higher) than|above|beyond)|(?<![-=])>|高于) §", re.A)
# "... but not on §", "... while § doesn't"
_ONLY_NEGATES = re.compile(
    r" ?(?:(?:it )?(?:does |did |is |do )?(?:not|cannot|\w+n't)(?: in| on| with| for)? §|"
    r"§ (?:does|did|is|was|do)(?: not|n'?t)?|§ ?则?不会)[ .!]*"
)
_ASIDE = re.compile(r"§ \(([^§()]{1,30})\)")
_IN_THE_PAST = words(r"worked|was|were|before|fixe[sd]|(?:re)?solve[sd]", "之前|以前|解决")
_INTERJECTION = re.compile(r"^(?:ok|okay|well|good|fine|correct|perfect)(?:,| (?=i |so |we ))")


@dataclass(frozen=True)
class _Clause:
    text: str
    groups: list[list[Mention]]


def read_sentence(sentence: str, mentions: Sequence[Mention], context: Stance | None, own: bool) -> list[Reading]:
    """`context` is the verdict of the heading above or the sentence after. `own` means that it is the report's."""
    text, groups = _with_groups(sentence, mentions)
    waiting = iter(groups)
    clauses = [_Clause(part, [next(waiting) for _ in range(part.count("§"))]) for part in _CLAUSES.split(text)]
    clauses = [clause for clause in clauses if re.search(r"[^\s.!:|-]", clause.text)]
    roles = dict(reading for index in range(len(clauses)) for reading in _read_clause(clauses, index, text, context))
    for match in () if ALIKE.search(text) else _BASELINE.finditer(text):
        roles.update((mention, "baseline") for mention in groups[text.count("§", 0, match.end()) - 1])
    if {"good", "bad"} - set(roles.values()) and (own or (stances_in(text) and not HEDGE.search(text))):
        roles.update(_comparisons(text, groups))
    asides = {stance_of(aside[1]): groups[text.count("§", 0, aside.start())] for aside in _ASIDE.finditer(text)}
    if "good" in asides and "bad" in asides:  # "§ (fine) vs § (hangs)"
        roles |= {asides["good"][-1]: "good", asides["bad"][-1]: "bad"}
    return list(roles.items())


def _with_groups(sentence: str, mentions: Sequence[Mention]) -> tuple[str, list[list[Mention]]]:
    """The sentence in lower case with § for each list of versions, and those lists."""
    text, end = "", 0
    groups: list[list[Mention]] = []
    for mention in mentions:
        between = sentence[end : mention.start].lower().replace("§", " ")
        listed = groups and _LISTING.fullmatch(between)
        if listed and re.search(r"\bbetween\b[^§]{0,30}§$", text):
            text = re.sub(r"\bbetween\b[^§]{0,30}§$", "from § to §", text)
            groups.append([mention])
        # In "works on A, on B it fails" the second preposition starts a new clause.
        elif listed and not re.search(r", *(?:in|on|with)\b", between):
            groups[-1].append(mention)
        else:
            text += between + "§"
            groups.append([mention])
        end = mention.end
    text = _INTERJECTION.sub("", text + sentence[end:].lower().replace("§", " "))
    return " ".join(_NAMING.sub(" §", " ".join(text.split())).replace("§", " § ").split()), groups


def _comparisons(text: str, groups: Sequence[Sequence[Mention]]) -> Iterator[Reading]:
    """A bug report that sets two versions against each other has the older as good, however it is worded."""
    for match in () if ALIKE.search(text) else _COMPARISON.finditer(text):
        index = text.count("§", 0, match.end())
        first, second = groups[index - 1][-1], groups[index][0]
        numbers = release_number(first.revision), release_number(second.revision)
        in_order = numbers[0] < numbers[1] if numbers[0] and numbers[1] else bool(match["move"])
        if match["move"] and re.search(f"{_THAN}§", text):  # "from A to B it is slower than C"
            continue
        if in_order and match["move"] and stance_of(text) == "good":
            if _UPGRADED.search(text):  # and that was the cure
                yield from ((first, "bad"), (second, "good"))
        elif in_order:
            yield from ((first, "good"), (second, "bad"))
        elif first.revision != second.revision and stance_of(text.split("§")[index]) != "good":  # not "is faster than"
            yield from ((second, "good"), (first, "bad"))


def _read_clause(clauses: Sequence[_Clause], index: int, sentence: str, context: Stance | None) -> Iterator[Reading]:
    clause = clauses[index]
    if not clause.groups:
        return
    near = [] if stances_in(clause.text) else _neighbours(clauses, index)
    scope = " ".join(other.text for other in [clause, *near])
    stances = {stance for other in [clause, *near] for stance in stances_in(other.text)}
    if index and _ONLY_NEGATES.fullmatch(clause.text):
        earlier = next(filter(None, (stance_of(other.text) for other in reversed(clauses[:index]))), None)
        stances = {OPPOSITE[earlier]} if earlier else set()
    elif not stances_in(sentence) and context:
        stances = {context}
    if stances == {"bad"}:  # in "fails on § if the prompt is long", the "if" casts no doubt
        scope = re.sub(r"(?<=§)([^§]*?) if [^§]*$", r"\1", scope)
    # An "if" or a "please" reaches to the end of its sentence.
    hedged = HEDGE.search(" ".join([scope, *(other.text for other in clauses[:index] if not stance_of(other.text))]))
    for mentions, role in _roles(clause, stances, sentence):
        doubtful = hedged or (role == "good" and _works_for_another_reason(clauses, scope, sentence))
        yield from ((mention, "unsure" if doubtful else role) for mention in mentions)


def _roles(clause: _Clause, stances: set[Stance], sentence: str) -> Iterator[tuple[list[Mention], Role]]:
    parts, stance = clause.text.split("§"), next(iter(stances)) if len(stances) == 1 else None
    # "Good: § Bad: §" and "works on A, B crashes" have a verdict for each.
    sides = clause.groups if len(clause.groups) > 1 else [[mention] for mention in clause.groups[0]]
    if len(sides) == 2 and sorted(each := [*filter(None, map(stance_of, parts))]) == ["bad", "good"]:
        yield from zip(sides, each, strict=True)
        return
    for number, group in enumerate(clause.groups):
        around = f"{parts[number]}§{parts[number + 1]}"
        if _BEFORE.search(around):
            yield group, "bad" if stance == "good" else "unsure"
        elif _OPEN_ENDED.search(around):
            yield group, "unsure"
        elif _WENT_BACK.search(parts[number]) and stance != "good" and not ALIKE.search(sentence):
            yield group, "unsure" if stances or NEGATION.search(sentence) else "baseline"
        else:
            yield group, stance or ("unsure" if stances else "named")


def _neighbours(clauses: Sequence[_Clause], index: int) -> list[_Clause]:
    """The clauses with no version of their own that speak of this one's: those after it, or else those before."""
    for side in (clauses[index + 1 :], clauses[:index][::-1]):
        reach = next((count for count, other in enumerate(side) if other.groups), len(side))
        if first := next((other for other in side[:reach] if stances_in(other.text)), None):
            if any(re.match(r" ?(?:until|till|before)\b", other.text) for other in [clauses[index], *side[:reach]]):
                break  # they tell of another time
            return [other for other in side[:reach] if other is first or not HEDGE.search(other.text)]
    return []


def _works_for_another_reason(clauses: Sequence[_Clause], scope: str, sentence: str) -> bool:
    """Whether what works and what fails differ in something else: "Llama works on §, but Qwen crashes"."""
    if CONDITION.search(scope.partition("vllm serve")[0]):
        return True
    if sentence.count("§") > 1 or OTHER_VERSION.search(sentence) or _IN_THE_PAST.search(scope):
        return False
    return any(
        stance_of(other.text) == "bad" and not other.groups and not ALIKE.search(other.text) for other in clauses
    )
