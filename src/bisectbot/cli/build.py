"""`build`."""

from typing import Annotated

from typer import Argument, Exit, Option

from . import completion, options


def build(
    revisions: Annotated[
        list[str],
        Argument(
            metavar="REV...", autocompletion=completion.revisions, help="Commits, or A..B for both and all between."
        ),
    ],
    capabilities: Annotated[
        list[str] | None,
        Option("--capability", metavar="9.0", help="Build vLLM for a GPU that isn't here. May be repeated."),
    ] = None,
    repo: options.Repo = None,
    config: options.Config = None,
    builds: options.Builds = "auto",
    as_json: options.Json = False,
) -> None:
    """Make builds and run no probe. With `shared_cache` set, searches on other machines use them.

    \b
    Example:
      bisectbot build v0.20.2..main --capability 9.0
    """
    from dataclasses import asdict

    from ..builds.outputs import origins_text
    from ..commands.build import build_commits
    from ..errors import MachineFault
    from ..model.request import build_mode
    from ..reports.terminal import plain
    from ..text import duration, plural
    from .live import plain_context
    from .output import console, print_json

    context = plain_context(config)
    results = []
    for one in build_commits(repo, revisions, capabilities or [], build_mode(builds), context):
        results.append(one)
        details = f"{one.error}. The log: {one.log}" if one.error else origins_text(one.libraries)
        line = f"{one.commit[:9]}  {one.state}, {duration(one.seconds)}" + f": {details}" * bool(details)
        console(stderr=as_json).print(plain(line), soft_wrap=True)
    if as_json:
        print_json({"builds": sum(one.state == "built" for one in results), "commits": list(map(asdict, results))})
    unshared = [one for one in results if one.state in ("built", "cached") and not one.shared]
    if context.config.shared_cache and unshared:
        context.listener.notice(f"{plural(len(unshared), 'build')} could only be kept here, not in the shared cache.")
        raise Exit(MachineFault.exit_status)
    raise Exit(int(any(one.error for one in results)))
