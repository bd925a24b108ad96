"""What a probe declares in the comment at its top, so that the driver never has to import it."""

import functools
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, NonNegativeFloat, NonNegativeInt, model_validator

from ..config.documents import Section, parse
from ..errors import Mistake, did_you_mean

_BLOCK = re.compile(r"^# --- probe *\n(.*?)^# --- *$", re.M | re.S)


def _capability(text: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"'{text}' isn't a compute capability such as 8.9.")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' isn't a regular expression: {error}.") from None
    return text


Capability = Annotated[str, AfterValidator(_capability)]


class Needs(Section):
    gpus: NonNegativeInt = 0
    capability: Capability | None = None
    max_capability: Capability | None = None
    memory_gb: NonNegativeFloat = 0


class Param(Section):
    default: str = ""
    help: str = ""

    @model_validator(mode="before")
    @classmethod
    def _just_a_default(cls, data: Any) -> Any:
        return {"default": data} if isinstance(data, str) else data


class Header(Section):
    summary: str = ""
    project: Literal["vllm"] | None = None
    needs: Needs = Needs()
    shows_on: list[Capability] = []
    metric: str | None = None
    timing: bool = False
    untimed: dict[str, list[str]] = {}  # by parameter: the values with which it measures neither time nor memory
    hints: list[Annotated[str, AfterValidator(_pattern)]] = []
    symptoms: list[Annotated[str, AfterValidator(_pattern)]] = []
    client: bool = False  # of the server that --serve starts
    packages: list[str] = []  # make an environment for the probe, apart from the tested one
    params: dict[str, Param] = {}


@functools.lru_cache(maxsize=256)  # the bot lists every probe for each comment
def read_header(text: str, path: Path) -> Header | None:
    if not (block := _BLOCK.search(text)):
        if re.search(r"^# --- probe *$", text, re.M):
            raise Mistake(f"The header of {path} has no closing `# ---` line.")
        return None
    # Blank lines in front keep the line numbers of errors those of the file.
    return parse("\n" * text.count("\n", 0, block.start(1)) + re.sub(r"^# ?", "", block[1], flags=re.M), Header, path)


def with_defaults(
    header: Header | None, given: Mapping[str, str], probe: str, also: Collection[str] = ()
) -> dict[str, str]:
    """A probe with no header takes any parameter. `also` has the names that it takes without declaring them."""
    if header is None:
        return dict(given)
    params = {name: param.default for name, param in header.params.items()}
    for typed, value in given.items():
        if (name := typed if typed in params else typed.replace("-", "_")) not in params and name not in also:
            known = f" It has: {', '.join(params)}." if params else " It has none."
            raise Mistake(f"The probe {probe} has no parameter '{typed}'.{did_you_mean(typed, params) or known}")
        params[name] = value
    return params


def without_header(text: str) -> str:
    return _BLOCK.sub("", text, count=1)
