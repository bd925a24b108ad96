"""The Hugging Face name of the reporter's model, from a folder's path or from their words."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..history.git import git_or_none
from .posts import Post

_NOT_AN_OWNER = (
    r"[\w.-]*(?:models?|data|checkpoints?|ckpts?|weights|cache|llms?|hub|hugging-?face|share|work|disk)[\w.-]*|"
    r"path|to|outputs?|home|mnt|root|opt|srv|tmp|app|hf|nfs|ssd\d*|nvme\d*|storage|vllm[\w-]*|tests?|docs"
)
_HUB_NAME = re.compile(
    r"(?!(?i:(?:my|your|some)?[_-]?(?:models?|org|data|checkpoints?|weights|path|outputs?|home|mnt|\w*cache))/)"
    r"\w[\w.-]*/\w[\w.-]*(?::\w+)?|(?:distil)?gpt2",
    re.A,
)
_IN_THE_HUB_CACHE = re.compile(r"models--([\w.]+(?:-[\w.]+)*)--([\w.-]+)")
_LABELLED = re.compile(
    r"""(?:(?:model(?:[_ ]?(?:name|id|url))?|pretrained)["'*]{0,2} ?[:=]\**\s?|--model\s+|"""
    r"modelscope\.cn/models/|huggingface\.co/(?!docs|datasets|spaces|blog|collections|papers))"
    r"""["'`]?([a-z\d][\w.-]{0,95}/[\w.-]{0,95}\w(?::\w+)?)(?![\w/-])""",
    re.A | re.I,
)
# Who publishes each family, or each kind of quantized copy. The first that fits wins.
_OWNERS = {
    r".*-(?:FP8-dynamic|quantized\.w\d)": "RedHatAI",
    r".*(?:Nemotron-|-(?:NV)?FP4$)": "nvidia",
    r".*-AutoRound": "Intel",
    r"Qwen[\d._]*-|QwQ-": "Qwen",
    r"(?:Meta-)?Llama-\d": "meta-llama",
    r"DeepSeek-": "deepseek-ai",
    r"gpt-oss-|whisper-": "openai",
    r"\w*gemma-\d": "google",
    r"(?:Mis|Mix|Minis|Devs|Magis|Pix|Vox)tral-": "mistralai",
    r"GLM-\d": "zai-org",
    r"Kimi-": "moonshotai",
    r"MiniMax-": "MiniMaxAI",
    r"Phi-\d": "microsoft",
    r"bge-": "BAAI",
    r"InternVL": "OpenGVLab",
    r"llava-": "llava-hf",
    r"granite-": "ibm-granite",
}
# A name must have its size or its version to be taken for one.
_WHOLE_NAME = re.compile(r"\d[bm]\b|-[RVKM]\d|GLM-\d|bge-|Phi-\d|-(?:small|base|large|OCR)\b", re.I)
_WORD = re.compile(r"(?<![\w./~$=-])(?:([A-Za-z][\w.-]{1,60})/)?([A-Za-z][\w.-]{2,90}\w)(?![\w/-]|\.\w)", re.A)
# People also write a name as several words: "Qwen 2.5 7B instruct", "llama3.1 8b".
_PART = r"(?:[\dx.]+b|a\d+b|[RVKM]\d(?:\.\d)?|instruct|VL|coder|embedding|reranker|air|FP8|AWQ|OSS|2\d{3})\b"
_FAMILIES = "Qwen|Llama|gemma|GLM|Phi|DeepSeek|Kimi|MiniMax|gpt|(?:Mis|Mix|Pix)tral"
_IN_WORDS = re.compile(rf"\b(?:{_FAMILIES})(?:[ -]?\d(?:\.\d)?\b)?(?:[ -]{_PART})*", re.I)
_QUOTED_NAME = '["`][A-Za-z][A-Za-z0-9_.-]*/[A-Za-z][A-Za-z0-9_.]*-[A-Za-z0-9_.-]*[A-Za-z0-9]["`]'
_PIECE = re.compile(r"(?:\d+x|a)?\d+(?:\.\d+)?[bm](?![a-z])|\d+e\b|\d+(?:\.\d+)?|[a-z]+")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)b")
# These go without saying. Any other part, such as `VL` or `FP8`, makes another model.
_UNSAID = re.compile(r"instruct|it|chat|hf|small|a\d+b|\d+e|\d{4}|v|0\.\d")


def is_hub_name(model: str) -> bool:
    """As opposed to a folder on the reporter's machine."""
    return bool(_HUB_NAME.fullmatch(model))


def models_named_in(posts: Sequence[Post]) -> list[str]:
    """Those under a label first. A name with no owner, such as Qwen3-8B, comes last."""
    labelled = [name for post in posts for name in _LABELLED.findall(post.text)]
    prose = "\n".join(post.prose for post in posts)
    whole = [f"{owner}/{name}" for owner, name in _WORD.findall(prose) if _may_be_an_owner(owner) and _is_whole(name)]
    # A family's name counts in a path too, as in a folder that is mounted into a container.
    words = _WORD.findall(_IN_WORDS.sub(_respelled, prose).replace("/", " "))
    # A family with no size counts last.
    bare = sorted((name for _, name in words if "-" in name and _owner_of(name)), key=lambda name: not _is_whole(name))
    # A title often has only the start of the name.
    fuller = [name for name in bare if name.lower().startswith(f"{bare[0].lower()}-")]
    return [*labelled, *whole, *fuller, *bare]


def hub_name(model: str | None, named: Sequence[str], text: str, clone: Path | None) -> tuple[str | None, bool]:
    """For the model of a command, if it has one. Also whether the name is a guess."""
    model = model or next(iter(named), None)
    if not model or is_hub_name(model):
        return model, False
    if cached := _IN_THE_HUB_CACHE.search(model):
        return f"{cached[1]}/{cached[2]}", False
    *folders, name = model.rstrip("/").replace("___", ".").split("/")  # ModelScope saves a dot as ___
    alike = re.findall(rf"(?<![\w./~$-])[\w.-]{{1,96}}/{re.escape(name)}(?![\w/-]|\.\w)", text, re.I)
    is_a_family = _owner_of(name) and not _is_whole(name)
    for other in named if is_a_family else (*named, *alike):
        if is_hub_name(other) and other.lower().endswith(f"/{name.lower()}"):
            return other, False
    if name.endswith(".gguf"):
        return None, False
    # People keep a download under its own name, often after its owner's or in its owner's folder.
    name = re.sub(rf"(?i)^(?:{'|'.join(_OWNERS.values())})[-_]+(?=Qwen|Llama|DeepSeek|gemma)", "", name)
    known = [*filter(is_hub_name, named), *_named_by_vllm(clone)] if clone and re.search(r"\d", name) else []
    real = _completed(name, _owner_of(name), known)
    fuller = [other for other in named if other != model and (is_hub_name(other) or _is_whole(other))]
    if real and (_is_whole(name) or not fuller):
        return real, True
    if not _is_whole(name):  # `/model` says nothing, so the model that the report speaks of stands in
        return hub_name(None, fuller or [other for other in named if other != model][:1], text, clone)[0], True
    parent = folders[-1] if len(folders) > 2 and folders[-2] != "home" else ""
    owner = _owner_of(name) or (parent if _may_be_an_owner(parent) else None)
    return (f"{owner}/{name}" if owner else None), True


def _named_by_vllm(clone: Path) -> list[str]:
    """In its tests and docs. The most often named come first, since a few of the rarest are made up."""
    found = git_or_none(clone, "grep", "-ohIE", _QUOTED_NAME, "HEAD", "--", "tests", "docs", "examples") or ""
    return [name for name, _ in Counter(name.strip('"`') for name in found.split()).most_common()]


def _completed(name: str, owner: str | None, known: Sequence[str]) -> str | None:
    """The known model that `name` is short for. Of a family with no size, such as Qwen2.5-VL, the smallest."""
    said, in_use = _parts(name), {part for other in known for part in _parts(other)}
    # After the family's name, people add words of their own, such as a date or `final`.
    said -= Counter(part for part in list(said)[1:] if part not in in_use and re.fullmatch(r"[a-z]+|\d{4,}", part))
    fitting: list[tuple[tuple[float, int], str]] = []
    for other in known:
        their_owner, _, their_name = other.partition("/")
        parts = _parts(their_name)
        unsaid = [part for part in parts - said if not _UNSAID.fullmatch(part)]
        size = _SIZE.fullmatch(unsaid[0]) if len(unsaid) == 1 and not any(map(_SIZE.fullmatch, said)) else None
        if said <= parts and (size or not unsaid) and owner in (None, their_owner):
            fitting.append(((float(size[1]) if size else 0, (parts - said).total()), other))
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else None


def _parts(name: str) -> Counter[str]:
    dotted = re.sub(r"(?<=[a-z]\d)_(?=\d(?![\db]))", ".", name.lower())
    return Counter(_PIECE.findall(re.sub("^(?:meta|nvidia)-", "", dotted)))


def _respelled(found: re.Match[str]) -> str:
    name = re.sub(r"^(Qwen)[ -](?=[\d.]+[ -])", r"\1", found[0], flags=re.I)
    return re.sub(r"^(Llama|gemma|GLM|Phi)(?=\d)", r"\1-", name, flags=re.I).replace(" ", "-")


def _is_whole(name: str) -> bool:
    is_a_file = re.search(r"\.[a-z]{2,}$", name)
    return bool("-" in name and _WORD.fullmatch(name) and _WHOLE_NAME.search(name) and not is_a_file)


def _owner_of(name: str) -> str | None:
    return next((owner for family, owner in _OWNERS.items() if re.match(family, name, re.I)), None)


def _may_be_an_owner(word: str) -> bool:
    is_a_name = re.fullmatch(r"[A-Za-z][\w.-]+", word, re.A) and not _WHOLE_NAME.search(word)
    return bool(is_a_name) and not re.fullmatch(_NOT_AN_OWNER, word, re.I)
