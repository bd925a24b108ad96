"""`watch`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from ..errors import MachineFault, Mistake
from ..model.request import Setup, check_confidence
from ..text import duration, printable
from . import completion, options

if TYPE_CHECKING:
    from ..config.watch import Watch
    from ..executors.choosing import OpenExecutor
    from ..watch.pipeline import PipelineTick


_OF_EACH_PROBE = ("timeout", "metric", "serve", "bad_if", "good_if", "metric_regex")


@options.taking(Setup, "repo", "config", "params", *_OF_EACH_PROBE, "builds", "jobs", "ray", "slurm", "image")
def watch(
    ctx: Context,
    branch: Annotated[
        str | None, Option(metavar="NAME", autocompletion=completion.revisions, help="By default main.")
    ] = None,
    probes: Annotated[
        list[str] | None,
        Option(
            "--probe",
            metavar="NAME|FILE",
            autocompletion=completion.probes,
            help="May be repeated. By default those of the configuration's `watch:` section.",
        ),
    ] = None,
    pipeline: Annotated[
        str | None, Option(metavar="URL", help="Search the failures of this pipeline's or workflow's nightly.")
    ] = None,
    once: Annotated[bool, Option("--once", help="One tick, for cron and Actions.")] = False,
    interval: Annotated[str | None, Option(metavar="TIME", help="Between ticks, such as 6h. By default 1d.")] = None,
    github: Annotated[str | None, Option(metavar="OWNER/REPO", help="Open and close issues there.")] = None,
    confidence: Annotated[float | None, Option(metavar="P", help="Before naming a commit. By default 0.999.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Forget these probes' findings, history and baselines.")] = False,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Test a branch's head on a schedule. When a probe turns bad, find the culprit and say so, once.

    \b
    Examples:
      bisectbot watch --branch main --probe fp8_zero --probe throughput
      bisectbot watch --once --github my-org/vllm
    """
    from ..config.settings import load_config
    from ..config.watch import Watched, seconds_in

    settings = load_config(named.get("config")).watch
    listed = {watched.label: watched for watched in settings.probes}
    chosen = [listed.get(name) or Watched.model_construct(probe=name) for name in dict.fromkeys(probes or ())]
    chosen = chosen or settings.probes
    if not chosen and "serve" in named:
        chosen = [Watched.model_construct()]
    if not (chosen or pipeline or settings.pipeline):
        raise Mistake(
            "Give a probe to watch: --probe NAME, or `probes` in the configuration's `watch:` section. "
            "Or follow a nightly, with --pipeline URL."
        )
    if confidence is not None:
        check_confidence(confidence)
    try:
        seconds = None if interval is None else seconds_in(interval)
    except ValueError as error:
        raise Mistake(f"--interval: {error}") from error
    shared = _given(**{name: named.pop(name, None) for name in _OF_EACH_PROBE})
    typed = named.pop("params")
    flags = _given(repo=named.get("repo"), branch=branch, github=github, interval=seconds, confidence=confidence)
    flags |= _given(pipeline=pipeline)
    flags["probes"] = [watched.model_copy(update={**shared, "params": watched.params | typed}) for watched in chosen]
    setup = Setup(probe=chosen[0].label if chosen else "none", **named)
    settings = settings.model_copy(update=flags)
    if once:
        raise Exit(_tick(settings, setup, fresh, as_json, ctx.obj))
    keep_ticking(lambda first: _tick(settings, setup, fresh and first, as_json, ctx.obj), settings.interval)


def _given(**flags: Any) -> dict[str, Any]:
    for name, value in flags.items():
        if isinstance(value, str) and not value.strip():
            raise Mistake(f"--{name.replace('_', '-')} is empty.")
    return {name: value for name, value in flags.items() if value is not None}


def keep_ticking(
    tick: Callable[[bool], int],
    interval: float,
    now: Callable[[], float] = time.time,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """`tick` is told whether it is the first, and gives an exit status.

    A mistake at the start ends the loop. Whatever goes wrong later may be gone by the next tick.
    """
    first = True
    while True:
        due = now() + interval
        try:
            status = tick(first)
            if first and status == Mistake.exit_status:
                raise Exit(status)
        except (Mistake, MachineFault, OSError) as error:
            if first and isinstance(error, Mistake):
                raise
            _say(f"bisectbot: {error}")
        first = False
        _say(f"The next tick is in {duration(max(0, due - now()))}.")
        while (left := due - now()) > 0:  # by the wall clock, which goes on while the machine sleeps
            sleep(min(left, 60))


def _tick(settings: "Watch", setup: Setup, fresh: bool, as_json: bool, open_executor: "OpenExecutor | None") -> int:
    from dataclasses import replace

    from ..commands.sandboxing import sandbox_for
    from ..github.client import Client
    from ..reports.watch_ticks import print_tick, tick_json
    from ..watch.issues import Issues
    from ..watch.pipeline import follow_pipeline
    from ..watch.tick import Watcher
    from .live import watching
    from .output import console, print_json

    with watching(setup.config) as context:
        context = replace(context, open_executor=open_executor or context.open_executor)
        checkout = Path(settings.repo) if settings.repo and Path(settings.repo).is_dir() else None
        sandbox = sandbox_for(context.config.model_copy(update={"watch": settings}), context.home, checkout)
        context = replace(context, sandbox=sandbox)
        client = Client(settings.github) if settings.github else None
        issues = Issues(client, settings.branch) if client else None
        tick = Watcher(settings, setup, context, issues).tick(fresh) if settings.probes else None
        errors, nightly = list(tick.errors) if tick else [], None
        if settings.pipeline:
            shared = {name: getattr(setup, name) for name in ("config", "builds", "jobs", "ray", "slurm", "image")}
            try:
                nightly = follow_pipeline(settings, shared, context, client, fresh)
            except (Mistake, MachineFault) as error:
                if not tick:
                    raise
                errors.append(error)
    if as_json:
        print_json((tick_json(tick) if tick else {}) | ({"pipeline": _nightly_json(nightly)} if nightly else {}))
    elif tick:
        print_tick(console(), tick)
    if nightly and not as_json:
        _print_nightly(nightly)
    sys.stdout.flush()
    for problem in errors:
        _say(f"bisectbot: {problem}")
    return min((problem.exit_status for problem in errors), default=0)


def _nightly_json(nightly: "PipelineTick") -> dict[str, object]:
    from ..reports.ci_table import ci_json

    return {"summary": nightly.said, "ci": nightly.result and ci_json(nightly.result), "issues": nightly.issues}


def _print_nightly(nightly: "PipelineTick") -> None:
    from .ci import show_ci

    print(printable(nightly.said))
    if nightly.result:
        show_ci(nightly.result)
    for issue in nightly.issues:
        print(f"Issue: {printable(issue)}")


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
