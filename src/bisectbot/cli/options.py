"""Turn the options that `model/request.py` declares into Typer's parameters."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from ..errors import Mistake
from ..model.request import Criterion, Flag, Request, Setup, Workload, flag_of, parse_params
from . import completion

Command = Callable[..., None]
_COMPLETIONS = {"REV": completion.revisions, "NAME|FILE": completion.probes}
# A second value for one of these would change what is tested, so it mustn't silently replace the first.
_GIVEN_ONCE = {
    option.name for option in (*fields(Workload), *fields(Criterion)) if get_args(option.type)[0] == str | None
}


def _option(declared: Field[Any]) -> Any:
    flag: Flag = get_args(declared.type)[1]
    if declared.name == "command":
        return Argument(metavar=flag.value, help=flag.help, show_default=False)
    completions = _COMPLETIONS.get(flag.value)
    return Option(flag_of(declared.name), metavar=flag.value or None, help=flag.help, autocompletion=completions)


def option(name: str) -> Any:
    """One of a request's options, for a command that takes only a few of them."""
    return _option(next(declared for declared in fields(Request) if declared.name == name))


Repo = Annotated[str | None, option("repo")]
Config = Annotated[Path | None, option("config")]
MaxRuns = Annotated[int, option("max_runs")]
MaxTime = Annotated[float | None, option("max_time")]
Builds = Annotated[str, option("builds")]
Patch = Annotated[list[str] | None, option("patch")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]


def _parameter(declared: Field[Any]) -> inspect.Parameter:
    kind, default = get_args(declared.type)[0], declared.default
    if declared.name in _GIVEN_ONCE or declared.name == "params" or default == ():
        kind, default = list[str] | None, None
    elif declared.name == "builds":  # the request checks it, and suggests the nearest word
        kind = str
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if default is MISSING else default,
        annotation=Annotated[kind, _option(declared)],
    )


def revisions_and_command(words: list[str] | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The parser hands us both as one list, without the `--` between them."""
    words = words or []
    count = len(words) - (len(sys.argv) - sys.argv.index("--") - 1 if "--" in sys.argv else 0)
    return tuple(words[:count]), tuple(words[count:])


def as_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Parsed options, as the fields of a request take them. Those that weren't given are left out."""
    named: dict[str, Any] = {}
    for name, value in given.items():
        if name == "params":
            named[name] = parse_params(value or [])
        elif name in _GIVEN_ONCE and value:
            if len(set(value)) > 1:
                raise Mistake(f"{flag_of(name)} is given twice, as '{value[0]}' and '{value[-1]}'. Give one of them.")
            named[name] = value[0]
        elif value is not None and value != []:
            named[name] = tuple(value) if isinstance(value, list) else value
    return named


def taking(request: type[Setup], *only: str) -> Callable[[Command], Command]:
    """Add a request's options to a command, whose `**` parameter gets them by name."""
    declared = [one for one in fields(request) if isinstance(get_args(one.type)[-1], Flag)]
    added = [_parameter(one) for one in declared if not only or one.name in only]
    names = {one.name for one in added}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            own = {name: value for name, value in given.items() if name not in names}
            command(**own, **as_fields({name: given[name] for name in names}))

        *own, _ = inspect.signature(command).parameters.values()
        required = [one for one in (*own, *added) if one.default is one.empty]
        ordered = required + [one for one in (*added, *own) if one not in required]
        vars(expanded)["__signature__"] = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in ordered])
        expanded.__annotations__ = {one.name: one.annotation for one in ordered}
        return expanded

    return decorate
