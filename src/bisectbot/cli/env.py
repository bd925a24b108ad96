"""`env`."""

from typing import Any

from ..model.request import EnvRequest
from . import options


@options.taking(EnvRequest)
def env(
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
    from ..commands.env import find_cause
    from .live import watching_run
    from .output import finish

    request = EnvRequest(**named)
    with watching_run(request.config, request) as context:
        result = find_cause(request, context)
    finish(result, as_json)
