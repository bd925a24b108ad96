"""Whether a few words, in English or Chinese, say that something works or fails. Give them in lower case."""

import re
from functools import lru_cache
from typing import Literal

Stance = Literal["good", "bad"]
OPPOSITE: dict[Stance, Stance] = {"good": "bad", "bad": "good"}


def words(english: str, chinese: str = "") -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})(?!\w)" + (f"|{chinese}" if chinese else ""), re.A)


_NOT = r"not|no|never|without|cannot|cant|dont|doesnt|didnt|wont|isnt|\w+n't|unable|neither|nor|none|nothing"
_TROUBLE = (
    r"fail\w*|crash\w*|breaks?|breaking|broken?|bugs?|buggy|(?:issue|problem)(?! is that)s?|problematic|\w*errors?|"
    r"errored|exceptions?|hangs?|hanging|hung|stuck|freezes?|deadlocks?|ooms?|out of memory|segfaults?|core dump\w*|"
    r"dies|died|leaks?|regress\w*|slow\w*|degrad\w*|drop(?:s|ped)?|worse|wrong|incorrect\w*|garbage|garbled|gibberish|"
    r"nonsense|corrupt\w*|bad|nans?|happen\w*|occur\w*|arises?|repro|reproduc\w+|persists?|affect\w*|throws?|raises?|"
    r"(?:first|is|went|turned) red|illegal memory|the case|"
    r"(?:still|also) (?:present|exists?|appears?|there)|(?:see|seeing|saw|seen|get|getting|got|"
    r"hit|hitting|have|having|had|has|fac\w+|experienc\w+|encounter\w*|observ\w+|notic\w+) (?:this|it)(?! \w+ing)"
)
_SHOWS = r"(?:happen|occur|aris|appear|repro|exist|trigger)\w*|present|raised|thrown|shows?|seen|observed|there"
_SAME = (
    r"(?:same|similar)(?: \w+)? (?:issues?|problems?|errors?|bugs?|here|thing|situation|behaviou?r|question)|"
    r"same (?:for|on|with|in)|me too|no luck|no avail"
)
_TROUBLE_ZH = "报错|出错|错误|失败|崩溃|异常|问题|乱码|卡死|卡住|挂[了掉]|变慢|下降|降低|复现|出现|溢出|不行|不对|❌|✗"
SAME = words(
    _SAME + r"|(?:also|still) (?:\w+ing|see|have|get|hit) (?:this|it)", r"同样的?(?:问题|错误)|也遇到|同问|^\+1"
)
# Two versions behave the same.
ALIKE = words(
    rf"{_SAME}|still|persists?|(?:both|all|every)(?: versions?| releases?| from| on| in)* §|"
    r"(?:not|\w+n't) (?:help|fix)\w*",
    "仍|还是|依然",
)
AS_WELL = re.compile(rf"{ALIKE.pattern}|\b(?:also|too|again)\b|也", re.A)
OTHER_VERSION = words(
    r"regress\w+|(?:up|down)grad\w+|updat(?:ed|ing)|roll\w* ?back|now|latest|main|nightly|newer|"
    r"new (?:version|release)|used to|no longer|any ?more|previous\w*|since (?:vllm )?v?\d[\w.]*",
    "最新|新版|升级|现在|回退",
)
_SUCCESS = (
    r"(?<!'m )(?<!am )(?<!'re )(?<!we are )(?<!been )(?<!my )(?<!our )work(?:s|ed|ing)?"
    r"(?! ?around| on (?:it|this|a fix))|fine|(?<!200 )ok|okay|(?<!as )well|"
    r"good(?! (?:catch|point|question|idea|news|to|morning|first))|correct(?:ly)?|normal(?:ly)?|properly|"
    r"succe(?:ss|ssful|ssfully|eds?|eded)|pass(?:es|ed)?(?= *(?:$|§|on|in|with|at|\|))|perfect(?:ly)?|flawless(?:ly)?|"
    r"smoothly|as expected|unaffected|(?:is|was) stable|sane|healthy|clean(?:ly)?(?= *(?:$|§|on|in|at|\.))|better|"
    r"faster|pre-regression|(?:last|was|is) green|"
    r"(?:(?:was|were|am|are|i'm|we're) able to|(?:i|we) (?:can|could)) (?:run|load|serve)"
)
_CURE = (
    r"(?<!-)fix(?:es|ed)|(?<=to )fix|(?:re)?solve[sd]?|help(?:s|ed)|gone|(?:go|goes|went) away|disappear\w*|avoid\w*|"
    r"(?:get|got) rid|work.?around"
)
_DOING = r"load|start|run|serve|launch|deploy|use|init\w*|import|build|install|respond|finish|support|generate|help|fix"
_FILLER = (
    r"longer|more|any|such|this|that|these|the|a|an|it|same|to|be|been|able|even|really|ever|once|yet|seems?|appear|"
    r"have|has|had|having|see|seen|seeing|get|got|getting|hit|face|show|shows|cause|trigger|exhibit|produce|suffer|"
    r"from|run|into|(?:experienc|encounter|observe|notice)\w*|find|found|§|in|on|with|of|memory|performance|cuda|"
    r"similar"
)
_NOT_DOING = rf"\b(?:{_NOT})(?: longer| be| able| to| even){{0,3}} (?:{_DOING})(?:s|e?d|ing)?\b"
# The first that fits wins, so a negated cue is never read as a plain one.
_KINDS = {
    "negated_success": (  # doesn't work
        rf"\b(?:{_NOT}|stop(?:s|ped)?|fail\w* to)(?: [\w§]+){{0,3}}? (?:{_SUCCESS}|{_CURE})(?: (?:{_SUCCESS}))*\b",
        "(?:不|无法|没法|没有?|未)(?:能|再|可以)?(?:正常|成功|解决|修复|工作|可用|正确|可以)(?:运行|工作|使用)?",
    ),
    "negated_trouble": (  # doesn't crash
        rf"\b(?:{_TROUBLE}|this|it|behaviou?r)(?: \w+){{0,3}}? (?:{_NOT})(?: (?:{_FILLER})){{0,3}} (?:{_SHOWS})\b",
        rf"^ ?(?:did|does|was|is) ?(?:not|n't) (?:{_SHOWS})\b",
        rf"\b(?:{_NOT}|fail\w* to(?= repro))(?: (?:{_FILLER})){{0,5}} (?:{_TROUBLE})"
        rf"(?: (?:{_FILLER}|{_TROUBLE})){{0,4}}(?!\w)",
        "(?:没有?|不会?|无法?|未|不再|不存在)(?:再|有|遇到|发现|这个|这种|此|该|任何|类似|上述|过)*"
        f"(?:{_TROUBLE_ZH})(?:这个|此|该|过|{_TROUBLE_ZH})*",
    ),
    "unable": (rf"{_NOT_DOING}(?: [\w-]+){{0,3}}?(?: (?:{_SUCCESS})\b|$)", _NOT_DOING, "无法|不能|不了|不起来"),
    "cure": (rf"\b(?:{_CURE})\b", "解决|修复|消失|恢复正常"),
    "success": (rf"\b(?:{_SUCCESS})\b", "正常|成功|可以(?:的|了|运行|用|跑|$)|就好|好的|好了|可用|能跑|✅|✔|✓"),
    "trouble": (rf"\b(?:{_SAME}|{_TROUBLE})\b", _TROUBLE_ZH),
}
_CUES = re.compile("|".join(f"(?P<{kind}>{'|'.join(ways)})" for kind, ways in _KINDS.items()), re.A)
_FAVOURABLE = ("negated_trouble", "cure", "success")
NEGATION = words(_NOT, "[不没无未]")
_NEGATED_VERB = words(r"(?:does|did|do|is|was|are|were) not|(?:does|did|do|is|was|are|were)n'?t|no longer|never")
# Advice, questions and guesses report nothing that was seen.
HEDGE = words(
    r"(?<!i )(?<!we )try(?:ing)?(?! to (?!upgrad|downgrad|updat|install))|please|pls|should|might|may|maybe|perhaps|"
    r"probably|possibly|would|will|\w+'ll|whether|(?:hope|suppose|wonder|recommend|suggest|claim)\w*|"
    r"if(?! (?:i|we|(?:up|down)grad\w+) )|"
    r"guess|suspect|thought|(?:can|could|did|have|do) you|you (?:can|could|need|have to|must)|not sure|unsure|"
    r"(?:don't|do not) know|(?:not|\w+n't)(?: yet)? (?:tried|tested|checked|test|check)|untested|requires?|planned|"
    r"going to|wait\w* for|next release|upcoming|expect(?:ing)?|deprecated|reportedly",
    r"\?|试试|试一下|尝试一下|建议|可能|应该|是否|请(?!求)|吗|如果|也许|没试|未测",
)
# It works, but thanks to something other than the version.
CONDITION = words(
    r"(?:by|after|when|once|if) (?:i |we )?(?:set|add|disabl|enabl|remov|turn|chang|appl|patch|pass|reduc|increas)\w*|"
    r"(?:sett|add|disabl|enabl|remov|apply|patch)ing|disabled|with (?:the |this |that |a |my )?(?:patch|"
    r"pr|workaround|flag)|"
    r"unless|as long as|only(?: works)? (?:when|if|with(?! §))|"
    r"(?:other|another|different|smaller) (?:models?|gpus?|machines?)|"
    r"(?:install\w*|built|compiled)(?: §)? successfully|successfully (?:install\w*|built|compiled)|at first|first \w+",
    r"(?<![\w-])--[a-z]|[a-z_]{2}=\w|设置|加上|关闭|禁用|去掉",
)


@lru_cache(maxsize=4096)
def stances_in(text: str) -> frozenset[Stance]:
    kinds = {match.lastgroup for match in _CUES.finditer(text)}
    if "cure" in kinds:
        kinds.discard("trouble")  # "fixed the crash"
    # A negation that belongs to no cue may still turn one round.
    rest = _CUES.sub("¤", text)
    if NEGATION.search(rest.rpartition("¤")[0]) or ("trouble" in kinds and _NEGATED_VERB.search(rest)):
        return frozenset(OPPOSITE)
    return frozenset("good" if kind in _FAVOURABLE else "bad" for kind in kinds)


def stance_of(text: str) -> Stance | None:
    """None if the words say neither, or both."""
    stances = stances_in(text)
    return next(iter(stances)) if len(stances) == 1 else None
