"""Versions and dates as reports spell them."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from packaging.version import InvalidVersion, Version

from ..errors import Mistake

# vLLM's package and its images, but not vllm-flash-attn or vllm-ascend, which have versions of their own.
VLLM_NAME = r"vllm(?:-(?:openai|cpu|tpu|xpu|rocm|arm64|x86_64|dev|ci|test|postmerge|release|repo))*"
# What a version can stand behind: that name, or a link to its release.
_NAME = re.compile(rf"(?:\S*/)?(?:{VLLM_NAME}[\s=:@_-]*)?(?:version[\s:=]*)?(?=v?\.?\d+\.\d)", re.I)
_VERSION = re.compile(
    r"v?\.?(\d+(?:\.\d+){1,3}(?:(?:a|b|[.-]?rc)\d+)?(?:[. _-]?post\.?\d+)?)(\.dev\d*)?(?![\d.]*\d)(.*)", re.I | re.A
)
_REST = re.compile(
    r"(?:\+[\w.]+)?(?:-(?:cu\d+|cp\d+|x86_64|aarch64|arm64|ubuntu|rocm|[ctx]pu)[\w.+-]*)?(?:@\w+|\.tar\.gz)?", re.I
)
_IMAGE = re.compile(rf"(?:\S*/)?{VLLM_NAME}:([\w.-]+)(?:@sha256:\w+)?", re.I)
# In an image's tag, a number is vLLM's if it comes first or follows its name. A date is no hash.
_HASH_IN_TAG = re.compile(r"(?<![^_-])(?!\d{8}\b|\d{8}_)[0-9a-f]{7,40}(?![^_-])")
_RELEASE_IN_TAG = re.compile(r"(?:^|vllm[_-])v?(0\.\d+(?:\.\d+){0,2}(?:rc\d+)?(?:\.post\d+)?)(?![^_-])")
# As collect_env prints it. Some releases leave out the closing bracket.
_GIT_SHA = re.compile(r"(?:.* )?\(?git sha: ?([0-9a-f]{7,40})(?:\.d\d{8}|, date: \w+)?\)?", re.I)
_PULL_REQUEST = re.compile(r"(?:(?:PR ?)?#|PR ?|\S*/pull/)(\d{1,9})(?:[/#?]\S*)?", re.I | re.A)
_LONGEST = 300
_HASH = re.compile(r"(?:[+.]g|@)([0-9a-f]{7,40})(?![0-9a-z])", re.I)
_LINKED_HASH = re.compile(r"\S*(?:/commits?/|/tree/|nightly-)([0-9a-f]{7,40})/?|\S*/([0-9a-f]{40})(?:/\S*)?", re.I)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?:[T ] ?(\d.*))?", re.A)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{4}")
_MONTH_NAMED = ("%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y")


@dataclass(frozen=True)
class Spelling:
    release: Version | None = None  # never set for a .dev version: its number names the next release
    commit: str | None = None


def parse_spelling(text: str) -> Spelling | None:
    """`0.6.1`, `vllm-0.6.1.post2`, `vllm/vllm-openai:v0.6.1`, `0.6.1+cu118`, `0.5.4@<hash>`, `0.1.dev1+g<hash>`."""
    text = _as_typed(text).replace("%2B", "+")
    if len(text) > _LONGEST:
        return None
    if found := _LINKED_HASH.fullmatch(text) or _GIT_SHA.fullmatch(text):
        return Spelling(commit=found[found.lastindex or 0].lower())
    if tag := image_tag(text):
        if found := _HASH_IN_TAG.search(tag):
            return Spelling(commit=found[0])
        if found := _RELEASE_IN_TAG.search(tag):
            return Spelling(Version(found[1]))
    name = _NAME.match(text)
    match = _VERSION.fullmatch(text[name.end() :]) if name else None
    if not match or not _REST.fullmatch(match[3]):
        return None
    found = _HASH.search(match[3])
    return Spelling(None if match[2] else Version(match[1].replace(" ", "")), found[1].lower() if found else None)


def image_tag(text: str) -> str | None:
    """The tag, if the text names one of vLLM's images."""
    image = _IMAGE.fullmatch(_as_typed(text)[:_LONGEST])
    return image[1].lower() if image else None


def parse_pull_request(text: str) -> int | None:
    """`#123`, `PR 123`, or a link to it."""
    found = _PULL_REQUEST.fullmatch(_as_typed(text)[:_LONGEST])
    return int(found[1]) if found else None


def merges_pull_request(subject: str, number: int) -> bool:
    """By the subjects that GitHub gives to a squash and to a merge."""
    return bool(re.search(rf"\(#{number}\)$|^Merge pull request #{number}\b", subject))


def release_of(tag: str) -> Version | None:
    try:
        return Version(tag) if "." in tag else None
    except InvalidVersion:
        return None


def parse_date(text: str) -> datetime | None:
    """A date alone means the end of that day; without a zone, UTC."""
    text = _as_typed(text)
    if _YEAR_LAST.fullmatch(text):
        raise Mistake(f"The date '{text}' could have its day or its month first. Write it as YYYY-MM-DD.")
    if match := _YEAR_FIRST.fullmatch(text):
        time = (match[4] or "23:59:59").replace(" UTC", "Z").replace(" ", "")
        try:
            moment = datetime.fromisoformat(f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}T{time}")
        except ValueError as error:
            raise Mistake(f"'{text}' isn't a date: {error}.") from error
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    for form in _MONTH_NAMED:
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), form).replace(hour=23, minute=59, second=59, tzinfo=UTC)
    return None


def _as_typed(text: str) -> str:
    """Without the quotes and punctuation that come along when it is copied from a sentence."""
    return unicodedata.normalize("NFKC", text).strip(" \t\r\n\ufeff`'\"“”‘’,;。、").removesuffix(".").replace("。", ".")
