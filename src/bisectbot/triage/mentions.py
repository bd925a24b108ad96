"""Which of the numbers and hashes in a sentence are vLLM's."""

import difflib
import re
from collections.abc import Iterable, Iterator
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
    rf"(?:(?<![\w.])|(?<=vllm)|(?<=vllm_)|(?<=version))(?P<number>{_NUMBER})(?![\w%]|\.[\dx*])|"
    rf"(?:\b(?:commit|sha|hash|main|nightly)(?:[ _-]?(?:id|hash|sha))?(?: is| at)?[ :=@(-]{{1,3}}|"
    rf"https://github\.com/vllm-project/vllm/(?:commit|tree)/|{VLLM_NAME}:(?:[a-z\d]+-){{0,2}}|"
    # A bare one must be as long as git shows it.
    rf"(?<![^\s(])(?=(?:[\da-f]{{7,11}}|[\da-f]{{40}})\b))(?P<hash>{_HASH})\b(?![/@]|\.\w)",
    _FLAGS,
)
_SOME_NUMBER = re.compile(r"\.\d(?:\d{0,2}\.\d|(?<=v\d\.\d))|(?:vllm|version|版本).{0,20}\d\.\d|[\da-f]{7}")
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
_PREPOSITION = re.compile(r"\b(?:in|on|since|to|from|and|than|but|while|vs) $", _FLAGS)

# A bare number is vLLM's only after an everyday word: any other word is likely to name a package.
_EVERYDAY = re.compile(
    r"a|about|after|against|all|also|although|an|and|as|at|back|before|between|both|but|by|even|except|"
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
    r"docker|image|container|tag|tagged|wheel|pypi|pip|branch|main|nightly|edit|note|fyi|yes|ok|fine|"
    r"good|bad|broken|bug|issue|problem|error|regression|performance|here|me|env|environment|baseline|known"
)
# Other packages with numbers like vLLM's own. A report's list of packages adds to them.
_LOOKALIKES = (
    r"(?:flash.?)?infer[\w-]*|xformers|torch(?:vision|ao|codec|[_-]npu)|xgrammar|outlines\w*|llguidance|"
    r"lm.format.enforcer|"
    r"compressed.tensors|llm.?compressor|bitsandbytes|bnb|(?:auto.?)(?:awq|gptq|round)|tokenizers|safetensors|peft|trl|"
    r"accelerate|deepspeed|huggingface.hub|fastapi|starlette|uvicorn|uvloop|httpx|sglang|verl|lmcache|nixl|mooncake|"
    r"lmdeploy|ollama|tensorrt.llm|trt.?llm|llama.?factory|langchain[\w-]*|llama.index|xinference|aiter|modelopt|gguf|"
    r"lm.eval|openrlhf|open.?webui|kserve|dynamo|jax|uv|vllm[_-](?!openai|project)[a-z][\w-]*"
)
_LISTED = re.compile(r"^(?:\[\w+\] )?([A-Za-z][\w.-]{1,50})(?:==| {2,60})(0\.\d+\.\d+)", re.M)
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


class OtherPackages:
    """The other packages that a thread's numbers may belong to."""

    def __init__(self, texts: Iterable[str]) -> None:
        listed = {name.lower(): number for text in texts for name, number in _LISTED.findall(text)}
        listed.pop("vllm", None)
        self._names = frozenset(listed)
        self._lookalike = re.compile(_LOOKALIKES)

    def __contains__(self, word: str) -> bool:
        return word in self._names or bool(self._lookalike.fullmatch(word))

    def named_in(self, text: str) -> bool:
        return _topic(text, self) == "other"


def may_mention(text: str) -> bool:
    """A quick first look."""
    text = text.lower().replace("`", "")
    found = _SOME_NUMBER.search(text)
    return bool(found and _CANDIDATE.search(text))


def mentions_in(sentence: str, others: OtherPackages, in_title: bool = False) -> Iterator[Mention]:
    """A title is short and about vLLM, so there only a known package right before a number takes it away."""
    last_end, last_was_ours, last_was_release, seen_ours = 0, None, False, False
    for match in _CANDIDATE.finditer(sentence):
        start, end = match.span()
        between, after = sentence[last_end:start], sentence[end : end + _CONTEXT]
        before = between[-_CONTEXT:]
        named = bool(_VLLM_BEFORE.search(before))
        if match["hash"]:
            revision: str | None = match["hash"].lower()
            ours, vague = match[0].startswith("https") or _topic(between, others) != "other", False
            # In "0.6.1 (commit abc1234)" both name one build.
            ours = ours and not (last_was_release and re.fullmatch(r" ?[,(@/] ?", between))
        else:
            revision = revision_of(match["number"])
            vague = bool(re.fullmatch(r"v?\.?\d+\.\d+", match["number"], re.I))
            if named:
                ours = not vague or _looks_like_ours(revision)
            elif last_was_ours is not None and _JOINED.fullmatch(between) and not (vague and between.strip() in ",("):
                ours = last_was_ours and _looks_like_ours(revision)
            else:
                marked = match[0][0] in "vV" or re.search(r"(?:version|版本) ?$", before, re.I)
                in_doubt = vague and not marked and not (seen_ours and _PREPOSITION.search(before))
                ours = not in_doubt and _looks_like_ours(revision)
                ours &= (
                    not others.named_in("".join(before.split()[-1:])) if in_title else _unowned(between, after, others)
                )
            ours = ours and not (vague and _UNIT.match(after))
        if ours and revision:
            yield Mention(revision, start, end, vague)
        last_end, seen_ours = end, seen_ours or bool(ours)
        last_was_release = bool(ours and revision and release_number(revision))
        # "torch 2.4.0, 0.6.1" is no list of torch's versions.
        last_was_ours = ours if ours or _looks_like_ours(revision) else None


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


def _unowned(between: str, after: str, others: OtherPackages) -> bool:
    """Whether no other package has a claim on the number that stands between these words."""
    before = between[-_CONTEXT:].lower()
    moved, owner = _MOVED.search(before), _OWNER_AFTER.match(after.lower())
    bare = before[: _FILLER.search(before).start()]  # type: ignore[union-attr]
    word = _LAST_WORD.search(bare)
    names = [found[found.lastindex or 0] for found in (moved, owner, word) if found]
    if any(not re.fullmatch(VLLM_NAME, name) and not _is_everyday(name) for name in names):
        return False
    following = re.match(r" ?([a-z][\w-]*)", after.lower(), re.A)
    return not (following and following[1] in others) and _topic(between, others) != "other"


def _is_everyday(word: str) -> bool:
    return bool(_EVERYDAY.fullmatch(word) or difflib.get_close_matches(word, ["version"], cutoff=0.75))


def _topic(words: str, others: OtherPackages) -> str | None:
    """Whose name came last."""
    for word in reversed(re.findall(r"[a-z][\w-]*", words[-2 * _CONTEXT :].lower(), re.A)):
        if re.fullmatch(VLLM_NAME, word):
            return "vllm"
        if word in others:
            return "other"
    return None
