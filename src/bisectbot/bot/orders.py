"""The searches that a comment may order: a named probe, its declared parameters, and plain values."""

import re
import shlex
from collections.abc import Mapping
from typing import cast

from ..builds.recipe import BuildMode
from ..config.settings import Config
from ..engine.request import Request
from ..errors import Mistake, did_you_mean
from ..probing.catalog import find_probe, named_probes, usable_probes
from ..probing.header import Header
from ..stored import Stored
from ..text import shorten
from .commands import SETTINGS

NEEDED = ("good", "bad", "probe")
_REVISION = re.compile(r"\w[\w./+@~^:=-]{0,199}")
_WORDS = re.compile(r"(?:-?\.?\w[\w.,:+=-]*(?: \w[\w.,:+=-]*)*)?", re.A)
_NAMES_A_MODEL = re.compile(r"(^|_)(models?|tokenizer|lora|adapter)(_(name|id|path))?$", re.I)


class Order(Stored):
    settings: dict[str, str]
    params: dict[str, str] = {}

    @property
    def line(self) -> str:
        """As a comment would give it."""
        pairs = [f"{name}={shlex.quote(self.settings[name])}" for name in SETTINGS if name in self.settings]
        pairs += [f"{'--set ' * (name in SETTINGS)}{name}={shlex.quote(text)}" for name, text in self.params.items()]
        return " ".join(["/bisect", *pairs])

    def request(self) -> Request:
        given = self.settings
        if (fresh := given.get("fresh", "false").lower()) not in ("true", "yes", "false", "no"):
            raise Mistake(f"`fresh` must be true or false, not `{fresh}`.")
        try:
            confidence = float(given.get("confidence", Request.confidence))
        except ValueError:
            raise Mistake(f"`confidence` must be a number such as 0.99, not `{given['confidence']}`.") from None
        return Request(
            good=given["good"],
            bad=given["bad"],
            probe=given["probe"],
            params=self.params,
            metric=given.get("metric"),
            builds=cast(BuildMode, given.get("builds", "auto")),
            confidence=confidence,
            fresh=fresh in ("true", "yes"),
        )


def vet(order: Order, config: Config) -> Order:
    """Raises for whatever is given that a comment may not ask for. Some of `NEEDED` may still be missing."""
    given = order.settings
    for name in ("good", "bad"):
        if name in given and not is_revision(given[name]):
            raise Mistake(f"`{name}={shorten(given[name], 80)}` isn't a tag, branch, hash, version or date.")
    if "metric" in given and not re.fullmatch(r"\w[\w./-]{0,99}", given["metric"]):
        raise Mistake(f"`{shorten(given['metric'], 80)}` isn't a metric's name.")
    if "probe" not in given:
        return order
    header = header_of(given["probe"], config)
    params = dict(vet_param(name, value, header, config) for name, value in order.params.items())
    return Order(settings=given, params=params)


def is_revision(text: str) -> bool:
    return bool(_REVISION.fullmatch(text)) and ".." not in text


def header_of(probe: str, config: Config) -> Header:
    if probe not in (known := named_probes(config.probe_dirs)):
        hint = did_you_mean(probe, known) or f" A comment can use only these: {_listed(known)}."
        raise Mistake(f"There is no probe named `{shorten(probe, 80)}`.{hint}")
    return find_probe(probe, config.probe_dirs).declared


def headers(config: Config) -> dict[str, Header]:
    return {name: probe.declared for name, probe in usable_probes(config.probe_dirs).items()}


def vet_param(typed: str, value: str, header: Header, config: Config) -> tuple[str, str]:
    name, shown = typed if typed in header.params else typed.replace("-", "_"), shorten(value, 80)
    if name not in header.params:
        hint = did_you_mean(typed, [*header.params, *SETTINGS]) or f" It has: {_listed(header.params) or 'none'}."
        raise Mistake(f"The probe declares no parameter `{shorten(typed, 80)}`.{hint}")
    if value == header.params[name].default:
        return name, value
    if _NAMES_A_MODEL.search(name):
        if value not in config.bot.models:
            allowed = _listed(dict.fromkeys(config.bot.models)) or "nothing"
            raise Mistake(
                f"A comment can't name the model `{shown}`: the configuration's `bot.models` lists {allowed}."
            )
    elif len(value) > 200 or not _WORDS.fullmatch(value) or ".." in value or re.match(r"-[^\d.]", value):
        raise Mistake(f"`{name}={shown}` is refused: a value is plain words or numbers, and never a path or an option.")
    return name, value


def _listed(names: Mapping[str, object]) -> str:
    return ", ".join(f"`{name}`" for name in list(names)[:30])
