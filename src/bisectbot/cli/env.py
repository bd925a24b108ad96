"""`env`."""

from typing import Annotated

from typer import Option

from . import completion, options


def env(
    rev: Annotated[
        str, Option("--rev", metavar="REV", autocompletion=completion.revisions, help="The commit to hold still.")
    ],
    good: Annotated[str, Option(metavar="FILE", help="A set-up that passes the probe.")],
    bad: Annotated[str, Option(metavar="FILE", help="A set-up that fails it.")],
    probe: options.Probe = None,
    command: options.Command = None,
    repo: options.Repo = None,
    config: options.Config = None,
    params: options.Set = None,
    timeout: options.Timeout = None,
    confidence: options.Confidence = 0.99,
    metric: options.Metric = None,
    expect: options.Expect = None,
    any_failure: options.AnyFailure = False,
    tolerate: options.Tolerate = None,
    no_metric: options.NoMetric = False,
    sanitize: options.Sanitize = False,
    builds: options.Builds = "auto",
    ray: options.Ray = None,
    min_rate: options.MinRate = 0.25,
    max_runs: options.MaxRuns = 1000,
    max_time: options.MaxTime = None,
    fresh: options.Fresh = False,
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

    request = Comparison.from_arguments(locals())
    with watching(config) as context:
        result = compare(request, context)
    finish(result, as_json)
