"""`env`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from . import completion, options

if TYPE_CHECKING:
    from ..engine.request import Setup


@options.with_groups(options.setup, options.limits)
def env(
    rev: Annotated[
        str, Option("--rev", metavar="REV", autocompletion=completion.revisions, help="The commit to hold still.")
    ],
    good: Annotated[str, Option(metavar="FILE", help="A set-up that passes the probe.")],
    bad: Annotated[str, Option(metavar="FILE", help="A set-up that fails it.")],
    setup: "Setup",
    limits: dict[str, Any],
    as_json: options.Json = False,
) -> None:
    """Find the settings or packages that make one commit fail. The same command resumes.

    Each file is YAML (build_env, env, packages, params), `pip freeze` output, or vLLM's collect_env text.

    \b
    Examples:
      bisectbot env --rev v0.6.4 --good mine.yaml --bad theirs.txt --probe fp8_zero
      bisectbot env --rev HEAD --good old-freeze.txt --bad new-freeze.txt -- python app.py
    """
    from ..envdiff.request import Comparison
    from ..envdiff.run import compare
    from .live import watching
    from .output import finish

    request = Comparison(rev=rev, good=good, bad=bad, **vars(setup), **limits)
    with watching(setup.config) as context:
        result = compare(request, context)
    finish(result, as_json)
