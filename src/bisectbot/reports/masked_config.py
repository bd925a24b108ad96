"""A configuration with its secrets masked, to be stored or shown."""

from collections.abc import Callable
from typing import Any

from ..config.settings import Config
from ..system.sandbox import SECRET_NAME
from .scrubbing import MASK, remember_secrets, scrub

Place = tuple[str | int, ...]  # the keys that lead to a value
_NOT_THE_SEARCHS = {"bot", "watch"}


def masked_config(config: Config) -> dict[str, Any]:
    """The keys that were set and that bear on a search."""
    remember_secrets(config.env | config.build_env)
    return dict(map_texts(config.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_THE_SEARCHS), masked))


def map_texts(value: Any, change: Callable[[Place, str], str], place: Place = ()) -> Any:
    """A copy of nested dicts and lists, with each text changed."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change, (*place, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change, (*place, index)) for index, inner in enumerate(value)]
    return change(place, value) if isinstance(value, str) else value


def masked(place: Place, text: str) -> str:
    return MASK if SECRET_NAME.search(str(place[-1])) else scrub(text)
