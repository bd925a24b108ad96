"""The whole of `shrink`, from a request to the smallest workload that still fails."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from ..bisect.changes import patched, read_change
from ..bisect.prior.user_hints import read_hint
from ..builds.sandbox_contents import downloads_in
from ..engine.loop import Loop, OutOfBudgetError
from ..errors import Mistake
from ..executors.machine import gpus_in_sight
from ..logparse.causes import Failure, failures_of
from ..logparse.output import errors_in
from ..model.observations import Observation
from ..model.request import Setup, ShrinkRequest, Workload, part_of
from ..model.shrinking import Shrunk
from ..model.variants import Variant
from ..probe.models_in_sandbox import own_caches
from ..serving.command import ServerCommand, read_server_command
from ..serving.line import ServeLine
from ..serving.model_size import hub_cache, overridden
from ..serving.options import json_of
from ..shrink.candidates import Candidate, Dialect, Speller
from ..shrink.fitting import Room, on_fewer_gpus
from ..shrink.model_config import config_on_disk, fetch_config
from ..shrink.runs import Runs
from ..shrink.shrinker import GoodEndFails, NotReproduced, Shrinker
from ..shrink.standalone import is_a_plain_client, plain_request, plain_serve, url_of
from ..shrink.testers import End
from ..store.shrink_results import shrink_results
from ..system.limits import own_limits
from ..text import listed, plural, read_text
from .parts import Context, Parts, open_loop, open_parts

_LARGEST_CONFIG = 1_000_000


def shrink(request: ShrinkRequest, revision: str, context: Context, with_cures: bool = True) -> Shrunk:
    server = _server(request, context)
    if not server or not server.line.is_vllm:
        raise Mistake("Only a `vllm serve` line can be shrunk. Give the line as --serve, not a script.")
    hints = [*request.hint_texts, *(read_hint(file, context.folder) for file in request.hint)]
    room = room_here(request, context)
    # The parts must be for a workload that this machine has the GPUs for.
    runnable = replace(request, serve=on_fewer_gpus(_whole_line(server), max(1, room.gpus)).text)
    setup = request if server.gpus <= max(1, room.gpus) else runnable
    with open_parts(setup, context, [*filter(None, [request.good]), revision]) as parts:
        ends = _ends(request, parts)
        if len(set(parts.commits)) < len(parts.commits):
            raise Mistake(f"--good {request.good} is the same commit as {revision}.")
        parts.builds.check(ends["bad"], parts.commits)
        key = parts.key("shrink", [end.key for end in ends.values()], server.text)
        title, command = f"shrinking {parts.workloads.own.probe.name} at {revision}", request.command_line(revision)
        if request.fresh:  # so that no later start takes up the candidates' old runs either
            parts.journal(parts.store.latest_id(key) or "").stop_sharing()
        with open_loop(parts, key, title, command, request.fresh, request.max_runs, request.max_time) as loop:
            journal = loop.journal
            at = journal.commit(ends["bad"].source).label
            journal.begin(f"the smallest workload that fails at {at}; {parts.builds.recipe.name}")
            shrunk = _shrink(request, server, hints, room, parts, loop, with_cures)
            shrunk = shrunk.but(
                commit=ends["bad"].source,
                good=ends["good"].source if "good" in ends else None,
                runs=journal.runs_made,
                resume=command,
                machine=parts.executor.machines.hardware(),
                logs=str(journal.logs),
            )
            shrink_results(parts.store).put(journal.id, shrunk)
            journal.count_time()
            parts.store.update(journal.id, shrunk.summary)
            return shrunk


def room_here(setup: Setup, context: Context) -> Room:
    config = context.config
    if setup.ray is not None or setup.slurm is not None or config.slurm is not None:
        return Room()
    if config.target == "cpu":
        return Room(bytes_each=own_limits().free_memory, is_a_cpu=True)
    gpus = gpus_in_sight(config)
    if not gpus:
        return Room(0, own_limits().free_memory, is_a_cpu=True)
    return Room(len(gpus), max(gpu.free_gb for gpu in gpus) * 1e9)


def why_too_large(setup: Setup, context: Context) -> str | None:
    """For this machine. Nothing is fetched, so a model that isn't here is judged by its name."""
    server = _server(setup, context)
    if not server or not server.line.is_vllm:
        return None
    line, config = _whole_line(server), config_on_disk(server, _hub_caches(server, context))
    config = config and overridden(config, json_of(line.options, "hf-overrides"))
    return room_here(setup, context).why_too_small(line, config)


def workload_of(shrunk: Shrunk, original: Workload) -> Workload:
    return replace(part_of(original, Workload), serve=shrunk.serve, params=shrunk.params, command=shrunk.client)


def _server(workload: Workload, context: Context) -> ServerCommand | None:
    variables = {**os.environ, **context.config.env}
    return read_server_command(workload.serve, None, variables, context.folder) if workload.serve else None


def _whole_line(server: ServerCommand) -> ServeLine:
    """With the options of its `--config` file, so that those can be dropped too."""
    line, name = ServeLine(server.text), server.line.value("config")
    if not name:
        return line
    return line.with_config_inlined(read_text(server.folder / Path(name).expanduser(), "--config", _LARGEST_CONFIG))


def _hub_caches(server: ServerCommand, context: Context) -> list[Path]:
    variables = {**context.sandbox.offered, **context.config.env, **server.variables}
    return [hub_cache(variables), own_caches(downloads_in(context.home.cache))["HF_HUB_CACHE"]]


def _ends(request: ShrinkRequest, parts: Parts) -> dict[End, Variant]:
    patches = [read_change(parts.repository, text, parts.context.folder) for text in request.patch]
    variants = [patched(parts.repository, parts.variant(commit), patches) for commit in parts.commits]
    return {"bad": variants[-1], "good": variants[0]} if request.good else {"bad": variants[-1]}


def _shrink(
    request: ShrinkRequest,
    server: ServerCommand,
    hints: list[str],
    room: Room,
    parts: Parts,
    loop: Loop,
    with_cures: bool,
) -> Shrunk:
    ends, own = _ends(request, parts), parts.workloads.own
    assert own.serve
    original = Candidate(_whole_line(server).text, tuple(request.params.items()), request.command)
    config = config_on_disk(server, _hub_caches(server, parts.context))
    found = Shrunk(id=loop.journal.id, outcome="shrunk")
    try:
        if config is None and not parts.rules.criterion.metric:
            config = fetch_config(server, loop, parts.rules, ends["bad"])
    except OutOfBudgetError:
        return found.but(outcome="unfinished", summary="The budget ended before the first run.")
    if config is None and not parts.rules.criterion.metric:
        parts.context.listener.notice("The model's config.json can't be read, so its layers and experts all stay.")
    speller = Speller(part_of(request, Workload), config or {}, Dialect.of(parts.repository, parts.commits))
    runs = Runs(loop, parts.rules, ends, speller, replace(speller.original, serve=own.serve.text))
    runs.may_reuse = not request.fresh
    on_a_gpu = "gpu" in parts.executor.machines.hardware()
    shrinker = Shrinker(runs, is_a_plain_client(own.probe), on_a_gpu, may_pack=not request.no_pack)
    too_large = room.why_too_small(original.line, speller.config_of(original))
    try:
        if too_large:
            parts.context.listener.notice(f"The original can't run here: {too_large}.")
            shrinker.upwards(original, room, _reported_failure(parts, hints, too_large), with_cures)
        else:
            shrinker.downwards(original, with_cures)
    except NotReproduced as why:
        outcome = "good_fails" if isinstance(why, GoodEndFails) else "not_reproduced"
        found = found.but(outcome=outcome, summary=f"Nothing was shrunk: {why}.")
    except OutOfBudgetError:
        summary = "The budget ended before the failure was seen twice."
        advice = ("The same command goes on from here, with a higher `--max-runs` or `--max-time`.",)
        found = found.but(outcome="unfinished", summary=summary, advice=advice)
    if shrinker.reducer:
        found = _with_the_best(found, shrinker, original, request, parts)
    if too_large:
        never_ran = f"The original was never run: {too_large}."
        found = found.but(original_ran=False, summary=f"{found.summary} {never_ran}")
    return found


def _reported_failure(parts: Parts, hints: list[str], too_large: str) -> Failure | None:
    """None where the user has given a pattern for it."""
    criterion = parts.rules.criterion
    if criterion.metric or criterion.good_if or parts.setup.params.keys() & {"match", "reject"}:
        raise Mistake(f"The server can't run here: {too_large}. No small model gives its answers or scores.")
    if criterion.sought_output:
        return None
    for hint in hints:
        if errors := errors_in(hint):
            return failures_of(Observation(commit="", status=1, errors=errors))[0]
    raise Mistake(
        f"The server can't run here: {too_large}. To look for its error in a small model, "
        "give the report's traceback as --hint FILE, or a part of its message as --expect REGEX."
    )


def _with_the_best(
    found: Shrunk, shrinker: Shrinker, original: Candidate, request: ShrinkRequest, parts: Parts
) -> Shrunk:
    assert shrinker.reducer
    reducer = shrinker.reducer
    workload = shrinker.runs.speller.workload(reducer.best)
    experiment = parts.workloads.load(workload)
    assert experiment.serve
    gone = {option.name for option in original.line.options} - {option.name for option in reducer.start.line.options}
    removed = [*(f"--{name}" for name in sorted(gone)), *(step.name for step in reducer.taken if step.removes)]
    changed = [step.name for step in reducer.taken if not step.removes]
    if reducer.start != original:
        changed[:0] = ["dummy weights", "a smaller model"] if reducer.start.cut != "{}" else ["dummy weights"]
    setup = replace(part_of(request, Setup), serve=workload.serve, params=workload.params, command=workload.command)
    found = found.but(
        outcome=found.outcome if shrinker.proven or found.outcome == "unfinished" else "unproven",
        failure=shrinker.failure,
        proven=shrinker.proven,
        serve=workload.serve,
        params=workload.params,
        client=workload.command,
        check=shlex.join(["bisectbot", "check", parts.commits[-1][:12], *setup.flags()]),
        plain_serve=plain_serve(experiment.serve),
        url=url_of(experiment.serve),
        request=plain_request(workload, experiment.probe, experiment.serve),
        removed=tuple(removed),
        changed=tuple(dict.fromkeys(changed)),
        cures=tuple(shrinker.cures),
    )
    return found.but(summary=_summary(found, shrinker.has_good_end))


def _summary(found: Shrunk, has_good_end: bool) -> str:
    if found.outcome == "unproven":
        return "Nothing was shrunk: the failure is too rare, or comes at the good end too."
    gains = [f"without {plural(len(found.removed), 'part')}"] if found.removed else []
    gains += [f"with {listed(found.changed)}"] if found.changed else []
    what = f"It fails in the same way {', and '.join(gains)}." if gains else "No smaller workload was seen to fail."
    if not found.proven:
        return f"The budget ended. {what} That isn't confirmed, and may be another bug."
    if found.outcome == "unfinished":
        what = f"{what} The budget ended before every cure was tried."
    if has_good_end:
        return f"{what} It passes at the good end."
    return f"{what} With no good end, only its error shows that it is the same bug."
