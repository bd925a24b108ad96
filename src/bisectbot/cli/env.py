"""`env`."""

from typing import Annotated, Any

from typer import Option

from . import completion, options


@options.taking(options.SearchOptions)
def env(
    rev: Annotated[
        str, Option("--rev", metavar="REV", autocompletion=completion.revisions, help="The commit to hold still.")
    ],
    good: Annotated[str, Option(metavar="FILE", help="A set-up that passes the probe.")],
    bad: Annotated[str, Option(metavar="FILE", help="A set-up that fails it.")],
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Find the settings or packages that make one commit fail. The same command resumes.

    Each file is YAML (build_env, env, packages, params), `pip freeze` output, or vLLM's collect_env text.

    \b
    Examples:
      bisectbot env --rev v0.6.4 --good mine.yaml --bad theirs.txt --probe fp8_zero
      bisectbot env --rev HEAD --good old-freeze.txt --bad new-freeze.txt -- python app.py
    """
    from ..commands.env import compare
    from ..engine.request import Comparison
    from .live import watching
    from .output import finish

    request = Comparison(rev=rev, good=good, bad=bad, **named)
    with watching(request.config) as context:
        result = compare(request, context)
    finish(result, as_json)
