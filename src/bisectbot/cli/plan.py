"""Print a plan."""

from dataclasses import asdict

from rich.text import Text

from ..commands.plan import Plan, plan
from ..commands.resolve import Resolved
from ..model.request import Request
from ..reports.terminal import plain, print_rows, sentence
from ..text import duration, plural, shorten, size
from .live import watching_run
from .output import console, print_json

_MOST = 10  # reasons and repairs that are listed


def show_plan(request: Request, resolve: bool, as_json: bool) -> None:
    with watching_run(request.config, request) as context:
        made = plan(request, context, resolve)
    if as_json:
        print_json(_as_json(made))
        return
    out, span, estimate = console(), made.span, made.estimate
    out.print(Text(f"The {'fix' if span.fix else 'culprit'} is one of {plural(span.size, 'commit')}.", "bold"))
    rows = [("Range", f"good {span.good[:9]}, bad {span.bad[:9]}"), ("Recipe", made.recipe)]
    for kind, count in made.distinct.items():
        if count:
            likely = f"about {number}" if (number := round(estimate.entries[kind])) else "likely none"
            counts = f"{count:,} distinct, {made.cached[kind]:,} cached, {likely} to make"
            rows.append((f"{kind.capitalize()}s", counts))
    rows += _resolved_rows(made.resolved) if made.resolved else []
    done = f", after {made.runs_so_far} so far" if made.runs_so_far else " if the bug shows every time"
    rows += [("Runs", f"about {estimate.runs:.0f}{done}"), ("Time", f"about {duration(estimate.seconds)}")]
    rows += _cluster_rows(made)
    if estimate.bytes:
        rows.append(("Disk", f"about {size(estimate.bytes)} more"))
    rows += [("Suspects", f"{one} ({shorten(one.subject, 60)})") for one in made.suspects]
    print_rows(out, [(label, plain(text)) for label, text in rows])
    for obstacle in made.obstacles:
        out.print(sentence(f"In the way: {obstacle}", "yellow"), soft_wrap=True)


def _cluster_rows(made: Plan) -> list[tuple[str, str]]:
    rows = []
    if slurm := made.slurm:
        runs = f"{slurm.run_jobs} with {plural(slurm.gpus_each, 'GPU')} each"
        rows.append(("Jobs", f"about {runs}, and {slurm.build_jobs} to build; waits in the queue come on top"))
        rows.append(("GPU-hours", f"about {slurm.gpu_hours:.2g}"))
    if images := made.images:
        others = f"{images.borrowed:,} can run in a neighbour's, {images.untestable:,} can't be tested"
        rows.append(("Registry", f"{plural(images.own, 'commit')} with an image, {others}"))
        rows.append(("Downloads", f"about {size(images.download_bytes)}"))
    return rows


def _resolved_rows(resolved: Resolved) -> list[tuple[str, str]]:
    rows = [("Unresolved", plural(resolved.unresolved.total(), "commit"))]
    rows += [("Unresolved", f"{count:,}: {shorten(why, 300)}") for why, count in resolved.unresolved.most_common(_MOST)]
    rows.append(("Repaired", plural(resolved.repaired, "commit")))
    return rows + [("Repaired", f"{count:,}: {repair}") for repair, count in resolved.repairs.most_common(_MOST)]


def _as_json(made: Plan) -> dict[str, object]:
    span, estimate = made.span, made.estimate
    layers = {
        f"{kind}s": {"distinct": count, "cached": made.cached[kind], "likely": round(estimate.entries[kind], 1)}
        for kind, count in made.distinct.items()
    }
    if resolved := made.resolved:
        layers["environments"] |= {"unresolved": resolved.unresolved.total(), "repaired": resolved.repaired}
    if made.slurm:
        layers["slurm"] = asdict(made.slurm)
    if made.images:
        layers["images"] |= asdict(made.images)
    ends = {"good": span.good, "bad": span.bad, "kind": "fix" if span.fix else "regression", "commits": span.size}
    likely = {"runs": round(estimate.runs), "seconds": round(estimate.seconds), "bytes": round(estimate.bytes)}
    suspects = [{"commit": one.sha, "chance": round(one.chance, 4), "reasons": one.reasons} for one in made.suspects]
    return ends | layers | likely | {"obstacles": made.obstacles, "suspects": suspects}
