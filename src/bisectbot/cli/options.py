"""Options that mean the same on every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import completion

Good = Annotated[
    str,
    Option(
        metavar="REV",
        autocompletion=completion.revisions,
        help="Passes the probe: a tag, hash, version or date, or `auto`.",
    ),
]
Bad = Annotated[
    str,
    Option(
        metavar="REV",
        autocompletion=completion.revisions,
        help="Fails the probe. If it is the older, the fix is found.",
    ),
]
Probe = Annotated[
    str | None,
    Option(metavar="NAME|FILE", autocompletion=completion.probes, help="A named probe, a script, or a pytest id."),
]
Command = Annotated[
    list[str] | None, Argument(metavar="[-- COMMAND...]", help="A command to use as the probe.", show_default=False)
]
Repo = Annotated[
    str | None, Option(metavar="PATH|URL", help="By default the current repository, or upstream vLLM for its probes.")
]
Config = Annotated[Path | None, Option(metavar="FILE", help="By default ./bisectbot.yaml.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of the probe. May be repeated.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="For one run. By default ten times the good end's time.")
]
Confidence = Annotated[float, Option(metavar="P", help="How sure to be before naming anything.")]
Metric = Annotated[str | None, Option(metavar="NAME", help="Follow the number that the probe prints as `NAME: 12.3`.")]
Expect = Annotated[str | None, Option(metavar="REGEX", help="Only a failure whose output matches is bad.")]
AnyFailure = Annotated[bool, Option("--any-failure", help="Every failure is bad, not only the bad end's.")]
Tolerate = Annotated[
    list[str] | None, Option(metavar="ERROR", help="A failure with this class or line passes. May be repeated.")
]
NoMetric = Annotated[bool, Option("--no-metric", help="Follow a failure, not the probe's own metric.")]
MinRate = Annotated[float, Option(metavar="P", help="The failure rate to rule out before saying `not_reproduced`.")]
MaxRuns = Annotated[int, Option(metavar="N", help="Stop after this many runs in all.")]
MaxTime = Annotated[float | None, Option(metavar="SECONDS", help="Stop after this long.")]
Sanitize = Annotated[bool, Option("--sanitize", help="Run the probe under compute-sanitizer.")]
Builds = Annotated[str, Option(metavar="auto|source|wheels", help="Where native code comes from.")]
Jobs = Annotated[int, Option(metavar="N", help="Commits to test at once.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Build and probe on this Ray cluster.")]
Fresh = Annotated[bool, Option("--fresh", help="Start again, without the verdicts stored for this search.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
