"""Standard output: text for people, or one JSON object."""

import json
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.console import Console

from ..errors import Mistake
from ..model.results import Result
from ..reports.as_json import SCHEMA, result_json
from ..reports.terminal import plain, print_result


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not made.is_terminal:
        made.width = 10_000  # a file or a pipe has no edge to wrap at
    return made


def warn(text: str) -> None:
    console(stderr=True).print(plain(text, "yellow"), soft_wrap=True)


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps({"schema": SCHEMA, **content}, indent=2))


def write_file(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise Mistake(f"Can't write {path}: {error.strerror}.") from error


def show_result(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result_json(result))
    else:
        print_result(console(), result)


def finish(result: Result, as_json: bool) -> NoReturn:
    show_result(result, as_json)
    raise typer.Exit(0 if result.found else 1)
