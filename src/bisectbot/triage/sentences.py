"""What one sentence says of each version in it. Each run of versions is read as the one word §."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .cues import CONDITION, HEDGE, NEGATION, OPPOSITE, SAME, Stance, stance_of, stances_in, words
from .mentions import Mention, release_number

Group = list[Mention]
# Besides good and bad: `used`, with no word on how that went; `left` for another, or gone back to; and `unsure`.
Reading = tuple[Mention, str]

_LISTING = re.compile(r"(?:[\s,/&()]|\b(?:and|or|nor|also|as well as|in|on|with|vllm|version)\b|[和与及或=-])*", re.A)
_NAMING = re.compile(
    r"(?:\b(?:the |vllm[\w/-]{0,20}|versions?|releases?|docker|images?|tag)|版本|镜像|[ :@'\"]|(?<![<>])=){1,12}§", re.A
)
_CLAUSES = re.compile(
    r"[,;()]| - |\b(?:but|while|whereas|however|(?:al)?though|yet|and|so|because|which|then|unlike)\b|"
    r"但是?|不过|然而|而|却",
    re.A,
)
_UP = words(r"upgrad\w+|updat(?:e|ed|ing)|bump\w*|migrat\w+", "升级|更新|升到")
_DOWN = words(
    r"downgrad\w+|revert\w*|roll\w* ?back|(?:go\w*|went|switch\w*|mov\w+|fall\w*|fell) back|back to|pinn(?:ed|ing)|"
    r"stay\w* (?:on|with|at)|stick\w* (?:to|with)",
    "降级|回退|回滚|退回|降到|换回|降回",
)
_MOVE = words(
    r"between|switch\w*|mov(?:ed|ing)|going|went|chang(?:ed|ing)|regress\w+|drop\w*|degrad\w+", "->|=>|换[到成]|切换"
)
_FROM_TO = re.compile(r"§[^§]{0,25}?(?:\bto\b|[-=]>|到|至|为)[^§]{0,25}§", re.A)
_SINCE = re.compile(
    r"(?:\b(?:since|starting(?: from| with| in| at)?|as of|beginning with)|自从?|>=) §|§ ?(?:开始|起|onwards?|\+)", re.A
)
_BEFORE = re.compile(
    r"(?:\b(?:before|prior to|(?:older|earlier|lower) than|below)|<|低于) §|§ ?(?:版本)?(?:之前|以前)", re.A
)
# "Broken after 0.6.1" and "worked until 0.6.1" are each said of both sides of the change.
_OPEN_ENDED = re.compile(
    r"(?:\b(?:after|until|till|(?:newer|later|higher) than|above|beyond)|(?<![-=])>|高于) §|§ ?(?:版本)?(?:之后|以后)",
    re.A,
)
_THAN = re.compile(
    r"(?:\b(?:than|compared? (?:to|with)|relative to|vs\.?|versus)(?: (?:in|on|with|that of|it was))*|比|相比于?) §",
    re.A,
)
_WORSE = words(
    r"slow\w*|worse|regress\w*|degrad\w*|drop\w*|less accurate|more (?:gpu )?(?:memory|vram)|(?:lower|"
    r"less) throughput|higher latency",
    "慢|差|下降",
)
_BETTER = words(r"faster|better", "快|好")
_ELLIPSIS = re.compile(
    r" ?(?:(?:it )?(?:does |did |is |do )?(?:not|cannot|\w+n't)(?: in| on| with| for)? §|§ (?:does|did|is|"
    r"was|do)(?: not|n'?t)?|§ ?则?不会)[ .!]*"
)
_ANOTHER_VERSION = words(
    r"now|latest|main|master|nightly|new(?:er|est)?|later|recent\w*|current\w*|any ?more|upgrad\w+|"
    r"updat\w+|versions?|releases?",
    "最新|新版|升级|现在",
)
_RETURNED = words(
    r"(?:i|we|had to|have to|forced to)(?: \w+)? (?:downgraded?|revert(?:ed)?|roll(?:ed)? back|(?:went|go) back)",
    "只能|只好",
)
_IT_WAS_THE_VERSION = words(r"worked|used to|was|were|previously|before|fixe[sd]|(?:re)?solve[sd]", "之前|以前|解决")
_RUNS = words(r"(?:load|run|start|serve)s?|loaded|started|ran")
_INTERJECTION = re.compile(r"^(?:ok|okay|well|good|fine|correct|perfect)(?:,| (?=i |so |we ))")
_BETWEEN = re.compile(r"\bbetween §")
_BROKE = words(r"regress\w+|broke|introduced|degrad\w+|drop\w*")


@dataclass
class _Clause:
    text: str
    groups: list[Group]
    stance: Stance | None = None


def read_sentence(sentence: str, mentions: Sequence[Mention], context: Stance | None = None) -> Iterator[Reading]:
    """`context` is what the heading above or the sentence after says, for a sentence that says nothing itself."""
    text, groups = _with_groups(sentence, mentions)
    waiting = iter(groups)
    clauses = [_Clause(part, [next(waiting) for _ in range(part.count("§"))]) for part in _CLAUSES.split(text)]
    clauses = [clause for clause in clauses if re.search(r"[^\s.!:|-]", clause.text)]
    for index, clause in enumerate(clauses):
        clause.stance = stance_of(clause.text)
        earlier = next((other.stance for other in reversed(clauses[:index]) if other.stance), None)
        if _ELLIPSIS.fullmatch(clause.text) and index:
            if not earlier and _RUNS.search(clauses[index - 1].text) and not NEGATION.search(clauses[index - 1].text):
                earlier = clauses[index - 1].stance = "good"
            clause.stance = OPPOSITE[earlier] if earlier else None
    for index, clause in enumerate(clauses):
        if not clause.groups:
            continue
        near = _neighbours(clauses, index)
        scope = " ".join(other.text for other in [clause, *near])
        stance = clause.stance
        if not stances_in(clause.text):
            stance = stance or (_agreed(near) if near else None if stances_in(text) else context)
        # An "if" or a "please" reaches to the end of its sentence.
        hedged = HEDGE.search(scope) or any(HEDGE.search(other.text) for other in clauses[:index] if not other.stance)
        for mention, said in _read_clause(clause, stance, bool(stances_in(scope))):
            if said == "returned":  # with no word on how that went
                said = "left" if _RETURNED.search(text) and not NEGATION.search(text) else "unsure"
            doubtful = hedged or (said == "good" and _not_the_version(clauses, scope, text))
            yield mention, "unsure" if doubtful else said


def _with_groups(sentence: str, mentions: Sequence[Mention]) -> tuple[str, list[Group]]:
    text, end = "", 0
    groups: list[Group] = []
    for mention in mentions:
        between = sentence[end : mention.start].lower().replace("§", " ")
        # In "works on A, on B it fails" the second preposition starts a new clause.
        if groups and _LISTING.fullmatch(between) and not re.search(r", *(?:in|on|with)\b", between):
            groups[-1].append(mention)
        else:
            text += between + "§"
            groups.append([mention])
        end = mention.end
    text = _INTERJECTION.sub("", text + sentence[end:].lower().replace("§", " "))
    return " ".join(_NAMING.sub(" §", " ".join(text.split())).replace("§", " § ").split()), groups


def _neighbours(clauses: Sequence[_Clause], index: int) -> list[_Clause]:
    """The clauses with no version of their own that speak of this one's: those after it, or else those before."""
    if stances_in(clauses[index].text) or clauses[index].stance:
        return []
    for side in (clauses[index + 1 :], clauses[:index][::-1]):
        reach = next((count for count, other in enumerate(side) if other.groups), len(side))
        if first := next((other for other in side[:reach] if stances_in(other.text)), None):
            if any(re.match(r" ?(?:until|till|before)\b", other.text) for other in [clauses[index], *side[:reach]]):
                break  # they tell of another time
            return [other for other in side[:reach] if other is first or not HEDGE.search(other.text)]
    return []


def _agreed(clauses: Sequence[_Clause]) -> Stance | None:
    stances = {stance for clause in clauses for stance in stances_in(clause.text)}
    return stances.pop() if len(stances) == 1 else None


def _not_the_version(clauses: Sequence[_Clause], scope: str, text: str) -> bool:
    """Whether what works and what fails differ in something else: "Llama works on §, but Qwen crashes"."""
    if CONDITION.search(scope):
        return True
    if (
        text.count("§") > 1
        or any(sign.search(text) for sign in (_ANOTHER_VERSION, _DOWN))
        or _IT_WAS_THE_VERSION.search(scope)
    ):
        return False
    return any(clause.stance == "bad" and not clause.groups and not SAME.search(clause.text) for clause in clauses)


def _read_clause(clause: _Clause, stance: Stance | None, has_cues: bool) -> Iterator[Reading]:
    text, groups = clause.text, clause.groups
    said: Sequence[str | None]
    if len(groups) == 1 and len(groups[0]) == 2 and (pair := _pair(text, groups[0], stance)):
        groups, said = [[mention] for mention in groups[0]], pair
    elif _THAN.search(text):
        said = _comparison(text, groups)
    elif len(groups) == 2 and _FROM_TO.search(text) and any(verb.search(text) for verb in (_UP, _DOWN, _MOVE)):
        silent = ["used", "returned"] if _DOWN.search(text) else ["left", "used"]
        said = [OPPOSITE[stance], stance] if stance else [None, None] if has_cues else silent
    elif len(groups) > 1 and not stance:
        said = _each_its_own(text) or [None if has_cues else "used"] * len(groups)
    else:
        said = [_alone(text, stance, has_cues)] * len(groups)
    for group, verdict in zip(groups, said, strict=True):
        yield from ((mention, verdict or "unsure") for mention in group)


def _alone(text: str, stance: Stance | None, has_cues: bool) -> str | None:
    if _BEFORE.search(text):
        return "bad" if stance == "good" else None
    if _BETWEEN.search(text) or (_OPEN_ENDED.search(text) and not (_UP.search(text) or _DOWN.search(text))):
        return None
    if text.count("§") == 1 and re.search(r"\bfrom §|[从由] §", text) and not _SINCE.search(text):
        if _UP.search(text) or _DOWN.search(text) or re.search(r"regression from", text):
            return OPPOSITE[stance] if stance else None
        return stance if re.search(r"\b(?:built|build\w*|install\w*|compil\w+)\b", text) else None
    if stance or has_cues:
        return stance
    return "returned" if _DOWN.search(text) else "used"


def _pair(text: str, pair: Group, stance: Stance | None) -> Sequence[str | None] | None:
    """Two versions that stand together, but aren't a list."""
    if _BETWEEN.search(text):
        first, second = (release_number(mention.revision) for mention in pair)
        if stance == "bad" and _BROKE.search(text) and first and second:
            return ["good", "bad"] if first < second else ["bad", "good"]
        return [None, None]
    before, after = map(stance_of, text.split("§"))  # "works on A, B crashes"
    return [before, after] if before and after and before != after and not stance else None


def _comparison(text: str, groups: Sequence[Group]) -> Sequence[str | None]:
    if _BEFORE.search(text) or _OPEN_ENDED.search(text) or len(groups) > 2:
        return [_alone(text, stance_of(text), True) if len(groups) == 1 else None] * len(groups)
    worse, better = bool(_WORSE.search(text)), bool(_BETTER.search(text))
    if worse == better:
        return [None] * len(groups)
    if (
        re.search(r"\b(?:vs|versus)\b", text) and len(groups) == 2
    ):  # which is which isn't said: the older is the yardstick
        first, second = (release_number(group[0].revision) for group in groups)
        if not (first and second and _BROKE.search(text)):
            return [None, None]
        return ["good", "bad"] if first < second else ["bad", "good"]
    yardstick = text.count("§", 0, _THAN.search(text).end()) - 1  # type: ignore[union-attr]
    return ["good" if (index == yardstick) == worse else "bad" for index in range(len(groups))]


def _each_its_own(text: str) -> Sequence[str | None] | None:
    """ "Works on § fails on §", or "§ works § fails"."""
    stances = [stance_of(part) for part in text.split("§")]
    if all(stances[:-1]) and not stances[-1]:
        return stances[:-1]
    return stances[1:] if all(stances[1:]) and not stances[0] else None
