"""`check`."""

import math
from dataclasses import fields
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import Mistake
from ..model.request import Setup, flag_of
from . import completion, options

_WITH_A_SEARCH = ("repo", "config", "jobs", "test_from")


@options.taking(Setup, *(option.name for option in fields(Setup) if option.name != "command"))
def check(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="REV... [-- COMMAND...]",
            autocompletion=completion.revisions,
            help="The revisions to test, such as v0.6.4 or an open #123, and any command to use as the probe.",
        ),
    ] = None,
    search: Annotated[
        str | None, Option(metavar="ID", help="Look for this search's failure, with its repository and probe.")
    ] = None,
    releases: Annotated[bool, Option("--releases", help="Also test the latest release tags.")] = False,
    patch: options.Patch = None,
    repeat: Annotated[int, Option(metavar="N", help="Runs of the probe.")] = 1,
    max_runs: Annotated[int | None, options.option("max_runs")] = None,
    max_time: options.MaxTime = None,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Build some revisions and run a probe on each. The exit status is 0 whatever the verdicts.

    \b
    Examples:
      bisectbot check v0.6.4 --probe fp8_zero --repeat 5
      bisectbot check origin/main '#123' --releases --search 3f2a
    """
    from ..commands.check import CheckRequest, check_revisions
    from ..commands.check_search import check_against, require_its_repository
    from ..reports.check_table import check_json, print_check
    from .live import watching_run
    from .output import console, print_json

    revisions, named["command"] = options.revisions_and_command(words)
    runs = math.inf if max_runs is None else max_runs
    request = CheckRequest(revisions, releases, tuple(patch or ()), repeat, runs, max_time)
    named_code = (*revisions, *request.patch, named.get("test_from"))
    if search is None:
        setup = Setup(**named)
        with watching_run(setup.config, setup, named_code) as context:
            found = check_revisions(setup, request, context)
    else:
        given = _given(named)
        _refuse_a_second_probe(given, repeat)
        changes = {"jobs": given["jobs"]} if "jobs" in given else {}
        with watching_run(given.get("config"), search, named_code) as context:
            require_its_repository(search, given.get("repo"), context)
            found = check_against(search, request, context, given.get("test_from"), **changes)
    if as_json:
        print_json(check_json(found))
    else:
        print_check(console(), found)


def _given(named: dict[str, Any]) -> dict[str, Any]:
    defaults = {option.name: option.default for option in fields(Setup)}
    return {name: value for name, value in named.items() if value != defaults[name] and value != {}}


def _refuse_a_second_probe(given: dict[str, Any], repeat: int) -> None:
    for name in given:
        if name not in _WITH_A_SEARCH:
            what = "a command" if name == "command" else flag_of(name)
            raise Mistake(f"--search says what to run and what counts as bad, so {what} can't be given with it.")
    if repeat != 1:
        raise Mistake("With --search, each revision gets as many runs as the failure's rate calls for. Drop --repeat.")
