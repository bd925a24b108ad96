"""YAML as people type it: every value stays the text that was written, and each error names its line."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from ..errors import Mistake, did_you_mean
from ..text import read_text, shorten

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 50_000
Place = tuple[str | int, ...]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    may_be_empty: ClassVar[tuple[str, ...]] = ()  # keys for which that differs from being absent

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, data: Any) -> Any:
        """An empty section is an absent one, and a single value will do for a list."""
        if not isinstance(data, dict):
            return {} if data == "" else data
        empty = {key for key, value in data.items() if value == "" and key not in cls.may_be_empty}
        absent = {key for key in cls.model_fields if key in empty or data.get(key) is None}
        given = {key: value for key, value in data.items() if key not in absent}
        lists = {name for name, field in cls.model_fields.items() if field.default == []}
        return {key: [value] if key in lists and isinstance(value, str) else value for key, value in given.items()}


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    # Links stay: a virtual environment's Python is one.
    return (Path((info.context or {}).get("folder", "")) / path.expanduser()).absolute()


RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]
Model = TypeVar("Model", bound=Section)


def load(path: Path, model: type[Model], what: str) -> Model:
    return parse(read_text(path, what, MAX_BYTES), model, path)


def parse(text: str, model: type[Model], path: Path) -> Model:
    reader = _Reader(path)
    try:
        return model.model_validate(reader.read(text), context={"folder": path.absolute().parent})
    except ValidationError as error:
        errors = error.errors()
        first = next((found for found in errors if found["type"] == "extra_forbidden"), errors[0])
        place = first["loc"]
        line = next((reader.lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in reader.lines), 1)
        raise Mistake(f"{path}, line {line}: {_explain(first, model)}") from error


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self._values = 0

    def read(self, text: str) -> Any:
        # Chat and web pages turn spaces into no-break ones, which YAML would take as part of a key.
        text = text.replace("\u00a0", " ")
        for number, line in enumerate(text.split("\n"), 1):
            if "\ufffd" in line.partition("#")[0]:
                raise Mistake(f"{self.path}, line {number}: this isn't a text file in UTF-8. Save it as one.")
        try:
            self._refuse_deep_nesting(text)
            roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value != ""]
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = " Use spaces, not tabs." if "\\t" in str(error.problem) else ""
            raise self._mistake(mark, f"this isn't valid YAML: {error.problem}.{hint}") from error
        except yaml.YAMLError as error:
            raise Mistake(f"{self.path} isn't a text file in YAML: {str(error).splitlines()[0]}.") from error
        if len(roots) > 1:
            raise self._mistake(roots[1].start_mark, "a second YAML document starts here. Remove the '---'.")
        return self._value(roots[0], ()) if roots else {}

    def _refuse_deep_nesting(self, text: str) -> None:
        depth = 0
        for count, event in enumerate(yaml.parse(text, yaml.BaseLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            self._check_limits(event.start_mark, depth, count // 2)

    def _check_limits(self, mark: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._mistake(mark, f"this is nested deeper than the limit of {MAX_DEPTH} levels.")
        if values > MAX_VALUES:
            raise self._mistake(mark, f"the file holds more than the limit of {MAX_VALUES:,} values.")

    def _value(self, node: yaml.Node, place: Place) -> Any:
        self._values += 1
        self._check_limits(node.start_mark, len(place), self._values)  # again, since aliases multiply both
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("~", "null") and len(place) == 1 else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._mistake(key.start_mark, "a key must be plain text.")
            if key.value in own:
                first = self.lines[(*place, key.value)]
                raise self._mistake(key.start_mark, f"'{key.value}' is given twice (first on line {first}).")
            self.lines[(*place, key.value)] = key.start_mark.line + 1
            content = self._value(value, (*place, key.value))
            if key.value == "<<" and isinstance(content, dict):
                merged |= content
            else:
                own[key.value] = content
        return merged | own

    def _mistake(self, mark: Any, message: str) -> Mistake:
        return Mistake(f"{self.path}, line {mark.line + 1 if mark else 1}: {message}")


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    place, value = error["loc"], error["input"]
    name = ".".join(part for part in place if isinstance(part, str) and part != "[key]") or "the file"
    shown = shorten(repr(value), 80)
    match error["type"]:
        case "extra_forbidden":
            known = _keys_at(model, place[:-1])
            return f"unknown key '{name}'." + (did_you_mean(str(place[-1]), known) or f" Known: {', '.join(known)}.")
        case "missing":
            return f"'{name}' is missing."
        case "value_error":
            return (f"{name}: " if place else "") + error["msg"].removeprefix("Value error, ")
        case "literal_error":
            expected = error["ctx"]["expected"]
            hint = did_you_mean(str(value), re.findall("'(.*?)'", expected))
            return f"{name} must be {expected}, not {shown}.{hint}"
        case "model_type" | "dict_type":
            return f"{name} must hold `key: value` pairs, not {shown}."
        case "string_type":
            return f"{name} must be one value, not {shown}. Put it in quotes if it is text."
    return f"{name} {error['msg'].removeprefix('Input ')}; it is {shown}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    for part in place:
        if part in model.model_fields:
            pending = [model.model_fields[str(part)].annotation]
            for kind in pending:
                pending += get_args(kind)
            model = next((kind for kind in pending if isinstance(kind, type) and issubclass(kind, BaseModel)), model)
    return list(model.model_fields)
