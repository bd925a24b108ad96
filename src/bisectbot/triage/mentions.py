"""Which of the numbers and hashes in a sentence are vLLM's."""

import re
from dataclasses import dataclass

from packaging.version import Version

from ..history.spellings import VLLM_NAME, parse_spelling

_NUMBER = (
    r"v?\.?\d{1,2}\.\d{1,3}(?:\.\d{1,3}){0,2}(?:(?:a|b|[.-]?rc)\d{1,2})?(?:[. _-]?post\.?\d)?(?:\.dev\d{0,6})?"
    r"(?:\+[a-z\d.]{0,60}[a-z\d]|@[\da-f]{7,40}|-(?:cu\d+|x86_64|aarch64|rocm|cpu))?"
)
_HASH = r"(?=[a-f]{0,39}\d)(?=\d{0,39}[a-f])[\da-f]{7,40}"
_FLAGS = re.I | re.A
_CANDIDATE = re.compile(
    rf"(?:(?<![\w.])|(?<=vllm)|(?<=vllm_)|(?<=version))(?P<number>{_NUMBER})(?:\.[x*])?(?![\w%]|\.\d)|"
    rf"(?:\b(?:commit|sha|hash|main|nightly)(?:[ _-]?(?:id|hash|sha))?(?: is| at)?[ :=@(-]{{1,3}}|"
    rf"https://github\.com/vllm-project/vllm/(?:commit|tree)/|{VLLM_NAME}:(?:[a-z\d]+-){{0,2}}|"
    # A bare one must be as long as git shows it.
    rf"(?<![^\s(])(?=(?:[\da-f]{{7,11}}|[\da-f]{{40}})\b))(?P<hash>{_HASH})\b(?![/@]|\.\w)",
    _FLAGS,
)
_VLLM_BEFORE = re.compile(
    rf"(?<![\w-]){VLLM_NAME}(?:\[\w+\])?(?:'s|的)?(?:[ ._]*(?:version|ver|release|image|docker|tag|版本号?|镜像)_*)*"
    r"(?: is| was|是|为)?[\s:=@(\"'<>~|_-]*$",
    _FLAGS,
)
# What may stand between a package's name and its number.
_FILLER = re.compile(r"(?:[\s:=@(\"'<>~|/-]|\b(?:versions?|ver|release|is|was)\b|的?版本号?|[是为])*$", _FLAGS)
_LAST_WORD = re.compile(r"[a-z][\w.+-]*(?<!\.)$", _FLAGS)
_MOVED = re.compile(
    r"(?:grad|updat|bump|pinn?|revert|roll|switch)\w* (?:the |my |our )?([a-z][\w.-]*)(?: version| package| back)* "
    r"(?:from|to)(?: version)? ?$|([a-z][\w.-]*) ?(?:版本)?(?:从|由|[升降回更换][级退滚新]?[到至为成]?) ?$",
    _FLAGS,
)
_OWNER_AFTER = re.compile(
    r"(?: version| release)? of (?:the )?([a-z][\w.-]*\w)| ?(?:版本)?的 ?([a-z][\w.-]*\w)", _FLAGS
)
_UNIT = re.compile(r" ?(?:[gmk]i?b|ms|s|sec\w*|tok\w*|x|times|it)\b", _FLAGS)
_JOINED = re.compile(r"(?:[\s,/&~>=()-]|\b(?:and|or|to|through|vs|nor|as well as)\b|[和与及或到至])*", _FLAGS)
_ASIDE = re.compile(r" ?[,(@/] ?")
_PREPOSITION = re.compile(r"\b(?:in|on|since|to|from|and|than|but|while|vs) $", _FLAGS)

# A bare number is vLLM's only after an everyday word: any other word is likely to name a package.
_EVERYDAY = re.compile(
    r"a|v|about|after|against|all|also|although|an|and|as|at|back|before|between|both|but|by|even|except|"
    r"for|from|however|"
    r"i\.e|e\.g|in|including|into|it|like|my|neither|nor|not|now|of|on|only|onto|or|our|over|since|so|"
    r"still|than|that|the|"
    r"then|this|though|through|till|to|under|unlike|until|upto|versus|vs|when|where|whereas|which|while|"
    r"with|yet|because|"
    r"(?:us|tr[iy]|test|check|install|reinstall|run|ran|upgrad|downgrad|updat|revert|pinn?|confirm|build|built|deploy|"
    r"ha[vd]|has|took|got|get|pull|compil|work|fail|pass|crash|affect|releas|start|see|hit|think|believ|"
    r"found|notic|seem)(?:e|e?s|e?d|n?ing)?|rollback|"
    r"(?:new|old|lat|earli)(?:e|er|est)?|(?:current|previous|recent|official)(?:ly)?|prior|last|first|"
    r"same|stable|production|"
    r"docker|image|library|container|tag|tagged|wheel|pypi|pip|branch|main|nightly|edit|note|fyi|yes|ok|fine|"
    r"good|bad|broken|bug|issue|problem|error|regression|performance|here|me|env|environment|baseline|known|"
    rf"ver[si]\w+|{VLLM_NAME}"
)
# Other packages with numbers like vLLM's own.
_LOOKALIKES = re.compile(
    r"(?:flash.?)?infer[\w-]*|xformers|torch(?:vision|ao|codec|[_-]npu)|xgrammar|outlines\w*|llguidance|"
    r"lm.format.enforcer|"
    r"compressed.tensors|llm.?compressor|bitsandbytes|bnb|(?:auto.?)(?:awq|gptq|round)|tokenizers|safetensors|peft|trl|"
    r"accelerate|deepspeed|huggingface.hub|fastapi|starlette|uvicorn|uvloop|httpx|sglang|verl|lmcache|nixl|mooncake|"
    r"lmdeploy|ollama|tensorrt.llm|trt.?llm|llama.?factory|langchain[\w-]*|llama.index|xinference|aiter|modelopt|gguf|"
    r"lm.eval|openrlhf|open.?webui|kserve|dynamo|jax|uv|vllm[_-](?!openai|project)[a-z][\w-]*"
)
# The last patch release of each finished series. A higher one is another package's.
_LAST_PATCH = {0: -1, 1: 7, 2: 7, 3: 3, 4: 3, 5: 5, 6: 6, 7: 3, 8: 5, 9: 2, 10: 2, 11: 2}
_MOST_PATCHES = 9
_CONTEXT = 60


@dataclass(frozen=True)
class Mention:
    revision: str  # a release, or a commit's hash
    start: int
    end: int
    vague: bool = False  # 0.8 may mean any 0.8.x


def mentions_in(sentence: str, in_title: bool = False) -> list[Mention]:
    found: list[Mention] = []
    last_end = 0
    in_list_of_ours = None  # whose the last number was, if it could start a list
    for match in _CANDIDATE.finditer(sentence):
        between, after = sentence[last_end : match.start()], sentence[match.end() :]
        revision = match["hash"].lower() if match["hash"] else revision_of(match["number"])
        vague = bool(re.fullmatch(r"v?\.?\d+\.\d+", match["number"] or "", re.I))
        if match["hash"]:
            # In "0.6.1 (commit abc1234)" both name one build.
            repeats = in_list_of_ours and "." in found[-1].revision and _ASIDE.fullmatch(between)
            ours = not repeats and (match[0].startswith("https") or not names_another(between))
        elif vague and _UNIT.match(after):
            ours = False
        elif _VLLM_BEFORE.search(between[-_CONTEXT:]):
            ours = not vague or _looks_like_ours(revision)
        elif not _looks_like_ours(revision):
            ours = False
        elif in_list_of_ours is not None and _JOINED.fullmatch(between) and not (vague and between.strip() in ",("):
            ours = in_list_of_ours
        elif vague and not _is_called_a_version(between, match[0], follows_one=bool(found)):
            ours = False
        elif in_title:  # it is short and about vLLM, so only a known package takes a number away
            ours = not names_another("".join(between.split()[-1:]))
        else:
            ours = _unowned(between, after)
        last_end = match.end()
        # "torch 2.4.0, 0.6.1" is no list of torch's versions.
        in_list_of_ours = ours if _looks_like_ours(revision) or (ours and revision) else None
        if ours and revision:
            found.append(Mention(revision, *match.span(), vague))
    return found


def names_another(words: str) -> bool:
    """Whether the last package that the words name is not vLLM."""
    for word in reversed(re.findall(r"[a-z][\w-]*", words[-2 * _CONTEXT :].lower(), re.A)):
        if re.fullmatch(VLLM_NAME, word):
            return False
        if _LOOKALIKES.fullmatch(word):
            return True
    return False


def revision_of(number: str) -> str | None:
    """A release as `0.6.1.post2`, or a development version's commit."""
    if not (spelling := parse_spelling(number)):
        return None
    if not (release := spelling.release):
        return spelling.commit
    return f"{release}.0" if len(release.release) == 2 and str(release) == release.base_version else str(release)


def release_number(revision: str) -> Version | None:
    return Version(revision) if "." in revision else None


def _looks_like_ours(revision: str | None) -> bool:
    if revision is None or not (release := release_number(revision)):
        return revision is not None
    return release.major == 0 and release.minor < 60 and release.micro <= _LAST_PATCH.get(release.minor, _MOST_PATCHES)


def _is_called_a_version(between: str, number: str, follows_one: bool) -> bool:
    """0.7 alone may be a temperature."""
    marked = number[0] in "vV" or number[-1] in "x*" or between.lower().rstrip().endswith(("version", "版本"))
    return marked or (follows_one and bool(_PREPOSITION.search(between)))


def _unowned(between: str, after: str) -> bool:
    """Whether no other package has a claim on the number that stands between these words."""
    before, after = between[-_CONTEXT:].lower(), after[:_CONTEXT].lower()
    last_word = _LAST_WORD.search(_FILLER.sub("", before))
    owners = filter(None, (_MOVED.search(before), _OWNER_AFTER.match(after), last_word))
    if not all(_EVERYDAY.fullmatch(owner[owner.lastindex or 0]) for owner in owners):
        return False
    next_word = "".join(re.findall(r"^ ?[a-z][\w-]*", after, re.A))
    return not names_another(between) and not names_another(next_word)
