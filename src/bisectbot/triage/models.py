"""The Hugging Face name of the reporter's model, from a folder's path or from their words."""

import re
from collections.abc import Sequence

from .posts import Post

_NOT_AN_OWNER = (
    r"[\w.-]*(?:models?|data|checkpoints?|ckpts?|weights|cache|llms?|hub|hugging-?face|share|work|disk)[\w.-]*|"
    r"path|to|outputs?|home|mnt|root|opt|srv|tmp|app|hf|nfs|ssd\d*|nvme\d*|storage|vllm[\w-]*|tests?|docs"
)
_HUB_NAME = re.compile(
    r"(?!(?:my|your)?[_-]?(?:models?|data|checkpoints?|weights|path|outputs?|home|mnt)/)\w[\w.-]*/\w[\w.-]*(?::\w+)?|"
    r"(?:distil)?gpt2",
    re.A,
)
_IN_THE_HUB_CACHE = re.compile(r"models--([\w.]+(?:-[\w.]+)*)--([\w.-]+)")
_LABELLED = re.compile(
    r"""(?:[Mm]odel(?:_name|_id|URL)?["'*]{0,2} ?[:=]\**\s?["'`]?|"""
    r"huggingface\.co/(?!docs|datasets|spaces|blog|collections|papers))([A-Za-z\d][\w.-]{0,95}/[\w.-]{0,95}\w(?::\w+)?)",
    re.A,
)
# Who publishes each family. A name must have its size or its version to be taken for one.
_OWNERS = {
    r"Qwen[\d.]*-|QwQ-": "Qwen",
    r"(?:Meta-)?Llama-\d": "meta-llama",
    r"DeepSeek-": "deepseek-ai",
    r"gpt-oss-": "openai",
    r"gemma-\d": "google",
    r"(?:Mistral|Mixtral|Ministral|Devstral)-": "mistralai",
    r"GLM-\d": "zai-org",
    r"Kimi-": "moonshotai",
    r"MiniMax-": "MiniMaxAI",
    r"Phi-\d": "microsoft",
    r"bge-": "BAAI",
}
_WHOLE_NAME = re.compile(r".*(?:\d[bm]\b|-[RVKM]\d|GLM-\d|bge-|Phi-\d).*", re.I)
_WORD = re.compile(r"(?<![\w./~$=-])(?:([A-Za-z][\w.-]{1,60})/)?([A-Za-z][\w.-]{2,90}\w)(?![\w/-]|\.\w)", re.A)
_PROSE_READ = 50_000


def is_hub_name(model: str) -> bool:
    """As opposed to a folder on the reporter's machine."""
    return bool(_HUB_NAME.fullmatch(model))


def models_named_in(posts: Sequence[Post]) -> list[str]:
    """Those under a label first. A name with no owner, such as Qwen3-8B, comes last."""
    labelled = [name for post in posts for name in _LABELLED.findall(post.text[: 10 * _PROSE_READ])]
    prose = "\n".join(line for post in posts for line in post.prose)[:_PROSE_READ]
    words = [(owner, name) for owner, name in _WORD.findall(prose) if "-" in name and _WHOLE_NAME.fullmatch(name)]
    whole = [f"{owner}/{name}" for owner, name in words if _may_be_an_owner(owner)]
    bare = [name for owner, name in words if not owner and _owner_of(name)]
    return [*labelled, *whole, *bare]


def stated_name(model: str, candidates: Sequence[str], text: str) -> str:
    """A folder gives way to a Hugging Face name in the report that ends as it does."""
    if is_hub_name(model):
        return model
    if cached := _IN_THE_HUB_CACHE.search(model):
        return f"{cached[1]}/{cached[2]}"
    ending = "/" + model.rstrip("/").rpartition("/")[2].lower()
    names = [*candidates, *re.findall(rf"(?<![\w./~$-])[\w.-]{{1,96}}{re.escape(ending)}(?![\w/-]|\.\w)", text, re.I)]
    return next((name for name in names if is_hub_name(name) and name.lower().endswith(ending)), model)


def guessed_name(model: str) -> str | None:
    """For a folder, or a name with no owner. People keep a download under its own name, often in its owner's."""
    *folders, name = model.rstrip("/").replace("___", ".").split("/")  # ModelScope saves a dot as ___
    if name.endswith(".gguf") or not (_WORD.fullmatch(name) and _WHOLE_NAME.fullmatch(name)):
        return None
    if joined := next((owner for owner in _OWNERS.values() if re.match(f"{owner}[-_]+{owner[:3]}", name)), None):
        return f"{joined}/{name.removeprefix(joined).lstrip('-_')}"
    parent = folders[-1] if len(folders) > 2 and folders[-2] != "home" else ""
    owner = _owner_of(name) or (parent if _may_be_an_owner(parent) else None)
    return f"{owner}/{name}" if owner else None


def _owner_of(name: str) -> str | None:
    return next((owner for family, owner in _OWNERS.items() if re.match(family, name, re.I)), None)


def _may_be_an_owner(word: str) -> bool:
    is_a_name = re.fullmatch(r"[A-Za-z][\w.-]+", word, re.A) and not _WHOLE_NAME.fullmatch(word)
    return bool(is_a_name) and not re.fullmatch(_NOT_AN_OWNER, word, re.I)
