"""The Hugging Face name of the reporter's model, from a folder's path or from their words."""

import re
from collections.abc import Sequence
from pathlib import Path

from .known_models import completed, models_named_by_vllm
from .posts import Post

_NOT_AN_OWNER = (
    r"[\w.-]*(?:models?|data|checkpoints?|ckpts?|weights|cache|llms?|hub|hugging-?face|share|work|disk)[\w.-]*|"
    r"path|to|outputs?|home|mnt|root|opt|srv|tmp|app|hf|nfs|ssd\d*|nvme\d*|storage|vllm[\w-]*|tests?|docs"
)
_HUB_NAME = re.compile(
    r"(?!(?:my|your)?[_-]?(?:models?|data|checkpoints?|weights|path|outputs?|home|mnt|\w*cache)/)\w[\w.-]*/\w[\w.-]*(?::\w+)?|"
    r"(?:distil)?gpt2",
    re.A,
)
_IN_THE_HUB_CACHE = re.compile(r"models--([\w.]+(?:-[\w.]+)*)--([\w.-]+)")
_LABELLED = re.compile(
    r"""(?:(?:model(?:[_ ]?(?:name|id|url))?|pretrained)["'*]{0,2} ?[:=]\**\s?|--model\s+|"""
    r"huggingface\.co/(?!docs|datasets|spaces|blog|collections|papers))"
    r"""["'`]?([a-z\d][\w.-]{0,95}/[\w.-]{0,95}\w(?::\w+)?)(?![\w/-])""",
    re.A | re.I,
)
# Who publishes each family, or each kind of quantized copy. The first that fits wins.
_OWNERS = {
    r".*-(?:FP8-dynamic|quantized\.w\d)": "RedHatAI",
    r".*(?:Nemotron-|-(?:NV)?FP4$)": "nvidia",
    r".*-AutoRound": "Intel",
    r"Qwen[\d.]*-|QwQ-": "Qwen",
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
    real = completed(name, _owner_of(name), models_named_by_vllm(clone)) if clone and re.search(r"\d", name) else None
    fuller = [other for other in named if other != model and (is_hub_name(other) or _is_whole(other))]
    if real and (_is_whole(name) or not fuller):
        return real, True
    if not _is_whole(name):  # `/model` says nothing, so the model that the report speaks of stands in
        return hub_name(None, fuller or [other for other in named if other != model][:1], text, clone)[0], True
    parent = folders[-1] if len(folders) > 2 and folders[-2] != "home" else ""
    owner = _owner_of(name) or (parent if _may_be_an_owner(parent) else None)
    return (f"{owner}/{name}" if owner else None), True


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
